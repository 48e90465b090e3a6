// The wire forms of meshes and layouts: see proto/layout/layout.proto.
//
// A layout that TensorFlow can express has exactly the bytes of TensorFlow's LayoutProto. Any other
// has a versioned extension; a newer version than this library's is UNIMPLEMENTED, and any other
// fault is INVALID_ARGUMENT.

#ifndef SHARDWISE_CC_LAYOUT_WIRE_H_
#define SHARDWISE_CC_LAYOUT_WIRE_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/layout/layout.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

std::string SerializeMesh(const Mesh& mesh);
absl::StatusOr<Mesh> DeserializeMesh(absl::string_view bytes);

std::string SerializeLayout(const Layout& layout);
absl::StatusOr<Layout> DeserializeLayout(absl::string_view bytes);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_WIRE_H_
