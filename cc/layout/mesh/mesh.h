// A grid of devices with named dimensions.
//
//   SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"x", 2}, {"y", 4}}));  // CPU:0 to CPU:7
//   mesh.Coordinate(/*position=*/6, /*dim=*/1);                          // 2
//
// A *position* numbers the grid's cells in row-major order, from 0. It is a device's global id
// minus the first global id.

#ifndef SHARDWISE_CC_LAYOUT_MESH_MESH_H_
#define SHARDWISE_CC_LAYOUT_MESH_MESH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"

namespace shardwise {

class Object;

struct MeshDim {
  std::string name;
  int64_t size = 0;
};

inline bool operator==(const MeshDim& a, const MeshDim& b) {
  return a.size == b.size && a.name == b.name;
}

// The number of positions in such a grid, if it is a valid one: 1 to kMaxRank dimensions with
// distinct names, and at most kMaxMeshSize positions.
absl::StatusOr<int64_t> CheckedMeshSize(absl::Span<const MeshDim> dims);

// Everything that describes a mesh, field for field as in TensorFlow.
struct MeshOptions {
  std::string name;
  std::vector<MeshDim> dims;
  std::vector<int64_t> global_ids;          // Rising by 1 from any start. Empty means from 0.
  std::vector<int64_t> local_ids;           // The global ids that this process holds,
  std::vector<std::string> local_devices;   // and their devices, in the same order.
  std::vector<std::string> global_devices;  // By position, or empty.
  bool use_xla_spmd = false;
};

// Immutable, cheap to copy, and safe to use from any thread. Invalid input to a factory is
// INVALID_ARGUMENT.
class Mesh {
 public:
  // A mesh whose positions are all local. `devices` is by position; empty means CPU:0, CPU:1, ...
  static absl::StatusOr<Mesh> Create(std::vector<MeshDim> dims,
                                     std::vector<std::string> devices = {}, std::string name = "");
  static absl::StatusOr<Mesh> FromOptions(MeshOptions options);

  // The mesh of a single-device layout. It has no dimensions and, as in TensorFlow, size 0.
  static absl::StatusOr<Mesh> SingleDevice(absl::string_view device);

  // TensorFlow's text form. See wire.h for its wire form.
  static absl::StatusOr<Mesh> FromString(absl::string_view text);
  std::string ToString() const;

  const MeshOptions& options() const;  // As given, with `global_ids` filled in.
  const std::string& name() const { return options().name; }
  const std::vector<MeshDim>& dims() const { return options().dims; }
  int rank() const { return static_cast<int>(dims().size()); }
  std::optional<int> FindDim(absl::string_view name) const;

  int64_t size() const { return is_single_device() ? 0 : num_positions(); }
  int64_t num_positions() const;  // At least 1.
  absl::Status CheckPosition(int64_t position) const;

  absl::Span<const int64_t> strides() const;
  // Here and below, a position must be valid.
  int64_t Coordinate(int64_t position, int dim) const;
  Shape Coordinates(int64_t position) const;

  // Some dimensions, major first, number a position by its coordinates along them alone.
  int64_t SizeAlong(absl::Span<const int> dims) const;
  int64_t IndexAlong(absl::Span<const int> dims, int64_t position) const;
  // The position with that index whose other coordinates are 0. Those of disjoint `dims` add up.
  int64_t PositionAlong(absl::Span<const int> dims, int64_t index) const;

  // The positions that this process holds, in rising order (whatever the order of `local_ids`).
  absl::Span<const int64_t> local_positions() const;
  // Where `position` is in local_positions(), if it is.
  std::optional<int64_t> LocalIndex(int64_t position) const;
  bool is_fully_local() const;
  bool is_remote() const { return local_positions().empty(); }

  // The canonical name of the device at `position`. Empty if the position is not local and the
  // mesh lists no global devices.
  const std::string& device(int64_t position) const;
  const std::string& device_type() const;

  bool is_single_device() const { return !single_device().empty(); }
  const std::string& single_device() const;  // As given; empty for any other mesh.

  // The same grid with every device's type changed to CPU, and no name. Keeps the group.
  absl::StatusOr<Mesh> HostMesh() const;

  // The process group that joins the holders of this mesh, or null. It is opaque here, and takes
  // no part in equality or in the text and wire forms.
  const std::shared_ptr<Object>& group() const { return group_; }
  Mesh WithGroup(std::shared_ptr<Object> group) const;

  // Compares every option, the name too. Devices compare by their canonical names.
  friend bool operator==(const Mesh& a, const Mesh& b);
  friend bool operator!=(const Mesh& a, const Mesh& b) { return !(a == b); }
  uint64_t Hash() const;

 private:
  struct Rep;
  explicit Mesh(std::shared_ptr<const Rep> rep) : rep_(std::move(rep)) {}

  std::shared_ptr<const Rep> rep_;
  std::shared_ptr<Object> group_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_MESH_MESH_H_
