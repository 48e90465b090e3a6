// Small buffers come from the allocator. Large ones are mappings, rounded up to one of eight sizes
// per power of two. A freed mapping joins a list, newest last; a request takes the newest of its
// size, which is the likeliest to be in the cache, and the oldest go when the list is too large.
//
// A loop over arrays that are past the default limit would pay for fresh pages at every turn. So
// once a size that was just dropped is asked for again, what is over the limit lingers for a second
// instead, marked so that the kernel can take it back whenever it needs memory.

#include "cc/base/buffer_pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "cc/base/status.h"

namespace shardwise {
namespace {

#if __has_feature(address_sanitizer)
constexpr int64_t kSmallestPooled = int64_t{8} << 20;  // The sanitizer sees only into the rest.
#else
constexpr int64_t kSmallestPooled = int64_t{128} << 10;
#endif
constexpr int64_t kLargestRequest = int64_t{1} << 56;

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
constexpr std::chrono::seconds kLinger(1);
constexpr int64_t kSmallestLingering = int64_t{16} << 20;

struct Mapping {
  char* data = nullptr;
  int64_t size = 0;
};

int64_t RoundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

int64_t SizeClass(int64_t bytes) {
  const int64_t eighth = (int64_t{1} << (63 - __builtin_clzll(bytes))) / 8;
  return RoundUp(bytes, bytes < kHugePage ? eighth : std::clamp(eighth, kHugePage, 16 * kHugePage));
}

// Mappings, newest last. Its size is fixed, so that freeing never allocates.
template <size_t kCapacity>
class List {
 public:
  bool empty() const { return count_ == 0; }
  bool full() const { return count_ == kCapacity; }
  int64_t bytes() const { return bytes_; }

  void Add(Mapping mapping) {
    items_[count_++] = mapping;
    bytes_ += mapping.size;
  }

  char* TakeNewest(int64_t size) {
    for (size_t i = count_; i-- > 0;) {
      if (items_[i].size == size) return Remove(i).data;
    }
    return nullptr;
  }

  Mapping Remove(size_t index) {
    const Mapping mapping = items_[index];
    std::copy(items_.begin() + index + 1, items_.begin() + count_, items_.begin() + index);
    --count_;
    bytes_ -= mapping.size;
    return mapping;
  }

 private:
  std::array<Mapping, kCapacity> items_{};
  size_t count_ = 0;
  int64_t bytes_ = 0;
};

class Pool {
 public:
  char* Take(int64_t size) {
    std::unique_lock lock(mutex_);
    if (char* data = free_.TakeNewest(size)) return data;
    if (size < kSmallestLingering) return nullptr;
    char* const data = lingering_.TakeNewest(size);
    const Time now = Clock::now();
    if (data != nullptr || (size == last_dropped_.first && now < last_dropped_.second + kLinger)) {
      lingers_until_ = now + kLinger;
    }
    if (data == nullptr) DropLingering(lock);  // Before the process grows.
    return data;
  }

  void Keep(Mapping mapping) {
    std::unique_lock lock(mutex_);
    if (mapping.size > room()) return Evict(mapping, lock);
    while (free_.full()) Drop(free_.Remove(0), lock);
    free_.Add(mapping);
    while (free_.bytes() > room()) Evict(free_.Remove(0), lock);
  }

  void SetLimit(int64_t bytes) {
    std::unique_lock lock(mutex_);
    limit_ = std::max<int64_t>(bytes, 0);
    limit_is_strict_ = true;
    while (free_.bytes() > room()) Drop(free_.Remove(0), lock);
    DropLingering(lock);
  }

  void SetAside(int64_t bytes) {
    std::unique_lock lock(mutex_);
    set_aside_ = bytes;
    while (free_.bytes() > room()) Drop(free_.Remove(0), lock);
  }

  void Trim() {
    std::unique_lock lock(mutex_);
    while (!free_.empty()) Drop(free_.Remove(0), lock);
    DropLingering(lock);
  }

  int64_t retained() {
    const std::lock_guard lock(mutex_);
    return free_.bytes();
  }

  int64_t limit() {
    const std::lock_guard lock(mutex_);
    return limit_;
  }

