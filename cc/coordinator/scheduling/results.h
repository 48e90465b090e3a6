// Brings functions' results to the coordinator, within a budget for those not yet fetched.
//
// A small result comes with its report. A large one waits on its worker, and is asked for before
// its attempt commits, so that a worker's death loses nothing that has counted. Only past the
// budget does a result stay on its worker until the program fetches it.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_RESULTS_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_RESULTS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "cc/base/byte_budget.h"
#include "cc/coordinator/common/ids.h"
#include "cc/coordinator/membership/peer.h"
#include "cc/coordinator/scheduling/closure.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Results {
 public:
  Results(int64_t max_unfetched_bytes, Ids& ids) : budget_(max_unfetched_bytes), ids_(ids) {}

  void OnJoined() { workers_.emplace_back(); }
  int64_t unfetched_bytes() const { return budget_.used(); }
  bool full() const { return budget_.used() >= budget_.limit(); }

  // Before the commit.

  // Asks for the result that the report says was kept, if there is room for it.
  void Prefetch(Peer& worker, const wire::Done& done);
  // Whether that result has yet to come.
  bool is_awaited(const Peer& worker, uint64_t attempt) const;
  // The attempt has committed. `sent` is what came with its report.
  void Accept(const ClosurePtr& closure, const wire::Done& done, remote::Packed sent);
  // It has not, so its result is of no use.
  void Discard(Peer& worker, const wire::Done& done);

  // After it.

  // Asks for a result that stayed on its worker.
  static void Fetch(Closure& closure);
  // The same for all that the worker has, even past the budget. Returns whether any has yet to
  // come.
  bool FetchAll(const Peer& worker);
  // Frees the result on its worker, if `id` is the attempt of one.
  void Release(uint64_t id);

  void OnReplies(const Peer& worker, remote::FromServer& message);
  void OnDown(const Peer& worker) { workers_[worker.index()].arriving.clear(); }
  // `kept` is what the worker still has. Takes the results out of it.
  void OnUp(const Peer& worker, std::unordered_set<uint64_t>& kept);

 private:
  struct Arriving {
    ByteBudget::Reservation room;
    std::optional<absl::StatusOr<remote::Packed>> result;
  };

  // Both are by attempt.
  struct Worker {
    std::map<uint64_t, Arriving> arriving;
    std::map<uint64_t, std::weak_ptr<Closure>> kept;
    uint64_t all_fetched_to = 0;  // Those up to this attempt have been asked for.
  };

  void Store(Closure& closure, absl::StatusOr<remote::Packed> result);

  ByteBudget budget_;
  Ids& ids_;
  std::deque<Worker> workers_;                   // By index.
  std::unordered_map<uint64_t, Peer*> keepers_;  // By attempt.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_RESULTS_H_
