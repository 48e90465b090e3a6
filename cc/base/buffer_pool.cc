// Small buffers come from the allocator. Large ones are mappings, rounded up to one of eight sizes
// per power of two. A freed mapping joins a list, newest last; a request takes the newest of its
// size, which is the likeliest to be in the cache, and the oldest go when the list is too large.

#include "cc/base/buffer_pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <new>

#include "cc/base/status.h"

namespace shardwise {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kSmallestPooled = int64_t{8} << 20;  // The sanitizer sees only into the rest.
#else
constexpr int64_t kSmallestPooled = int64_t{128} << 10;
#endif
constexpr int64_t kLargestRequest = int64_t{1} << 56;

struct Mapping {
  char* data = nullptr;
  int64_t size = 0;
};

int64_t RoundUp(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

int64_t SizeClass(int64_t bytes) {
  const int64_t eighth = (int64_t{1} << (63 - __builtin_clzll(bytes))) / 8;
  return RoundUp(bytes, bytes < kHugePage ? eighth : std::clamp(eighth, kHugePage, 16 * kHugePage));
}

class Pool {
 public:
  char* Take(int64_t size) {
    const std::lock_guard lock(mutex_);
    for (size_t i = count_; i-- > 0;) {
      if (free_[i].size == size) return Remove(i).data;
    }
    return nullptr;
  }

  void Keep(Mapping mapping) {
    std::unique_lock lock(mutex_);
    if (mapping.size > room()) {
      lock.unlock();
      munmap(mapping.data, mapping.size);
      return;
    }
    while (count_ == free_.size()) DropOldest(lock);
    free_[count_++] = mapping;
    retained_ += mapping.size;
    while (retained_ > room()) DropOldest(lock);
  }

  void SetLimit(int64_t bytes) {
    std::unique_lock lock(mutex_);
    limit_ = std::max<int64_t>(bytes, 0);
    while (retained_ > room()) DropOldest(lock);
  }

  void SetAside(int64_t bytes) {
    std::unique_lock lock(mutex_);
    set_aside_ = bytes;
    while (retained_ > room()) DropOldest(lock);
  }

  void Trim() {
    std::unique_lock lock(mutex_);
    while (count_ > 0) DropOldest(lock);
  }

  int64_t retained() {
    const std::lock_guard lock(mutex_);
    return retained_;
  }

  int64_t limit() {
    const std::lock_guard lock(mutex_);
    return limit_;
  }

  std::mutex& mutex() { return mutex_; }

 private:
  int64_t room() const { return std::max<int64_t>(limit_ - set_aside_, 0); }

  Mapping Remove(size_t index) {
    const Mapping mapping = free_[index];
    std::copy(free_.begin() + index + 1, free_.begin() + count_, free_.begin() + index);
    --count_;
    retained_ -= mapping.size;
    return mapping;
  }

  void DropOldest(std::unique_lock<std::mutex>& lock) {
    const Mapping oldest = Remove(0);
    lock.unlock();
    munmap(oldest.data, oldest.size);
    lock.lock();
  }

  std::mutex mutex_;
  std::array<Mapping, 1024> free_{};  // Fixed, so that freeing never allocates.
  size_t count_ = 0;
  int64_t retained_ = 0;
  int64_t limit_ = kDefaultPoolLimit;
  int64_t set_aside_ = 0;
};

// It needs no destructor, so buffers may still be freed while the process exits.
Pool pool;

// A child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int fork_handlers = pthread_atfork(
    [] { pool.mutex().lock(); }, [] { pool.mutex().unlock(); }, [] { pool.mutex().unlock(); });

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
