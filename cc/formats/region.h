// Rectangular parts of an array, and ways to walk them.

#ifndef SHARDWISE_CC_FORMATS_REGION_H_
#define SHARDWISE_CC_FORMATS_REGION_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"

namespace shardwise {

// Counts elements.
struct Region {
  static Region All(ShapeView shape) { return {Shape(shape.size(), 0), ToShape(shape)}; }
  int64_t size() const { return NumElements(extents); }

  Shape offset;
  Shape extents;
};

using RegionVisitor = absl::FunctionRef<absl::Status(const Region&)>;

// Cuts `region` into tiles of at most `tile`, and visits them in C order. An empty region has none.
absl::Status ForEachTile(const Region& region, ShapeView tile, RegionVisitor visit);

// Cuts `region` into chunks of at most `max_elements` that follow each other in its C order.
absl::Status ForEachChunk(const Region& region, int64_t max_elements, RegionVisitor visit);

// How many elements of a region that is not empty lie side by side, at a time, in an array of
// `shape` in C order.
int64_t RunLength(const Region& region, ShapeView shape);

// The sum of `index` times `strides`.
int64_t OffsetOf(ShapeView index, ShapeView strides);

// Copies a box of elements with the copy kernel, on this thread, for use while still in the cache.
void CopyElements(int64_t element_size, ShapeView extents, const char* from, ShapeView from_strides,
                  char* to, ShapeView to_strides);

// Memory that is used again and again, and only grows.
class ScratchBuffer {
 public:
  // Uninitialized. Earlier contents are lost.
  char* Reserve(int64_t bytes);

 private:
  std::unique_ptr<char[]> data_;  // NOLINT(modernize-avoid-c-arrays)
  int64_t capacity_ = -1;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_REGION_H_
