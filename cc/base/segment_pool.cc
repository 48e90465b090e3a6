// Fresh shared pages cost several times as much as a copy, so segments are kept, within a part of
// the buffer pool's limit. One that does not fit is retired: it serves its holders to the end, and
// the last of them frees it.

#include "cc/base/segment_pool.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <list>
#include <mutex>

#include "cc/base/buffer_pool.h"
#include "cc/base/fork.h"
#include "cc/base/status.h"

namespace shardwise {
namespace {

// Arrays of about one size then fit each other's segments.
int64_t SizeClass(int64_t bytes) {
  const int64_t step = bytes > kHugePage / 2 ? kHugePage : kSmallestHandedOver;
  return (bytes + step - 1) / step * step;
}

class Pool {
 public:
  struct Entry {
    std::unique_ptr<Segment> segment;
    const Borrower* borrower = nullptr;  // Since it was last allocated.
    bool was_lent = false;
    bool retired = false;
  };
  using Entries = std::list<Entry>;  // Those that are to be closed leave the lock in one of these.

  Entry* Take(int64_t size) {
    Entries closed;
    std::unique_lock lock(mutex_);
    for (auto at = entries_.begin(); at != entries_.end(); ++at) {
      const Segment& segment = *at->segment;
      if (segment.bytes() < size || segment.bytes() > size + size / 2 || segment.state() != 0)
        continue;
      at->segment->Change(Segment::kOwnerHolds, 0);
      at->borrower = nullptr;
      at->was_lent = false;
      entries_.splice(entries_.begin(), entries_, at);
      return &*at;
    }
    const int64_t limit = PoolLimit() / 4 * 3;
    const bool keeps = size <= limit;
    Shrink(keeps ? limit - size : limit, Segment::MostOpen() / 4 * 3, closed);
    if (entries_.size() >= Segment::MostOpen()) return nullptr;
    lock.unlock();
    closed.clear();

    absl::StatusOr<std::unique_ptr<Segment>> made = Segment::Create(size, !keeps);
    if (!made.ok()) return nullptr;
    (*made)->Change(Segment::kOwnerHolds, 0);
    Entries fresh(1);
    fresh.front().segment = *std::move(made);
    lock.lock();
    entries_.splice(entries_.begin(), fresh);
    Count(size);
    if (!keeps) Retire(entries_.front());
    return &entries_.front();
  }

  void Release(Entry& entry) {
    Entries closed;
    const std::lock_guard lock(mutex_);
    entry.segment->Change(0, Segment::kOwnerHolds);
    Sweep(closed);
  }

  std::optional<LentSegment> Lend(const char* data, const Borrower* borrower) {
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      Segment& segment = *entry.segment;
      const LentSegment lent{segment.name(), segment.data(), segment.bytes()};
      if (!lent.PlaceOf(data)) continue;
      if (std::exchange(entry.was_lent, true)) break;
      entry.borrower = borrower;
      segment.Change(Segment::kPeerHolds | Segment::kUnopened, 0);
      return lent;
    }
    return std::nullopt;
  }

  // It may have died, or may live on with what it holds.
  void Forget(const Borrower* borrower) {
    Entries closed;
    const std::lock_guard lock(mutex_);
    for (Entry& entry : entries_) {
      if (entry.borrower != borrower) continue;
      entry.borrower = nullptr;
      Retire(entry);
      entry.segment->Change(0, Segment::kUnopened);
    }
    Sweep(closed);
  }

  void Trim() {
    Entries closed;
    const std::lock_guard lock(mutex_);
    Shrink(0, 0, closed);
  }

  void Sweep() {
    if (num_retired_.load(std::memory_order_relaxed) == 0) return;
    Entries closed;
    const std::lock_guard lock(mutex_);
    Sweep(closed);
  }

  std::mutex& mutex() { return mutex_; }

  void ForgetInChild() {
    for (Entry& entry : entries_) entry.segment->ForgetInChild();
    inherited_.splice(inherited_.end(), entries_);
    num_retired_ = 0;
  }

  std::atomic<int> borrowers = 0;

 private:
  void Count(int64_t bytes) { SetAsideFromPool(kept_bytes_ += bytes); }

  void Retire(Entry& entry) {
    if (std::exchange(entry.retired, true)) return;
    ++num_retired_;
    entry.segment->Change(Segment::kRetired, 0);
    Count(-entry.segment->bytes());
  }

