// Lends the elements of per-worker iterators to workers.
//
// One element goes ahead with each task that has the iterator, so a function that draws once never
// waits. A further draw asks. Near the end the answer may depend on other attempts: the iterator
// has ended only when every other element is committed, since a failed attempt's come back.

#ifndef SHARDWISE_CC_COORDINATOR_ITERATORS_LENDER_H_
#define SHARDWISE_CC_COORDINATOR_ITERATORS_LENDER_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cc/coordinator/iterators/ledger.h"
#include "cc/coordinator/membership/peer.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Lender {
 public:
  using Draws = absl::Span<const wire::Element* const>;

  void OnJoined(Peer& worker) { workers_.push_back({&worker}); }

  // Adds an iterator, or replaces its ledger.
  void Set(uint64_t id, Ledger ledger) { ledgers_.insert_or_assign(id, std::move(ledger)); }
  // Does nothing if `id` is no iterator's. Workers free their readers of it.
  void Remove(uint64_t id);
  const Ledger& ledger(uint64_t id) const { return ledgers_.at(id); }

  // Sends an element with a task, unless the worker has one for each of its `tasks` already.
  void LendAhead(Peer& worker, uint64_t iterator, size_t tasks);

  // An attempt waits for an element, until ServeBorrowers answers it or it ends.
  void AddBorrower(Peer& worker, const wire::Borrow& borrow);
  void RemoveBorrower(uint64_t attempt) { borrowers_.erase(attempt); }
  void ServeBorrowers();

  // The element's slot has ended before it.
  void End(const wire::Element& element);
  void Return(const Peer& worker, const wire::Element& element);
  void ReturnAll(const Peer& worker);
  // Commits all of an attempt's draws, or none.
  absl::Status Commit(const Peer& worker, Draws draws);

 private:
  struct Worker {
    Peer* peer;
    bool recalled = false;  // It was asked for its loans, and has been lent nothing since.
  };

  struct Borrower {
    Peer* worker;
    wire::Borrow borrow;
  };

  Ledger* Find(uint64_t id);
  bool Lend(Peer& worker, uint64_t iterator, Ledger& ledger);
  void Recall(int worker);

  std::vector<Worker> workers_;  // By index.
  std::map<uint64_t, Ledger> ledgers_;
  std::map<uint64_t, Borrower> borrowers_;  // By attempt, so the oldest is first.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_ITERATORS_LENDER_H_
