#include "c_api/core/support.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_split.h"

namespace shardwise::c_api {
namespace {

// Far above any real struct. It catches a struct_size that was never set before it is trusted.
constexpr size_t kMaxStructSize = 4096;

}  // namespace

sw_error* Guard(absl::FunctionRef<absl::Status()> body) noexcept {
  try {
    const absl::Status status = body();
    return status.ok() ? nullptr : NewError(status);
  } catch (...) {
    return NewError(CurrentExceptionToStatus());
  }
}

absl::Status ErrorStatus(const sw_error* error) {
  return {static_cast<absl::StatusCode>(sw_error_code(error)), sw_error_message(error)};
}

absl::Status TakeError(sw_error* error) {
  const std::unique_ptr<sw_error, void (*)(sw_error*)> owned(error, sw_error_release);
  return ErrorStatus(error);
}

absl::Status NullArgument(const char* names, size_t index) {
  const std::vector<absl::string_view> each = absl::StrSplit(names, ", ");
  return InvalidArgument("the argument '", each[index], "' must not be NULL");
}

absl::StatusOr<absl::string_view> StringArg(const void* data, size_t size, const char* name) {
  if (size == 0) return absl::string_view("");
  if (data == nullptr) return NullArgument(name, 0);
  if (size > PTRDIFF_MAX) return InvalidArgument("the size of '", name, "' is absurd: ", size);
  return absl::string_view(static_cast<const char*>(data), size);
}

absl::StatusOr<std::vector<std::string>> StringsArg(const char* const* strings, const size_t* sizes,
                                                    size_t count, const char* name) {
  SW_RETURN_IF_ERROR(ArrayArg(strings, count, name).status());
  std::vector<std::string> copies;
  copies.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    if (sizes == nullptr && strings[i] == nullptr)
      return InvalidArgument(name, "[", i, "] is NULL");
    const size_t size = sizes == nullptr ? std::strlen(strings[i]) : sizes[i];
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(strings[i], size, name));
    copies.emplace_back(text);
  }
  return copies;
}

absl::Status CheckReserved(absl::Span<const uint8_t> reserved) {
  if (std::all_of(reserved.begin(), reserved.end(), [](uint8_t byte) { return byte == 0; })) {
    return absl::OkStatus();
  }
  return InvalidArgument("the options set a field that Shardwise ", sw_version(),
                         " does not know; upgrade the library, or leave that field zero");
}

absl::Status ReadSizedStruct(const void* given, void* into, size_t size) {
  if (given == nullptr) return absl::OkStatus();
  size_t given_size = 0;
  std::memcpy(&given_size, given, sizeof given_size);
  if (given_size < sizeof given_size || given_size > kMaxStructSize ||
      given_size % alignof(size_t) != 0) {
    return InvalidArgument("struct_size is ", given_size, "; set it to the sizeof the struct");
  }
  const size_t known = std::min(size, given_size);
  SW_RETURN_IF_ERROR(
      CheckReserved({static_cast<const uint8_t*>(given) + known, given_size - known}));
  std::memcpy(into, given, known);
  return absl::OkStatus();
}

std::shared_ptr<void> OwnUserData(void* user_data, sw_release_fn release) {
  if (release == nullptr) return {std::shared_ptr<void>(), user_data};
  return {user_data, release};
}

Value TakeValue(sw_value* value) {
  Value taken = value == nullptr ? Value() : Unwrap(value);
  Release(value);
  return taken;
}

const char* LendString(const std::string* text, size_t* out_size) {
  if (out_size != nullptr) *out_size = text == nullptr ? 0 : text->size();
  return text == nullptr ? nullptr : text->c_str();
}

}  // namespace shardwise::c_api
