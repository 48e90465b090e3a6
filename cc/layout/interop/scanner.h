// Reads and writes the little of Python's syntax that JAX and PyTorch print.

#ifndef SHARDWISE_CC_LAYOUT_INTEROP_SCANNER_H_
#define SHARDWISE_CC_LAYOUT_INTEROP_SCANNER_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace shardwise {

// Skips spaces between tokens. `text` must outlive it.
class Scanner {
 public:
  explicit Scanner(absl::string_view text) : text_(text), rest_(text) {}

  // Whether one of `marks` is next.
  bool Sees(absl::string_view marks);
  // Consumes `token` if it is next.
  bool Accept(absl::string_view token);
  absl::Status Expect(absl::string_view token);
  absl::Status ExpectEnd();

  // An identifier, without any module before it. Empty if there is none.
  absl::string_view Word();
  // Everything before the first of `marks`.
  absl::string_view Until(absl::string_view marks);
  absl::StatusOr<int64_t> Integer();
  absl::StatusOr<std::string> String();

  // Reads items between brackets of any kind, separated by commas, with an optional last one.
  absl::Status Items(absl::FunctionRef<absl::Status()> read_item);
  // Skips to the bracket that closes the current items.
  absl::Status SkipItems();

  // An error that shows where `what` was expected.
  absl::Status Expected(absl::string_view what) const;

 private:
  absl::string_view text_;
  absl::string_view rest_;
};

std::string PythonString(absl::string_view text);
std::string PythonTuple(absl::Span<const std::string> items);

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_INTEROP_SCANNER_H_
