// Pictures of a layout: which positions hold which part of an array.
//
//   std::cout << *DrawText(layout, {8, 8});
//
// Two axes are drawn: the sharded ones first, and the caption says which. A grid too large to read
// has its middle left out. Names are escaped. Both fail if the layout cannot hold `shape`.

#ifndef SHARDWISE_CC_LAYOUT_TEXT_PICTURE_H_
#define SHARDWISE_CC_LAYOUT_TEXT_PICTURE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/layout/layout.h"

namespace shardwise {

// A grid of box-drawing characters in UTF-8, with ANSI colours if `color`. Ends with a newline.
absl::StatusOr<std::string> DrawText(const Layout& layout, ShapeView shape, bool color = false);

// A self-contained <svg> element.
absl::StatusOr<std::string> DrawSvg(const Layout& layout, ShapeView shape);

// A small shape that `layout` divides evenly, for drawing it when there is no array.
absl::StatusOr<Shape> ExampleShape(const Layout& layout);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_TEXT_PICTURE_H_
