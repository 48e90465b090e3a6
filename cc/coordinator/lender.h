// Lends the elements of per-worker iterators to workers. Guarded by the coordinator's lock.
//
// One element goes ahead with each task that has the iterator, so a function that draws once never
// waits. A further draw asks. Near the end the answer may depend on other attempts: the iterator
// has ended only when every other element is committed, since a failed attempt's come back.

#ifndef SHARDWISE_CC_COORDINATOR_LENDER_H_
#define SHARDWISE_CC_COORDINATOR_LENDER_H_

#include <cstdint>
#include <map>
#include <utility>

#include "absl/status/status.h"
#include "cc/coordinator/ledger.h"
#include "cc/coordinator/peer.h"

namespace shardwise::coordinator {

class Lender {
 public:
  explicit Lender(const Workers& workers) : workers_(workers) {}

  // Adds an iterator, or replaces its ledger.
  void Set(uint64_t id, Ledger ledger) { ledgers_.insert_or_assign(id, std::move(ledger)); }
  void Remove(uint64_t id) { ledgers_.erase(id); }
  Ledger* Find(uint64_t id);

  // Sends an element with a task that has just joined the worker's flights.
  void LendAhead(WorkerPeer& worker, uint64_t iterator);
  // Answers the workers that wait for an element, where that is possible yet.
  void ServeBorrowers();

  void End(const wire::Element& element);
  void Return(const WorkerPeer& worker, const wire::Element& element);
  void ReturnAll(const WorkerPeer& worker);
  // Commits all of an attempt's draws, or none.
  absl::Status Commit(const WorkerPeer& worker, const wire::Done& done);

 private:
  static bool Lend(WorkerPeer& worker, uint64_t iterator, Ledger& ledger);
  void Recall(const Ledger& ledger, const WorkerPeer& borrower);

  const Workers& workers_;
  std::map<uint64_t, Ledger> ledgers_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_LENDER_H_
