// Runs ReshardPlans a chunk at a time: gathering shards into one array, and scattering it again.
//
// A chunk is a stretch of the whole array in C order. A shard keeps that order, so its part of a
// chunk is a stretch of the shard too, and every file is read and written from front to back.

#ifndef SHARDWISE_CC_FORMATS_SHARDS_H_
#define SHARDWISE_CC_FORMATS_SHARDS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/formats/source.h"
#include "cc/layout/layout.h"

namespace shardwise {

// What to do where several shards hold the same elements.
enum class Copies : uint8_t {
  kReadOne,
  kCompare,  // Read them all. A difference is DATA_LOSS.
};

// The array that `shards`, by position and each of the right shape, make up under `layout`.
absl::StatusOr<SourcePtr> JoinShards(const std::string& name, const TensorSpec& spec,
                                     const Layout& layout, std::vector<SourcePtr> shards,
                                     Copies copies);

// The array that `parts` make up, each at its offset. Copies are compared. INVALID_ARGUMENT unless
// they cover it exactly.
absl::StatusOr<SourcePtr> JoinBoxes(const std::string& name, const TensorSpec& spec,
                                    const std::vector<Shape>& offsets,
                                    std::vector<SourcePtr> parts);

// Gives each local position of `layout` its shard of `source`, as regions of the local array with
// their elements in C order. Reads only what those positions hold. If all positions are local, a
// shard's regions follow each other in its C order.
using ShardSink =
    absl::FunctionRef<absl::Status(int64_t position, const Region& local, absl::string_view data)>;
absl::Status ScatterShards(const ArraySource& source, const Layout& layout, int64_t chunk_bytes,
                           Progress& progress, ShardSink sink);

// The bytes that ScatterShards reports as progress.
absl::StatusOr<int64_t> BytesToScatter(const TensorSpec& spec, const Layout& layout);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_SHARDS_H_
