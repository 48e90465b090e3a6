#include "c_api/coordinator/handles.h"

namespace shardwise::c_api {
extern "C" {

sw_remote_state sw_remote_value_state(const sw_remote_value* value) {
  return value == nullptr ? 0 : static_cast<sw_remote_state>(Unwrap(value)->state());
}

sw_error* sw_remote_value_wait(const sw_remote_value* value, double timeout, uint8_t* out_ready) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out_ready);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveFlag(Unwrap(value)->Wait(limit), out_ready);
  });
}

sw_error* sw_remote_value_get(const sw_remote_value* value, double timeout, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveIfInTime(Unwrap(value)->Get(limit), out);
  });
}

sw_error* sw_fetch(const sw_value* nest, double timeout, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(nest, out);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveIfInTime(Fetch(Unwrap(nest), limit), out);
  });
}

sw_error* sw_remote_value_cancel(const sw_remote_value* value, uint8_t* out_cancelled) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out_cancelled);
    return GiveFlag(Unwrap(value)->Cancel(), out_cancelled);
  });
}

sw_error* sw_remote_value_to_value(const sw_remote_value* value, sw_value** out) {
  return ObjectToValue(value, out);
}

sw_error* sw_remote_value_from_value(const sw_value* value, sw_remote_value** out) {
  return ObjectFromValue(value, "a remote value", out);
}

void sw_remote_value_release(sw_remote_value* value) { Release(value); }

}  // extern "C"
}  // namespace shardwise::c_api
