#include <cstdlib>
#include <cstring>
#include <iterator>

#include "c_api/core/support.h"

struct sw_error {
  sw_code code;
  const char* message;  // In the same allocation, unless this is `out_of_memory`.
};

namespace {

// What is returned when not even an error can be allocated.
sw_error out_of_memory = {SW_CODE_RESOURCE_EXHAUSTED, "out of memory"};

constexpr const char* kCodeNames[] = {
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
};

}  // namespace

sw_error* shardwise::c_api::NewError(const absl::Status& status) noexcept {
  if (status.ok()) return nullptr;
  return sw_error_create(status.raw_code(), status.message().data(), status.message().size());
}

const char* sw_code_name(sw_code code) {
  return code >= 0 && code < static_cast<sw_code>(std::size(kCodeNames)) ? kCodeNames[code]
                                                                         : nullptr;
}

sw_error* sw_error_create(sw_code code, const char* message, size_t message_size) {
  if (message == nullptr) message_size = 0;
  if (message_size > PTRDIFF_MAX / 2) return &out_of_memory;
  auto* error = static_cast<sw_error*>(std::malloc(sizeof(sw_error) + message_size + 1));
  if (error == nullptr) return &out_of_memory;
  char* text = reinterpret_cast<char*>(error + 1);
  // A message may quote bad input. A NUL in that must not cut off the rest.
  for (size_t i = 0; i < message_size; ++i) text[i] = message[i] == '\0' ? '?' : message[i];
  text[message_size] = '\0';
  *error = {code != SW_CODE_OK && sw_code_name(code) != nullptr ? code : SW_CODE_UNKNOWN, text};
  return error;
}

sw_code sw_error_code(const sw_error* error) { return error == nullptr ? SW_CODE_OK : error->code; }

const char* sw_error_message(const sw_error* error) {
  return error == nullptr ? "" : error->message;
}

void sw_error_release(sw_error* error) {
  if (error != &out_of_memory) std::free(error);
}
