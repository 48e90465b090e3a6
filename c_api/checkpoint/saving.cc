#include <string>

#include "c_api/checkpoint/handles.h"
#include "c_api/core/timeout.h"
#include "shardwise/checkpoint.h"

namespace shardwise::c_api {

extern "C" {

sw_error* sw_start_save(const sw_scope* scope, const char* path, size_t path_size,
                        const sw_value* state, const sw_save_options* options, sw_saving** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(state, out);
    SW_ASSIGN_OR_RETURN(const absl::string_view place, StringArg(path, path_size, "path"));
    SW_ASSIGN_OR_RETURN(const SaveOptions how, SaveOptionsArg(options));
    return Give(StartSave(ScopeArg(scope), std::string(place), Unwrap(state), how), out);
  });
}

sw_error* sw_saving_wait(sw_saving* saving, double timeout, uint8_t* out_done) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(saving, out_done);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveFlag(Unwrap(saving)->Wait(limit), out_done);
  });
}

uint8_t sw_saving_is_done(const sw_saving* saving) {
  return static_cast<uint8_t>(saving != nullptr && Unwrap(saving)->done());
}

void sw_saving_release(sw_saving* saving) { Release(saving); }

sw_error* sw_wait_for_saves() { return Guard(WaitForSaves); }

}  // extern "C"

}  // namespace shardwise::c_api