  // Retires those that were used longest ago.
  void Shrink(int64_t bytes, size_t count, Entries& closed) {
    for (auto at = entries_.rbegin(); at != entries_.rend(); ++at) {
      if (kept_bytes_ > bytes || entries_.size() - num_retired_ > count) Retire(*at);
    }
    Sweep(closed);
  }

  void Sweep(Entries& closed) {
    for (auto at = entries_.begin(); at != entries_.end() && num_retired_ > 0;) {
      const auto one = at++;
      const uint32_t needs = Segment::kOwnerHolds | Segment::kUnopened;
      if (!one->retired || (one->segment->state() & needs) != 0) continue;
      closed.splice(closed.end(), entries_, one);
      --num_retired_;
    }
  }

  std::mutex mutex_;
  Entries entries_;    // The one that was last allocated is first.
  Entries inherited_;  // From the parent of a fork. They are never touched.
  int64_t kept_bytes_ = 0;
  std::atomic<size_t> num_retired_ = 0;
};

// Never freed, since tensors may outlive main.
Pool& pool = *new Pool;

// Being registered later, these run before the buffer pool's, whose lock is taken under this one.
void WatchForks() {
  static const int handlers = [] {
    return pthread_atfork([] { pool.mutex().lock(); }, [] { pool.mutex().unlock(); },
                          [] {
                            pool.ForgetInChild();
                            pool.borrowers = 0;
                            pool.mutex().unlock();
                          });
  }();
  (void)handlers;
}

bool IsUnlimited(int resource) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

std::atomic<bool>& Wanted() {
  static std::atomic<bool> wanted = [] {
    const char* setting = std::getenv("SHARDWISE_SHARED_MEMORY");
    return setting == nullptr || std::strcmp(setting, "0") != 0;
  }();
  return wanted;
}

}  // namespace

bool SharedMemoryEnabled() {
  return Wanted() && IsUnlimited(RLIMIT_AS) && IsUnlimited(RLIMIT_FSIZE);
}

void SetSharedMemoryEnabled(bool enabled) { Wanted() = enabled; }

std::shared_ptr<char> AllocateSegment(int64_t bytes) {
  WatchForks();
  Pool::Entry* entry = pool.Take(SizeClass(bytes));
  if (entry == nullptr) return nullptr;
  return {entry->segment->data(), [entry, watch = ForkWatch()](char* /*data*/) {
            if (!watch.forked()) pool.Release(*entry);
          }};
}

absl::StatusOr<Tensor> AllocateToSend(DType dtype, ShapeView shape) {
  SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, DTypeSize(dtype)));
  const bool shares = bytes >= kSmallestHandedOver && pool.borrowers > 0;
  const std::shared_ptr<char> memory = shares ? AllocateSegment(bytes) : nullptr;
  if (memory == nullptr) return Tensor::Allocate(dtype, shape);
  return Tensor::Wrap(dtype, shape, {}, memory.get(), memory);
}

int64_t Parcel::Padded(int64_t bytes) {
  return (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
}

void Parcel::Expect(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes < kSmallestHandedOver) expected_ += Padded(bytes);
}

absl::StatusOr<Tensor> Parcel::Allocate(DType dtype, ShapeView shape) {
  SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, DTypeSize(dtype)));
  if (bytes >= kSmallestHandedOver || pool.borrowers == 0) return AllocateToSend(dtype, shape);
  const std::lock_guard lock(mutex_);
  if (bytes > size_ - used_ && expected_ + size_ - used_ >= kSmallestHandedOver) {
    expected_ += size_ - used_;
    size_ = std::min(expected_, kLargest);
    expected_ -= size_;
    used_ = 0;
    segment_ = AllocateSegment(size_);
  }
  if (segment_ == nullptr || bytes > size_ - used_) return Tensor::Allocate(dtype, shape);
  const char* data = segment_.get() + std::exchange(used_, used_ + Padded(bytes));
  return Tensor::Wrap(dtype, shape, {}, data, segment_);
}

std::optional<SegmentPlace> LentSegment::PlaceOf(const char* address) const {
  const auto offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(data);
  if (offset >= static_cast<uintptr_t>(bytes)) return std::nullopt;
  return SegmentPlace{name, static_cast<int64_t>(offset)};
}

void TrimSegments() { pool.Trim(); }

Borrower::Borrower() { ++pool.borrowers; }

Borrower::~Borrower() {
  pool.Forget(this);
  if (--pool.borrowers == 0) pool.Trim();
}

std::optional<LentSegment> Borrower::Lend(const char* data) { return pool.Lend(data, this); }

void Borrower::Sweep() { pool.Sweep(); }

}  // namespace shardwise
