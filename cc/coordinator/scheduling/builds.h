// Has every worker build each per-worker value: when the value is made, when a worker joins, and
// again when one restarts.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_BUILDS_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_BUILDS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "cc/coordinator/common/ids.h"
#include "cc/coordinator/common/trash.h"
#include "cc/coordinator/scheduling/closure.h"
#include "cc/coordinator/scheduling/dispatcher.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Builds {
 public:
  Builds(Dispatcher& dispatcher, Ids& ids, Trash& trash, int max_tries)
      : dispatcher_(dispatcher), ids_(ids), trash_(trash), max_tries_(max_tries) {}

  // The value's id is `call->keep_as`.
  void Add(const std::shared_ptr<const Call>& call);
  // Has workers free the value, if `id` is one's.
  void Release(uint64_t id);
  // Forgets all the values, and tells nobody.
  void Clear();

  // Queues any call for one worker. Calls for a worker run in order, ahead of the common queue.
  ClosurePtr Pin(Peer& worker, std::shared_ptr<const Call> call);

  // The closure that builds the value on the worker.
  const ClosurePtr& closure(const Peer& worker, uint64_t id) const;
  // The workers that once had the value, and have since restarted or left the cluster.
  std::vector<std::string> LostOn(uint64_t id) const;

  void OnJoined(Peer& worker);
  void OnDown(const Peer& worker);
  // `kept` is what the worker still has. Takes the per-worker values out of it.
  void OnUp(const Peer& worker, std::unordered_set<uint64_t>& kept);

 private:
  struct Build {
    ClosurePtr closure;
    bool started_over = false;
  };

  struct Worker {
    Peer* peer;
    std::map<uint64_t, Build> builds;  // By value.
  };

  Dispatcher& dispatcher_;
  Ids& ids_;
  Trash& trash_;
  const int max_tries_;
  std::map<uint64_t, std::shared_ptr<const Call>> calls_;  // By value.
  std::deque<Worker> workers_;                             // By index.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_BUILDS_H_
