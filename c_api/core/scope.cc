#include "c_api/core/support.h"

namespace shardwise::c_api {
extern "C" {

sw_error* sw_scope_create(sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(Scope(), out);
  });
}

sw_error* sw_scope_share(const sw_scope* scope, sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(ScopeArg(scope), out);
  });
}

sw_error* sw_scope_exchange(const sw_scope* scope, sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(scope);
    if (out != nullptr) SW_RETURN_IF_ERROR(Give(CurrentScope(), out));
    ExchangeCurrentScope(Unwrap(scope));
    return absl::OkStatus();
  });
}

void sw_scope_release(sw_scope* scope) { Release(scope); }

}  // extern "C"
}  // namespace shardwise::c_api
