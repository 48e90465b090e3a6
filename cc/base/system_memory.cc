#include "cc/base/system_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace shardwise {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// The number that a file starts with. Nothing if it is missing, or says "max".
std::optional<int64_t> ReadNumber(const std::string& path) {
  int64_t number = 0;
  if (std::ifstream(path) >> number) return number;
  return std::nullopt;
}

// The least limit from `group` up to the top. In a container only the top may be visible.
int64_t LeastLimit(const std::string& mount, std::string group, const char* file) {
  int64_t least = kUnlimited;
  while (true) {
    least = std::min(least, ReadNumber(absl::StrCat(mount, group, "/", file)).value_or(kUnlimited));
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos) return least;
    group.resize(slash);
  }
}

}  // namespace

int64_t ResidentMemoryLimit(const std::string& root) {
  int64_t limit = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  const std::string mount = root + "/sys/fs/cgroup";
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is "id:controllers:path". Version 2 of control groups lists no controllers.
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (fields[1].empty()) limit = std::min(limit, LeastLimit(mount, fields[2], "memory.max"));
    for (const absl::string_view controller : absl::StrSplit(fields[1], ',')) {
      if (controller != "memory") continue;
      limit = std::min(limit, LeastLimit(mount + "/memory", fields[2], "memory.limit_in_bytes"));
    }
  }
  return limit;
}

std::optional<int64_t> AddressSpaceLeft() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur >= rlim_t{kUnlimited})
    return std::nullopt;
  const int64_t mapped = ReadNumber("/proc/self/statm").value_or(0) * sysconf(_SC_PAGESIZE);
  return std::max<int64_t>(static_cast<int64_t>(limit.rlim_cur) - mapped, 0);
}

}  // namespace shardwise
