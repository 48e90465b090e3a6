#include "cc/base/byte_size.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<int64_t> ParseByteSize(absl::string_view text) {
  constexpr double kLargest = 1e18;
  const size_t digits = text.find_last_of("0123456789.") + 1;
  std::string unit = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text.substr(digits)));
  double size = 0;
  const bool is_number = absl::SimpleAtod(text.substr(0, digits), &size);
  const size_t power = unit.empty() ? std::string::npos : std::string("KMGT").find(unit[0]);
  if (power != std::string::npos) {
    unit.erase(0, 1);
    for (size_t i = 0; i <= power; ++i) size *= unit == "B" ? 1000 : 1024;
    if (unit == "IB") unit.clear();
  }
  if (is_number && size >= 1 && size <= kLargest && (unit.empty() || unit == "B")) {
    return static_cast<int64_t>(size);
  }
  return InvalidArgument("expected a size such as 64M or 5G, not '", text, "'");
}

}  // namespace shardwise