  void BeforeFork() { mutex_.lock(); }
  void AfterFork(bool in_child) {
    std::unique_lock lock(mutex_, std::adopt_lock);
    if (!in_child) return;
    has_timer_ = false;
    DropLingering(lock);
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  int64_t room() const { return std::max<int64_t>(limit_ - set_aside_, 0); }

  static void Drop(Mapping mapping, Lock& lock) {
    lock.unlock();
    munmap(mapping.data, mapping.size);
    lock.lock();
  }

  void DropLingering(Lock& lock) {
    while (!lingering_.empty()) Drop(lingering_.Remove(0), lock);
  }

  void Evict(Mapping mapping, Lock& lock) {
    if (mapping.size < kSmallestLingering || limit_is_strict_) return Drop(mapping, lock);
    const Time now = Clock::now();
    if (now < lingers_until_) {
      lock.unlock();
      const bool marked = madvise(mapping.data, mapping.size, MADV_FREE) == 0;
      lock.lock();
      if (marked && !lingering_.full() && StartTimer()) return lingering_.Add(mapping);
    }
    Drop(mapping, lock);
    last_dropped_ = {mapping.size, Clock::now()};
  }

  bool StartTimer() noexcept {
    try {
      if (!has_timer_) std::thread([this] { DropWhenDue(); }).detach();
      return has_timer_ = true;
    } catch (const std::exception&) {
      return false;
    }
  }

  void DropWhenDue() {
    Lock lock(mutex_);
    while (Clock::now() < lingers_until_) {
      const Time until = lingers_until_;
      lock.unlock();
      std::this_thread::sleep_until(until);
      lock.lock();
    }
    DropLingering(lock);
    has_timer_ = false;
  }

  std::mutex mutex_;
  List<1024> free_;
  int64_t limit_ = kDefaultPoolLimit;
  int64_t set_aside_ = 0;
  bool limit_is_strict_ = false;  // The program has set it.
  List<64> lingering_;
  std::pair<int64_t, Time> last_dropped_{};  // Its size, and when.
  Time lingers_until_{};
  bool has_timer_ = false;
};

// It needs no destructor, so buffers may still be freed while the process exits.
Pool pool;

// A child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] { pool.BeforeFork(); }, [] { pool.AfterFork(false); }, [] { pool.AfterFork(true); });

absl::Status OutOfMemory(int64_t bytes) {
  return Error(absl::StatusCode::kResourceExhausted, "out of memory: cannot allocate ", bytes,
               " bytes");
}

}  // namespace

char* MapPages(int64_t size) {
  const int64_t slack = size < kHugePage ? 0 : kHugePage;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  auto* start = static_cast<char*>(mapped);
  if (slack == 0) return start;
  const auto address = reinterpret_cast<int64_t>(start);
  const int64_t before = RoundUp(address, kHugePage) - address;
  if (before > 0) munmap(start, before);
  munmap(start + before + size, slack - before);
  madvise(start + before, size, MADV_HUGEPAGE);  // Only a hint.
  return start + before;
}

absl::StatusOr<std::shared_ptr<char>> AllocateBuffer(int64_t bytes) {
  if (bytes < 0 || bytes > kLargestRequest) return OutOfMemory(bytes);
  if (bytes < kSmallestPooled) {
    // Aligning by hand is several times quicker than glibc's aligned allocation.
    const std::shared_ptr<char> block(static_cast<char*>(::operator new(bytes + kBufferAlignment)),
                                      [](char* data) { ::operator delete(data); });
    const auto address = reinterpret_cast<int64_t>(block.get());
    return std::shared_ptr<char>(block,
                                 block.get() + (RoundUp(address, kBufferAlignment) - address));
  }
  const int64_t size = SizeClass(bytes);
  char* data = pool.Take(size);
  if (data == nullptr) data = MapPages(size);
  if (data == nullptr) {
    pool.Trim();
    data = MapPages(size);
  }
  if (data == nullptr) return OutOfMemory(bytes);
  return std::shared_ptr<char>(data, [size](char* freed) { pool.Keep({freed, size}); });
}

int64_t PoolRetainedBytes() { return pool.retained(); }
int64_t PoolLimit() { return pool.limit(); }
void SetPoolLimit(int64_t bytes) { pool.SetLimit(bytes); }
void SetAsideFromPool(int64_t bytes) { pool.SetAside(bytes); }
void TrimPool() { pool.Trim(); }

}  // namespace shardwise
