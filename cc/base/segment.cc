#include "cc/base/segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "cc/base/buffer_pool.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"

namespace shardwise {
namespace {

// The state is at the start of the file, and the data is on a page boundary of any size.
constexpr int64_t kDataOffset = kHugePage;
// With these, neither side can make the other's accesses fault.
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

std::string Label(uint64_t nonce) { return absl::StrCat("shardwise-", absl::Hex(nonce)); }

absl::Status Failure(const char* what) {
  return Error(absl::StatusCode::kUnavailable, "cannot ", what,
               " shared memory: ", std::generic_category().message(errno));
}

// From Linux 5.14 and 6.1, whose headers may not be here. Older kernels refuse them.
constexpr int kAdvisePopulate = 23;
constexpr int kAdviseCollapse = 25;

void* MapShared(void* where, int descriptor, int64_t offset, int64_t size, int flags) {
  void* at = mmap(where, size, PROT_READ | PROT_WRITE, MAP_SHARED | flags, descriptor, offset);
  if (at == MAP_FAILED) return nullptr;
  madvise(at, size, MADV_DONTFORK);
  return at;
}

}  // namespace

size_t Segment::MostOpen() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::min<rlim_t>(descriptors.rlim_cur / 16, 256);
}

absl::StatusOr<std::unique_ptr<Segment>> Segment::Create(int64_t bytes, bool needs_huge_pages) {
  std::unique_ptr<Segment> segment(new Segment({NewNonce(), getpid(), -1}, -1));
  const int file =
      memfd_create(Label(segment->name_.nonce).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING);
  segment->descriptor_ = segment->name_.descriptor = file;
  segment->bytes_ = bytes;
  if (file < 0 || fchmod(file, S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(file, kDataOffset + bytes) != 0 || fcntl(file, F_ADD_SEALS, kSeals) != 0 ||
      fallocate(file, 0, 0, sizeof(uint32_t)) != 0) {
    return Failure("make");
  }
  SW_RETURN_IF_ERROR(segment->MapState());
  if (bytes == 0) return segment;
  if (!segment->MapData(0) || (!segment->TakeHugePages() && needs_huge_pages) ||
      fallocate(file, 0, kDataOffset, bytes) != 0) {
    return Failure("make");
  }
  madvise(segment->data_, bytes, kAdvisePopulate);
  return segment;
}

absl::StatusOr<std::unique_ptr<Segment>> Segment::Open(const SegmentName& name) {
  std::unique_ptr<Segment> segment(new Segment(name, -1));
  // On another machine this could be any file, so it is only looked at until its label has matched.
  const int found = open(absl::StrCat("/proc/", name.process, "/fd/", name.descriptor).c_str(),
                         O_PATH | O_CLOEXEC);
  if (found < 0) return Failure("find");
  const absl::Cleanup close_it = [found] { close(found); };
  const std::string path = absl::StrCat("/proc/self/fd/", found);
  std::array<char, 64> target{};
  if (readlink(path.c_str(), target.data(), target.size() - 1) < 0) return Failure("find");
  if (target.data() != absl::StrCat("/memfd:", Label(name.nonce), " (deleted)")) {
    return absl::UnavailableError("the peer's shared memory has gone");
  }
  const int file = segment->descriptor_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  struct stat about{};
  if (file < 0 || fstat(file, &about) != 0) return Failure("open");
  if ((fcntl(file, F_GET_SEALS) & kSeals) != kSeals || about.st_size < kDataOffset) {
    return absl::UnavailableError("the peer's shared memory is damaged");
  }
  segment->bytes_ = about.st_size - kDataOffset;
  SW_RETURN_IF_ERROR(segment->MapState());
  if (segment->bytes_ > 0 && !segment->MapData(MAP_POPULATE)) return Failure("map");
  return segment;
}

Segment::~Segment() {
  if (data_ != nullptr) munmap(data_, bytes_);
  if (state_ != nullptr) munmap(state_, sizeof *state_);
  CloseDescriptor();
}

absl::Status Segment::MapState() {
  state_ =
      static_cast<std::atomic<uint32_t>*>(MapShared(nullptr, descriptor_, 0, sizeof *state_, 0));
  return state_ != nullptr ? absl::OkStatus() : Failure("map");
}

// It takes the place of private memory, which starts on a huge page if it is large.
bool Segment::MapData(int flags) {
  char* const place = MapPages(bytes_);
  if (place == nullptr) return false;
  data_ = static_cast<char*>(MapShared(place, descriptor_, kDataOffset, bytes_, MAP_FIXED | flags));
  if (data_ == nullptr) munmap(place, bytes_);
  return data_ != nullptr;
}

// The kernel makes a huge page only of a range that has a small one.
bool Segment::TakeHugePages() {
  if (bytes_ < kHugePage) return false;
  madvise(data_, bytes_, MADV_HUGEPAGE);
  for (int64_t at = 0; at < bytes_; at += kHugePage) {
    if (fallocate(descriptor_, 0, kDataOffset + at, 1) != 0 ||
        madvise(data_ + at, std::min(kHugePage, bytes_ - at), kAdviseCollapse) != 0) {
      return false;
    }
  }
  return true;
}

void Segment::CloseDescriptor() noexcept {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

void Segment::Change(uint32_t set, uint32_t clear) noexcept {
  uint32_t before = state_->load();
  while (!state_->compare_exchange_weak(before, (before | set) & ~clear)) {
  }
  if (((before | set) & ~clear) != kRetired || before == kRetired) return;
  // The other process may keep it open for a long time yet.
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kDataOffset, bytes_);
}

void Segment::MakePrivate() noexcept {
  if (is_private_ || data_ == nullptr || descriptor_ < 0) return;
  is_private_ = mmap(data_, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
                     descriptor_, kDataOffset) != MAP_FAILED;
  if (is_private_) Change(kRetired, 0);
}

void Segment::ForgetInChild() noexcept {
  CloseDescriptor();
  state_ = nullptr;
  if (!is_private_) data_ = nullptr;
}

}  // namespace shardwise
