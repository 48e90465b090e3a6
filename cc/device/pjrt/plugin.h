// Loads a PJRT plug-in, whose devices can then hold tensors and variables.
//
//   SW_ASSIGN_OR_RETURN(std::vector<std::string> devices, pjrt::LoadPlugin(path, Value()));
//   SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"x", 4}}, devices));

#ifndef SHARDWISE_CC_DEVICE_PJRT_PLUGIN_H_
#define SHARDWISE_CC_DEVICE_PJRT_PLUGIN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"

struct PJRT_Api;

namespace shardwise::pjrt {

// Returns the canonical names of the plug-in's devices, which last as long as the process. Their
// type is GPU, TPU, XLA_CPU, or else the platform's name in capitals; a second client of that type
// gets GPU_2, and so on. Loading a plug-in again with equal options gives the same devices.
//
// `options` are the plug-in's own: none, or a dict. NOT_FOUND if there is no such file,
// FAILED_PRECONDITION if it is no compatible plug-in, or else the plug-in's error. Thread-safe.
absl::StatusOr<std::vector<std::string>> LoadPlugin(const std::string& path, const Value& options);

// The same for a plug-in that is in the process already.
absl::StatusOr<std::vector<std::string>> AddPlugin(const PJRT_Api* api, const Value& options);

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_PLUGIN_H_
