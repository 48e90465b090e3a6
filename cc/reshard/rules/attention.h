// How attention heads are dealt out to the ranks of a tensor-parallel model.

#ifndef SHARDWISE_CC_RESHARD_RULES_ATTENTION_H_
#define SHARDWISE_CC_RESHARD_RULES_ATTENTION_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/fs/messages.h"
#include "cc/layout/axis.h"
#include "cc/reshard/rules/model_config.h"

namespace shardwise {

// What lies along an axis: query heads, key or value heads, or all three side by side.
enum class HeadKind : uint8_t { kQuery, kKeyValue, kFused };

struct Attention {
  // That of the layer that has this tensor. `size`, unless empty, is a sum of the configuration's
  // sizes that stands for the size of a head.
  static absl::StatusOr<Attention> Of(const ModelConfig& config, absl::string_view tensor,
                                      absl::string_view size);

  // Changes `axis`, which has `num_shards` shards, so that no head is cut and each rank has the key
  // and value heads that its query heads attend with:
  //   - With at least as many key heads as ranks, a rank gets whole groups of query heads.
  //   - With fewer, each key head is copied to the ranks that share its group.
  //   - If a rank would then straddle two groups, every rank gets every key head. A fused tensor
  //     cannot be cut so, and is INVALID_ARGUMENT.
  // Gives the extent that the axis must have. `extent`, the one that it has, tells whether each
  // query has a gate beside it.
  absl::StatusOr<int64_t> KeepHeadsWhole(HeadKind kind, int64_t extent, int64_t num_shards,
                                         AxisLayout& axis, Warnings& warnings) const;

  std::string ToString() const;

  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t head_size = 1;
  bool gated = false;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_ATTENTION_H_
