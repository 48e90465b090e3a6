#include "tools/cli/frame/size.h"

#include <cctype>
#include <cstdlib>

#include "tools/cli/frame/command.h"

namespace shardwise::cli {

int64_t ParseSize(const std::string& flag, const std::string& text) {
  constexpr double kLargest = 1e18;
  char* end = nullptr;
  double size = std::strtod(text.c_str(), &end);
  std::string unit;
  for (; *end != '\0'; ++end) {
    if (*end != ' ') unit += static_cast<char>(std::toupper(static_cast<unsigned char>(*end)));
  }
  const size_t power = unit.empty() ? std::string::npos : std::string("KMGT").find(unit[0]);
  if (power != std::string::npos) {
    unit.erase(0, 1);
    for (size_t i = 0; i <= power; ++i) size *= unit == "B" ? 1000 : 1024;
    if (unit == "IB") unit.clear();
  }
  if (size >= 1 && size <= kLargest && (unit.empty() || unit == "B")) {
    return static_cast<int64_t>(size);
  }
  throw UsageError(flag + " takes a size such as 64M or 5G, not '" + text + "'");
}

}  // namespace shardwise::cli
