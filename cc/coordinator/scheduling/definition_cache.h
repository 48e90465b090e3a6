// The definition of each function with a payload, variable and table that was sent to workers, for
// as long as the program holds it.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_DEFINITION_CACHE_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_DEFINITION_CACHE_H_

#include <iterator>
#include <map>
#include <memory>
#include <utility>

#include "cc/base/value.h"
#include "cc/coordinator/common/trash.h"
#include "cc/coordinator/scheduling/closure.h"

namespace shardwise::coordinator {

// Not thread-safe.
class DefinitionCache {
 public:
  explicit DefinitionCache(Trash& trash) : trash_(trash) {}

  // Null if it is not known.
  std::shared_ptr<const Definition> Find(const Object& object) const {
    const auto found = known_.find(&object);
    return found == known_.end() || found->second.object.expired() ? nullptr : found->second.sent;
  }

  void Add(const std::shared_ptr<const Object>& object, std::shared_ptr<const Definition> sent) {
    // Sweeping as it grows keeps a stream of short-lived functions from piling up between ticks.
    bytes_since_sweep_ += sent->payload.packed.size();
    if (bytes_since_sweep_ > kSweepBytes) Sweep();
    Known& known = known_[object.get()];
    trash_.push_back(std::exchange(known.sent, std::move(sent)));
    known.object = object;
  }

  // Drops those that the program no longer holds or, with `all`, every one.
  void Sweep(bool all = false) {
    bytes_since_sweep_ = 0;
    for (auto at = known_.begin(); at != known_.end();) {
      const bool drop = all || at->second.object.expired();
      if (drop) trash_.push_back(std::move(at->second.sent));
      at = drop ? known_.erase(at) : std::next(at);
    }
  }

 private:
  static constexpr int64_t kSweepBytes = int64_t{16} << 20;

  struct Known {
    std::weak_ptr<const Object> object;
    std::shared_ptr<const Definition> sent;
  };

  Trash& trash_;
  std::map<const Object*, Known> known_;
  int64_t bytes_since_sweep_ = 0;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_DEFINITION_CACHE_H_
