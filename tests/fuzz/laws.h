// What the targets check with, and the laws that several share.

#ifndef SHARDWISE_TESTS_FUZZ_LAWS_H_
#define SHARDWISE_TESTS_FUZZ_LAWS_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/status.h"
#include "cc/base/value.h"
#include "cc/reshard/readers/checkpoint.h"

// Aborts unless the condition holds. The other arguments, one at least, join into the report.
#define SW_LAW(condition, ...) \
  ((condition)                 \
       ? void()                \
       : ::shardwise::fuzz::Broken(__FILE__, __LINE__, #condition, absl::StrCat(__VA_ARGS__)))

// The value of a call that may not fail.
#define SW_MUST(...) ::shardwise::fuzz::Must(__FILE__, __LINE__, #__VA_ARGS__, (__VA_ARGS__))

namespace shardwise::fuzz {

[[noreturn]] void Broken(const char* file, int line, const char* law, const std::string& details);

inline void Must(const char* file, int line, const char* call, const absl::Status& status) {
  if (!status.ok()) Broken(file, line, call, status.ToString());
}

template <typename T>
T Must(const char* file, int line, const char* call, absl::StatusOr<T> result) {
  Must(file, line, call, result.status());
  return *std::move(result);
}

inline absl::Status TooCostly() { return absl::CancelledError("valid, perhaps, but too costly"); }

// Whether the sizes in a text, as in "x=1000" or "'x': 1000", may make a large but valid mesh.
bool NamesLargeMesh(absl::string_view text);

inline auto AppendingTo(std::string& all) {
  return [&all](absl::string_view text) {
    all.append(text.data(), text.size());
    return absl::OkStatus();
  };
}

// A path in the temporary folder that is this process's alone.
std::string ScratchPath();

// Equal for two nests exactly when they have the same structure and bits.
std::string Dump(const Value& value);

// Returns `status`. A refusal is one line, names the file, and does not blame the library.
absl::Status CheckRefusal(const absl::Status& status, absl::string_view file);

// Verifies the checkpoint and reads each tensor, whole and in small chunks, which must all agree.
// Gives the tensors in the checkpoint's order.
absl::StatusOr<std::vector<Tensor>> ReadEveryWay(const Checkpoint& checkpoint);

}  // namespace shardwise::fuzz

#endif  // SHARDWISE_TESTS_FUZZ_LAWS_H_
