// Reads a saved array onto a layout, a chunk at a time.

#ifndef SHARDWISE_CC_CHECKPOINT_READ_ONTO_H_
#define SHARDWISE_CC_CHECKPOINT_READ_ONTO_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/dtensor/dtensor.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

inline constexpr int64_t kRestoreChunkBytes = int64_t{4} << 20;

// A chunk, as a tensor that borrows `data`.
absl::StatusOr<Tensor> ViewOf(DType dtype, const Region& region, absl::string_view data);

// Not collective: it reads this process's shards.
absl::StatusOr<std::shared_ptr<DTensor>> ReadOnto(const NamedArray& array, const Layout& layout,
                                                  bool sparse, Progress& progress);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_READ_ONTO_H_
