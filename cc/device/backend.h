// Finds what serves a device, by its name, and puts arrays there.
//
//   SW_ASSIGN_OR_RETURN(std::shared_ptr<Storage> storage, Place("CPU:1", std::move(tensor)));

#ifndef SHARDWISE_CC_DEVICE_BACKEND_H_
#define SHARDWISE_CC_DEVICE_BACKEND_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/device/storage.h"

namespace shardwise {

// An array and where it should go.
struct Placement {
  std::string device;
  Tensor tensor;
  std::optional<Optimizer> optimizer = std::nullopt;  // Only for host memory.
};

// An array to be made on a device, out of boxes of other arrays that tile it.
struct Assembly {
  struct Piece {
    Storage* source;
    Shape source_offset;
    Shape offset;
    Shape extents;
  };

  std::string device;  // Canonical.
  TensorSpec spec;
  std::vector<Piece> pieces;
};

// Serves every device of one type. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  // One storage per placement, with the transfers overlapped. Device names are canonical.
  virtual absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Place(
      absl::Span<const Placement> placements) = 0;

  // A new storage per assembly, with the transfers overlapped and none of them through the host.
  // Gives no storages if this back end has no such route.
  virtual absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Assemble(
      absl::Span<const Assembly> /*assemblies*/) {
    return std::vector<std::shared_ptr<Storage>>();
  }
};

// Makes `backend` serve devices of `device_type`, such as "GPU", for the life of the process.
// ALREADY_EXISTS if the type is taken. "CPU" is the host, with any index.
absl::Status RegisterBackend(absl::string_view device_type, std::shared_ptr<Backend> backend);

// The back end for a full or partial device name; NOT_FOUND if its type has none.
absl::StatusOr<Backend*> FindBackend(absl::string_view device);

// Whether arrays on `device` lie in host memory. False for a malformed name.
bool IsHostDevice(absl::string_view device);

// Puts each tensor on its device, named in full or in part, in one batch per back end. The host
// copies nothing: the storage shares the tensor's memory, and writes go there. (It turns to a copy
// at the first write if the tensor is read-only or not contiguous.) Other back ends copy.
absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Place(std::vector<Placement> placements);
absl::StatusOr<std::shared_ptr<Storage>> Place(absl::string_view device, Tensor tensor,
                                               const std::optional<Optimizer>& optimizer = {});

// INVALID_ARGUMENT unless an array of `dtype` on `device` can have `optimizer`, which may be none.
absl::Status CheckOptimizerPlace(const std::optional<Optimizer>& optimizer, DType dtype,
                                 absl::string_view device);

// An independent copy of `source` on `device`, device to device where the back end can. The
// state of an optimizer is copied too, if that device is the host.
absl::StatusOr<std::shared_ptr<Storage>> CopyTo(const Scope& scope, Storage& source,
                                                absl::string_view device);

// Each storage's elements in host memory, to be read only: HostView() where there is one, else
// a download, with the transfers overlapped.
absl::StatusOr<std::vector<Tensor>> ViewOnHost(const Scope& scope,
                                               absl::Span<const std::shared_ptr<Storage>> storages);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_BACKEND_H_
