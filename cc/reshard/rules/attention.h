// How attention heads are dealt out to the ranks of a tensor-parallel model.

#ifndef SHARDWISE_CC_RESHARD_RULES_ATTENTION_H_
#define SHARDWISE_CC_RESHARD_RULES_ATTENTION_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "cc/fs/messages.h"
#include "cc/layout/axis.h"

namespace shardwise {

inline constexpr char kConfigName[] = "config.json";

enum class HeadUnit : uint8_t { kQuery, kKeyValue };

struct Attention {
  // From a Hugging Face config.json.
  static absl::StatusOr<Attention> Read(const std::string& config_path);

  // Changes `axis`, which has `num_shards` shards, so that no head is cut and each rank has the key
  // and value heads that its query heads attend with:
  //   - With at least as many key heads as ranks, a rank gets whole groups of query heads.
  //   - With fewer, each key head is copied to the ranks that share its group.
  //   - If a rank would then straddle two groups, every rank gets every key head.
  void KeepHeadsWhole(HeadUnit unit, int64_t num_shards, AxisLayout& axis,
                      Warnings& warnings) const;

  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t head_size = 1;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_ATTENTION_H_
