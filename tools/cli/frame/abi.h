// The C ABI with destructors and exceptions, which is all that the tool needs of a C++ binding.
//
//   Owned<sw_tensor, sw_tensor_release> copy;
//   Check(sw_tensor_copy(tensor, copy.out()));

#ifndef SHARDWISE_TOOLS_CLI_FRAME_ABI_H_
#define SHARDWISE_TOOLS_CLI_FRAME_ABI_H_

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shardwise/base.h"
#include "shardwise/value.h"
#include "tools/cli/frame/command.h"

namespace shardwise::cli {

// An error of the library.
class LibraryFailure : public Failure {
 public:
  LibraryFailure(sw_code code, const std::string& message) : Failure(message), code_(code) {}
  sw_code code() const { return code_; }

 private:
  sw_code code_;
};

// Frees `error` and throws it as a LibraryFailure, unless it is null.
void Check(sw_error* error);

// The same for a call that only reads what the user typed: INVALID_ARGUMENT is a UsageError.
void CheckUsage(sw_error* error);

template <typename Handle, void (*kRelease)(Handle*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(other.release()) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() { kRelease(handle_); }

  // For an `out` parameter. Frees what was held.
  Handle** out() {
    kRelease(release());
    return &handle_;
  }
  Handle* release() { return std::exchange(handle_, nullptr); }
  operator Handle*() const { return handle_; }  // NOLINT(google-explicit-constructor)

 private:
  Handle* handle_ = nullptr;
};

using OwnedTensor = Owned<sw_tensor, sw_tensor_release>;
using OwnedValue = Owned<sw_value, sw_value_release>;

OwnedValue IntValue(int64_t number);
OwnedValue FloatValue(double number);
OwnedValue TextValue(std::string_view text);
OwnedValue TupleValue(std::initializer_list<const sw_value*> items);
OwnedValue DictValue(std::initializer_list<std::pair<const char*, const sw_value*>> entries);

// A string's text, a dict's entry, and a list's items, all borrowed. What is missing is empty, or
// null.
std::string_view TextOf(const sw_value* value);
const sw_value* Entry(const sw_value* dict, std::string_view key);
std::vector<const sw_value*> ItemsOf(const sw_value* list);

// A nest of scalars and strings as indented JSON, without a final newline.
std::string ToJson(const sw_value* value);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_FRAME_ABI_H_
