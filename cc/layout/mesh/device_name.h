// Device names, in TensorFlow's grammar.
//
//   SW_ASSIGN_OR_RETURN(std::string name, CanonicalDeviceName("gpu:1"));
//   // name == "/job:localhost/replica:0/task:0/device:GPU:1"

#ifndef SHARDWISE_CC_LAYOUT_MESH_DEVICE_NAME_H_
#define SHARDWISE_CC_LAYOUT_MESH_DEVICE_NAME_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// A name's parts, each optional. Empty strings are absent parts.
struct DeviceName {
  std::string job;
  std::optional<int64_t> replica;
  std::optional<int64_t> task;
  std::string type;  // Starts with a capital, such as "CPU". No back end need exist for it.
  std::optional<int64_t> index;

  // Reads parts separated by '/': `job:S`, `replica:N`, `task:N`, `device:TYPE:N|*`, or the short
  // `cpu|gpu|tpu[:N|*]` in any case. Anything else is INVALID_ARGUMENT.
  static absl::StatusOr<DeviceName> Parse(absl::string_view text);

  // This name, with the parts that it lacks taken from `base`.
  DeviceName Over(const DeviceName& base) const;

  // This name over "/job:localhost/replica:0/task:0/device:CPU:0": every part is present.
  DeviceName Canonical() const;

  std::string ToString() const;
};

bool operator==(const DeviceName& a, const DeviceName& b);
inline bool operator!=(const DeviceName& a, const DeviceName& b) { return !(a == b); }

// Lays `default_name`, then `name`, part by part over this process's first CPU. Two names mean
// the same device exactly when their canonical forms are equal.
absl::StatusOr<std::string> CanonicalDeviceName(absl::string_view name,
                                                absl::string_view default_name = "");

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_MESH_DEVICE_NAME_H_
