// What the handles of coordinator.h stand for, and the conversions that its files share.

#ifndef SHARDWISE_C_API_COORDINATOR_HANDLES_H_
#define SHARDWISE_C_API_COORDINATOR_HANDLES_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "c_api/cluster/handles.h"
#include "c_api/core/support.h"
#include "c_api/core/timeout.h"
#include "cc/coordinator/coordinator.h"
#include "shardwise/coordinator.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_coordinator, std::shared_ptr<ClusterCoordinator>);
SW_DEFINE_HANDLE(sw_remote_value, std::shared_ptr<RemoteValue>);
SW_DEFINE_HANDLE(sw_per_worker_values, std::shared_ptr<PerWorkerValues>);

inline absl::StatusOr<std::string> TextArg(const char* text, size_t size, const char* name) {
  SW_ASSIGN_OR_RETURN(const absl::string_view view, StringArg(text, size, name));
  if (view.find('\0') != absl::string_view::npos) return InvalidArgument(name, " has a NUL in it");
  return std::string(view);
}

// Null is no arguments.
inline Value ArgumentsArg(const sw_value* args) {
  return args != nullptr ? Unwrap(args) : Value::Tuple({});
}

// Gives the value, or null if time ran out.
inline absl::Status GiveIfInTime(absl::StatusOr<std::optional<Value>> result, sw_value** out) {
  SW_ASSIGN_OR_RETURN(std::optional<Value> value, std::move(result));
  *out = nullptr;
  return value ? Give(*std::move(value), out) : absl::OkStatus();
}

// For a function that has no way to fail. Only a want of memory can stop `body`.
inline void Quietly(absl::FunctionRef<void()> body) {
  sw_error_release(Guard([&] {
    body();
    return absl::OkStatus();
  }));
}

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_COORDINATOR_HANDLES_H_
