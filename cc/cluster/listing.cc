// The file is words between spaces: the owner's pid, the token, and then the addresses.

#include "cc/cluster/listing.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "cc/base/status.h"

namespace shardwise::cluster {
namespace {

namespace fs = std::filesystem;

constexpr char kLabel[] = "local-cluster-of-shardwise";

// A process may end at any moment, and its entries with it.
std::vector<fs::path> EntriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    entries.push_back(at->path());
  }
  return entries;
}

std::string TargetOf(const fs::path& link) {
  std::error_code ignored;
  return fs::read_symlink(link, ignored);
}

}  // namespace

Listing::~Listing() {
  if (descriptor_ >= 0) close(descriptor_);
}

void Listing::Update(const std::vector<rpc::Member>& members) noexcept {
  CatchAll([&] {
    std::string text = absl::StrCat(getpid(), " ", token_);
    for (const rpc::Member& member : members) absl::StrAppend(&text, " ", member.address);
    size_ = std::max(size_, text.size());
    text.resize(size_, ' ');
    rlimit largest{};  // A write past this would kill the process.
    if (getrlimit(RLIMIT_FSIZE, &largest) != 0 || largest.rlim_cur < size_) return absl::OkStatus();
    if (descriptor_ < 0) descriptor_ = memfd_create(kLabel, MFD_CLOEXEC);
    const bool written = pwrite(descriptor_, text.data(), size_, 0) >= 0;
    return written ? absl::OkStatus() : absl::UnavailableError("");
  }).IgnoreError();
}

std::vector<ListedCluster> FindLocalClusters() {
  const std::string network = TargetOf("/proc/self/ns/net");
  const std::string target = absl::StrCat("/memfd:", kLabel, " (deleted)");
  std::vector<ListedCluster> found;
  for (const fs::path& process : EntriesOf("/proc")) {
    int pid = 0;
    struct stat about{};
    if (!absl::SimpleAtoi(process.filename().string(), &pid) ||
        stat(process.c_str(), &about) != 0 || about.st_uid != geteuid() ||
        TargetOf(process / "ns/net") != network) {
      continue;
    }
    for (const fs::path& descriptor : EntriesOf(process / "fd")) {
      if (TargetOf(descriptor) != target) continue;
      std::ifstream file(descriptor);
      ListedCluster cluster;
      file >> cluster.pid >> cluster.token;
      cluster.addresses.assign(std::istream_iterator<std::string>(file), {});
      // A fork of the owner has the file too.
      if (cluster.pid == pid && !cluster.addresses.empty()) found.push_back(std::move(cluster));
    }
  }
  return found;
}

}  // namespace shardwise::cluster
