#include "cc/coordinator/iterators/lender.h"

#include <set>

#include "cc/base/status.h"

namespace shardwise::coordinator {

Ledger* Lender::Find(uint64_t id) {
  const auto found = ledgers_.find(id);
  return found == ledgers_.end() ? nullptr : &found->second;
}

void Lender::Remove(uint64_t id) {
  if (ledgers_.erase(id) == 0) return;
  for (const Worker& worker : workers_) {
    if (worker.peer->up()) worker.peer->outbox()->add_releases(id);
  }
}

bool Lender::Lend(Peer& worker, uint64_t iterator, Ledger& ledger) {
  const std::optional<Ledger::Loan> loan = ledger.Lend(worker.index());
  if (!loan) return false;
  wire::Element& element = *worker.outbox()->add_loans();
  element.set_iterator(iterator);
  element.set_slot(loan->slot);
  element.set_index(loan->index);
  element.set_turn(loan->turn);
  element.set_witness_position(loan->replay_check.position);
  element.set_witness_digest(loan->replay_check.digest);
  workers_[worker.index()].recalled = false;
  return true;
}

void Lender::LendAhead(Peer& worker, uint64_t iterator, size_t tasks) {
  Ledger* ledger = Find(iterator);
  if (ledger != nullptr && ledger->LentTo(worker.index()) < static_cast<int64_t>(tasks)) {
    Lend(worker, iterator, *ledger);
  }
}

void Lender::AddBorrower(Peer& worker, const wire::Borrow& borrow) {
  borrowers_.insert_or_assign(borrow.attempt(), Borrower{&worker, borrow});
}

void Lender::ServeBorrowers() {
  // Two attempts that wait while holding elements could be waiting for each other. Only the oldest
  // may, so one always gets on.
  bool a_holder_waits = false;
  std::set<const Ledger*> exhausted;  // Shared ones that an attempt waits for.
  for (auto next = borrowers_.begin(); next != borrowers_.end();) {
    const auto at = next++;
    const auto& [worker, borrow] = at->second;
    Ledger* ledger = Find(borrow.iterator());
    wire::Answer::Verdict verdict = wire::Answer::END;
    if (ledger != nullptr && Lend(*worker, borrow.iterator(), *ledger)) {
      verdict = wire::Answer::LENT;
    } else if (ledger != nullptr && ledger->Outstanding(worker->index()) > borrow.drawn()) {
      if (!ledger->shared()) {
        Recall(worker->index());
        continue;
      }
      if (borrow.drawn_in_all() == 0 || !std::exchange(a_holder_waits, true)) {
        exhausted.insert(ledger);
        continue;
      }
      verdict = wire::Answer::YIELD;
    }
    wire::Answer& answer = *worker->outbox()->add_answers();
    answer.set_attempt(borrow.attempt());
    answer.set_verdict(verdict);
    borrowers_.erase(at);
  }
  if (exhausted.empty()) return;
  for (const auto& [id, ledger] : ledgers_) {
    if (exhausted.count(&ledger) == 0) continue;
    for (const auto& [holder, count] : ledger.loans()) Recall(holder);
  }
}

// Asks the worker for the loans that it has not drawn.
void Lender::Recall(int worker) {
  if (!std::exchange(workers_[worker].recalled, true)) {
    workers_[worker].peer->outbox()->set_recall(true);
  }
}

void Lender::End(const wire::Element& element) {
  if (Ledger* ledger = Find(element.iterator())) ledger->End(element.slot(), element.index());
}

void Lender::Return(const Peer& worker, const wire::Element& element) {
  if (Ledger* ledger = Find(element.iterator())) {
    ledger->Return(worker.index(), element.slot(), element.index());
  }
}

void Lender::ReturnAll(const Peer& worker) {
  for (auto& [id, ledger] : ledgers_) ledger.ReturnAll(worker.index());
  workers_[worker.index()].recalled = false;
}

absl::Status Lender::Commit(const Peer& worker, Draws draws) {
  for (const wire::Element* draw : draws) {
    const Ledger* ledger = Find(draw->iterator());
    if (ledger == nullptr || ledger->IsLent(worker.index(), draw->slot(), draw->index())) continue;
    return FailedPrecondition("the dataset has an element ", draw->index(), " on ", worker.name(),
                              " but ends before it elsewhere; it must be the same on every worker");
  }
  for (const wire::Element* draw : draws) {
    if (Ledger* ledger = Find(draw->iterator())) {
      ledger->Commit(
          worker.index(),
          {draw->slot(), draw->index(), {draw->witness_position(), draw->witness_digest()}});
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwise::coordinator
