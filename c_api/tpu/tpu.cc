#include "c_api/tpu/handles.h"

namespace shardwise::c_api {

extern "C" {

sw_error* sw_scope_with_frame(const sw_scope* scope, const char* name, size_t name_size,
                              sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(name, name_size, "name"));
    return Give(WithFrame(ScopeArg(scope), std::string(text)), out);
  });
}

sw_error* sw_current_frame(const sw_scope* scope, sw_frame** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return GiveOrNull(CurrentFrame(ScopeArg(scope)), out);
  });
}

const char* sw_frame_name(const sw_frame* frame) {
  return frame == nullptr ? nullptr : Unwrap(frame)->name().c_str();
}

uint8_t sw_frame_equal(const sw_frame* a, const sw_frame* b) {
  return a != nullptr && b != nullptr && Unwrap(a) == Unwrap(b);
}

void sw_frame_release(sw_frame* frame) { Release(frame); }

sw_error* sw_enclosing_tpu_context(const sw_scope* scope, sw_replica** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return GiveOrNull(EnclosingTpuContext(ScopeArg(scope)), out);
  });
}

sw_error* sw_enclosing_tpu_context_and_frame(const sw_scope* scope, sw_replica** out_context,
                                             sw_frame** out_frame) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out_context, out_frame);
    const ContextAndFrame found = EnclosingTpuContextAndFrame(ScopeArg(scope));
    sw_frame* frame = nullptr;
    SW_RETURN_IF_ERROR(GiveOrNull(found.frame, &frame));
    std::unique_ptr<sw_frame, decltype(&sw_frame_release)> owned(frame, sw_frame_release);
    SW_RETURN_IF_ERROR(GiveOrNull(found.context, out_context));
    *out_frame = owned.release();
    return absl::OkStatus();
  });
}

sw_error* sw_outside_or_skip_tpu_context(const sw_scope* scope, sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(OutsideOrSkipTpuContext(ScopeArg(scope)), out);
  });
}

}  // extern "C"

}  // namespace shardwise::c_api
