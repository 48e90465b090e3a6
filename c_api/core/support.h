// What every function of the C ABI is made of: a guard, argument checks, and handle conversions.
//
//   sw_error* sw_thing_scale(const sw_thing* thing, const int64_t* by, size_t rank, sw_thing** out)
//   {
//     return Guard([&]() -> absl::Status {
//       SW_REQUIRE(thing, out);
//       SW_ASSIGN_OR_RETURN(ShapeView factors, ArrayArg(by, rank, "by"));
//       return Give(Unwrap(thing).Scale(factors), out);
//     });
//   }

#ifndef SHARDWISE_C_API_CORE_SUPPORT_H_
#define SHARDWISE_C_API_CORE_SUPPORT_H_

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/base/status.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "shardwise/base.h"
#include "shardwise/function.h"
#include "shardwise/scope.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

namespace shardwise::c_api {

// Errors.

// Runs `body`, and turns its status, or anything that it throws, into what the C function returns.
sw_error* Guard(absl::FunctionRef<absl::Status()> body) noexcept;

// Null for OK.
sw_error* NewError(const absl::Status& status) noexcept;

// Reads an error that stays the caller's, or takes over one that a callback returned. Null is OK.
absl::Status ErrorStatus(const sw_error* error);
absl::Status TakeError(sw_error* error);

// Arguments.

absl::Status NullArgument(const char* names, size_t index);

template <typename... Pointers>
absl::Status RequireNotNull(const char* names, Pointers... pointers) {
  size_t index = 0;
  return ((pointers != nullptr && ++index) && ...) ? absl::OkStatus() : NullArgument(names, index);
}

// Returns INVALID_ARGUMENT, naming the first of its arguments that is null.
#define SW_REQUIRE(...) \
  SW_RETURN_IF_ERROR(::shardwise::c_api::RequireNotNull(#__VA_ARGS__, __VA_ARGS__))

template <typename T>
absl::StatusOr<absl::Span<const T>> ArrayArg(const T* data, size_t count, const char* name) {
  if (data == nullptr && count > 0) return NullArgument(name, 0);
  return absl::Span<const T>(data, count);
}

absl::StatusOr<absl::string_view> StringArg(const void* data, size_t size, const char* name);

// An array of strings. `sizes` may be null if they are NUL-terminated.
absl::StatusOr<std::vector<std::string>> StringsArg(const char* const* strings, const size_t* sizes,
                                                    size_t count, const char* name);

absl::Status ReadSizedStruct(const void* given, void* into, size_t size);

// A struct's padding is named `reserved` and must be zero, like any field that is unknown here.
absl::Status CheckReserved(absl::Span<const uint8_t> reserved);

template <typename Options, typename = void>
inline constexpr bool kHasReserved = false;
template <typename Options>
inline constexpr bool kHasReserved<Options, std::void_t<decltype(Options::reserved)>> = true;

// The caller's options, with defaults for null and for fields newer than the caller.
template <typename Options>
absl::StatusOr<Options> ReadOptions(const Options* given) {
  Options options{};
  SW_RETURN_IF_ERROR(ReadSizedStruct(given, &options, sizeof options));
  if constexpr (kHasReserved<Options>) SW_RETURN_IF_ERROR(CheckReserved(options.reserved));
  return options;
}

// An array of such structs, which may be of another size than this release's.
template <typename Struct>
absl::StatusOr<std::vector<Struct>> ReadStructs(const Struct* given, size_t count,
                                                const char* name) {
  SW_RETURN_IF_ERROR(ArrayArg(given, count, name).status());
  std::vector<Struct> structs(count);
  const char* next = reinterpret_cast<const char*>(given);
  for (Struct& one : structs) {
    SW_ASSIGN_OR_RETURN(one, ReadOptions(reinterpret_cast<const Struct*>(next)));
    if (one.struct_size != given->struct_size) {
      return InvalidArgument("all ", name, " must have the same struct_size");
    }
    next += one.struct_size;
  }
  return structs;
}

// Calls `release(user_data)` when the last copy goes, or at once if it throws. Make it before any
// check, so that a failed call releases too.
std::shared_ptr<void> OwnUserData(void* user_data, sw_release_fn release);

// Handles. Each is an incomplete C type that stands for a C++ value, on the heap if it is owned.

template <typename Handle>
struct HandleTraits;

// In namespace shardwise::c_api: SW_DEFINE_HANDLE(sw_variable, std::shared_ptr<Variable>);
#define SW_DEFINE_HANDLE(Handle, ...) \
  template <>                         \
  struct HandleTraits<Handle> {       \
    using Type = __VA_ARGS__;         \
  }

template <typename Handle>
using Wrapped = typename HandleTraits<Handle>::Type;

SW_DEFINE_HANDLE(sw_tensor, Tensor);
SW_DEFINE_HANDLE(sw_value, Value);
SW_DEFINE_HANDLE(sw_scope, Scope);
SW_DEFINE_HANDLE(sw_function, std::shared_ptr<Function>);

template <typename Handle>
const Wrapped<Handle>& Unwrap(const Handle* handle) {
  return *reinterpret_cast<const Wrapped<Handle>*>(handle);
}

// A handle that lives as long as `value` does.
template <typename Handle>
const Handle* Lend(const Wrapped<Handle>& value) {
  return reinterpret_cast<const Handle*>(&value);
}

// Hands a new handle to the caller, or passes on the error.
template <typename Handle>
absl::Status Give(absl::StatusOr<Wrapped<Handle>> result, Handle** out) {
  if (!result.ok()) return std::move(result).status();
  *out = reinterpret_cast<Handle*>(new Wrapped<Handle>(*std::move(result)));
  return absl::OkStatus();
}

template <typename Handle>
void Release(Handle* handle) {
  delete reinterpret_cast<Wrapped<Handle>*>(handle);
}

// An array of handles, none of which may be null.
template <typename Handle>
absl::StatusOr<std::vector<Wrapped<Handle>>> HandlesArg(const Handle* const* handles, size_t count,
                                                        const char* name) {
  SW_RETURN_IF_ERROR(ArrayArg(handles, count, name).status());
  std::vector<Wrapped<Handle>> values;
  values.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    if (handles[i] == nullptr) return InvalidArgument(name, "[", i, "] is NULL");
    values.push_back(Unwrap(handles[i]));
  }
  return values;
}

inline std::optional<Tensor> OptionalArg(const sw_tensor* tensor) {
  if (tensor == nullptr) return std::nullopt;
  return Unwrap(tensor);
}

// The given scope, or for null the thread's own. A copy, since a callback may change the thread's.
inline Scope ScopeArg(const sw_scope* scope) {
  return scope == nullptr ? CurrentScope() : Unwrap(scope);
}

// Takes over a value that a callback handed back. Null is none.
Value TakeValue(sw_value* value);

// Lends `text` as the result of a function with a `size_t* out_size`, which may be null.
const char* LendString(const std::string* text, size_t* out_size);

// The bodies of sw_TYPE_to_value and sw_TYPE_from_value, for a handle of a shared_ptr to an Object.
template <typename Handle>
sw_error* ObjectToValue(const Handle* handle, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(handle, out);
    return Give(Value(Unwrap(handle)), out);
  });
}

template <typename Handle>
sw_error* ObjectFromValue(const sw_value* value, const char* expected, Handle** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out);
    auto object = Unwrap(value).template object<typename Wrapped<Handle>::element_type>();
    if (!object) return InvalidArgument("expected ", expected, ", not ", Unwrap(value).ToString());
    return Give(std::move(object), out);
  });
}

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_CORE_SUPPORT_H_
