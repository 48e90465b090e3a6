// Meshes, layouts, boxes and transfers as plain nests, for languages that have their own dicts and
// tuples. The C headers mesh.h, layout.h and plan.h state each form.

#ifndef SHARDWISE_CC_LAYOUT_TEXT_DESCRIPTION_H_
#define SHARDWISE_CC_LAYOUT_TEXT_DESCRIPTION_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/value.h"
#include "cc/layout/box.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/device_name.h"
#include "cc/layout/mesh/mesh.h"
#include "cc/layout/plan/plan.h"

namespace shardwise {

Value DescribeShape(ShapeView shape);  // A tuple of integers.
Value DescribeDeviceName(const DeviceName& name);
Value DescribeMesh(const Mesh& mesh);
Value DescribeLayout(const Layout& layout);
Value DescribeBoxes(absl::Span<const Box> boxes);
Value DescribeTransfers(absl::Span<const Transfer> transfers);

// The inverses. Any other form is INVALID_ARGUMENT.
absl::StatusOr<Shape> ShapeFromDescription(const Value& description);
absl::StatusOr<Layout> LayoutFromDescription(const Value& description, const Mesh& mesh);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_TEXT_DESCRIPTION_H_
