// A limit on the bytes that something may hold.
//
//   ByteBudget budget(int64_t{1} << 30);
//   std::optional<ByteBudget::Reservation> room = budget.Reserve(bytes);
//   if (!room) return absl::ResourceExhaustedError("...");

#ifndef SHARDWISE_CC_BASE_BYTE_BUDGET_H_
#define SHARDWISE_CC_BASE_BYTE_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

namespace shardwise {

// Thread-safe. It only counts: reserving neither allocates nor waits.
class ByteBudget {
  using Counter = std::shared_ptr<std::atomic<int64_t>>;

 public:
  // Gives its bytes back when it is destroyed, which may be after the budget.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Reservation&& other) noexcept
        : used_(std::move(other.used_)), bytes_(std::exchange(other.bytes_, 0)) {}
    Reservation& operator=(Reservation other) noexcept {
      std::swap(used_, other.used_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Reservation() {
      if (bytes_ != 0) *used_ -= bytes_;
    }

    int64_t bytes() const { return bytes_; }

   private:
    friend class ByteBudget;
    Reservation(Counter used, int64_t bytes) : used_(std::move(used)), bytes_(bytes) {}

    Counter used_;
    int64_t bytes_ = 0;
  };

  explicit ByteBudget(int64_t limit) : limit_(limit) {}

  int64_t limit() const { return limit_; }
  int64_t used() const { return *used_; }

  // Nothing, unless `bytes` fit with `keep_free` to spare.
  std::optional<Reservation> Reserve(int64_t bytes, int64_t keep_free = 0) {
    int64_t used = *used_;
    do {
      if (bytes > limit_ - keep_free - used) return std::nullopt;
    } while (!used_->compare_exchange_weak(used, used + bytes));
    return Reservation(used_, bytes);
  }

  // Counts bytes that are held already, even past the limit.
  Reservation Charge(int64_t bytes) {
    *used_ += bytes;
    return {used_, bytes};
  }

 private:
  const int64_t limit_;
  const Counter used_ = std::make_shared<std::atomic<int64_t>>(0);
};

// Grants memory, or says why not. Null grants any amount.
using MemorySource = std::function<absl::StatusOr<ByteBudget::Reservation>(int64_t bytes)>;

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_BYTE_BUDGET_H_
