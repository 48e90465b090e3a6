// The small StableHLO programs that run a variable's operations and move shards. One that writes
// gives the new array, in the old one's buffer.

#ifndef SHARDWISE_CC_DEVICE_PJRT_STABLEHLO_H_
#define SHARDWISE_CC_DEVICE_PJRT_STABLEHLO_H_

#include <cstdint>
#include <string>

#include "cc/base/shape.h"
#include "cc/kernels/update/combine.h"

namespace shardwise::pjrt {

// (array) -> a copy.
std::string CopyProgram(const TensorSpec& array);

// (pieces...) -> the array that they tile. None is empty.
std::string JoinProgram(const TensorSpec& array, absl::Span<const Shape> offsets,
                        absl::Span<const Shape> extents);

// (array, value) -> array (op) value.
std::string CombineProgram(const TensorSpec& array, Combine combine);

// These two see the array as rows of `width` elements, and take int64[count, 1] row numbers.

// (array, rows) -> [count, width].
std::string GatherProgram(const TensorSpec& array, int64_t width, int64_t count);

// (array, rows, updates) -> array. Updates are [count, width], or one scalar. A row number past the
// end is skipped.
std::string ScatterProgram(const TensorSpec& array, int64_t width, int64_t count, Combine combine,
                           bool scalar_update);

// These two take the index of a slice's first element as int64[rank], so that one program serves
// all positions. Steps are positive, and counts not zero.

// (array, start) -> the slice.
std::string SliceReadProgram(const TensorSpec& array, const Shape& counts, const Shape& steps);

// (array, start, value) -> array.
std::string SliceAssignProgram(const TensorSpec& array, const Shape& counts, const Shape& steps);

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_STABLEHLO_H_
