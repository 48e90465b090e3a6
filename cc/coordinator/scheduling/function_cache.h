// The packed form of each function with a payload, for as long as the program holds the function.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_FUNCTION_CACHE_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_FUNCTION_CACHE_H_

#include <iterator>
#include <map>
#include <memory>
#include <utility>

#include "cc/context/function.h"
#include "cc/coordinator/common/trash.h"
#include "cc/coordinator/scheduling/closure.h"

namespace shardwise::coordinator {

// Not thread-safe.
class FunctionCache {
 public:
  explicit FunctionCache(Trash& trash) : trash_(trash) {}

  // Null if it is not known.
  std::shared_ptr<const SentFunction> Find(const Function& function) const {
    const auto found = known_.find(&function);
    return found == known_.end() || found->second.function.expired() ? nullptr : found->second.sent;
  }

  void Add(const std::shared_ptr<const Function>& function,
           std::shared_ptr<const SentFunction> sent) {
    // Sweeping as it grows keeps a stream of short-lived functions from piling up between ticks.
    bytes_since_sweep_ += sent->payload.packed.size();
    if (bytes_since_sweep_ > kSweepBytes) Sweep();
    Known& known = known_[function.get()];
    trash_.push_back(std::exchange(known.sent, std::move(sent)));
    known.function = function;
  }

  // Drops those that the program no longer holds or, with `all`, every one.
  void Sweep(bool all = false) {
    bytes_since_sweep_ = 0;
    for (auto at = known_.begin(); at != known_.end();) {
      const bool drop = all || at->second.function.expired();
      if (drop) trash_.push_back(std::move(at->second.sent));
      at = drop ? known_.erase(at) : std::next(at);
    }
  }

 private:
  static constexpr int64_t kSweepBytes = int64_t{16} << 20;

  struct Known {
    std::weak_ptr<const Function> function;
    std::shared_ptr<const SentFunction> sent;
  };

  Trash& trash_;
  std::map<const Function*, Known> known_;
  int64_t bytes_since_sweep_ = 0;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_FUNCTION_CACHE_H_
