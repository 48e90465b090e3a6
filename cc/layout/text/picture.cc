#include "cc/layout/text/picture.h"

#include <algorithm>
#include <numeric>

#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<Shape> ExampleShape(const Layout& layout) {
  Shape shape(layout.rank());
  for (int i = 0; i < layout.rank(); ++i) {
    const AxisLayout& axis = layout.axes()[i];
    const int64_t blocks = std::max<int64_t>(
        1, std::accumulate(axis.segments.begin(), axis.segments.end(), int64_t{0}));
    if (!axis.sizes.empty()) {
      shape[i] = std::accumulate(axis.sizes.begin(), axis.sizes.end(), int64_t{0});
    } else if (__builtin_mul_overflow(blocks, axis.unit, &shape[i]) ||
               __builtin_mul_overflow(shape[i], layout.num_shards(i), &shape[i])) {
      return InvalidArgument("no shape divides evenly along axis ", i, "; give one to draw");
    }
  }
  SW_RETURN_IF_ERROR(layout.CheckShape(shape));
  return shape;
}

}  // namespace shardwise
