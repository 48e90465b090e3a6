#include <algorithm>
#include <memory>

#include "c_api/core/timeout.h"
#include "c_api/data/handles.h"

namespace shardwise::c_api {
extern "C" {

sw_error* sw_dataset_iterate(const sw_dataset* dataset, sw_iterator** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(dataset, out);
    return Give(MakeIterator(Unwrap(dataset)), out);
  });
}

sw_error* sw_iterator_next(sw_iterator* iterator, const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(iterator, out);
    auto element = std::make_unique<Value>();  // First, or its failure would lose the element.
    SW_ASSIGN_OR_RETURN(*element, Unwrap(iterator)->Next(ScopeArg(scope)));
    *out = reinterpret_cast<sw_value*>(element.release());
    return absl::OkStatus();
  });
}

sw_error* sw_iterator_wait(sw_iterator* iterator, double timeout, uint8_t* out_ready) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(iterator, out_ready);
    SW_ASSIGN_OR_RETURN(const absl::Duration given, TimeoutArg(timeout));
    // A century is for ever, and does not overflow a clock.
    const absl::Duration wait = std::min(given, absl::Hours(24 * 36500));
    *out_ready = Unwrap(iterator)->Wait(absl::ToChronoNanoseconds(wait)) ? 1 : 0;
    return absl::OkStatus();
  });
}

sw_error* sw_iterator_element_spec(const sw_iterator* iterator, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(iterator, out);
    return Give(Unwrap(iterator)->ElementSpec(), out);
  });
}

sw_error* sw_iterator_ignored_errors(const sw_iterator* iterator, int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(iterator, out);
    SW_ASSIGN_OR_RETURN(*out, Unwrap(iterator)->IgnoredErrors());
    return absl::OkStatus();
  });
}

sw_error* sw_iterator_save(const sw_iterator* iterator, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(iterator, out);
    SW_ASSIGN_OR_RETURN(std::string state, Unwrap(iterator)->SaveState());
    return Give(Value::Bytes(std::move(state)), out);
  });
}

sw_error* sw_iterator_restore(sw_iterator* iterator, const void* state, size_t state_size) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(iterator);
    SW_ASSIGN_OR_RETURN(const absl::string_view bytes, StringArg(state, state_size, "state"));
    return Unwrap(iterator)->RestoreState(bytes);
  });
}

sw_error* sw_iterator_to_value(const sw_iterator* iterator, sw_value** out) {
  return ObjectToValue(iterator, out);
}

sw_error* sw_iterator_from_value(const sw_value* value, sw_iterator** out) {
  return ObjectFromValue(value, "an iterator", out);
}

void sw_iterator_release(sw_iterator* iterator) { Release(iterator); }

}  // extern "C"
}  // namespace shardwise::c_api
