#ifndef SHARDWISE_C_API_CORE_TIMEOUT_H_
#define SHARDWISE_C_API_CORE_TIMEOUT_H_

#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/status.h"

namespace shardwise::c_api {

// A `timeout` argument, by the rule in shardwise/base.h.
inline absl::StatusOr<absl::Duration> TimeoutArg(double timeout) {
  if (std::isnan(timeout)) return InvalidArgument("the timeout is not a number");
  return timeout < 0 ? absl::InfiniteDuration() : absl::Seconds(timeout);
}

// Gives whether a wait has ended in time.
inline absl::Status GiveFlag(absl::StatusOr<bool> result, uint8_t* out) {
  SW_ASSIGN_OR_RETURN(const bool flag, std::move(result));
  *out = static_cast<uint8_t>(flag);
  return absl::OkStatus();
}

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_CORE_TIMEOUT_H_
