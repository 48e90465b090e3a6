#include "cc/coordinator/lender.h"

#include <algorithm>
#include <vector>

#include "cc/base/status.h"

namespace shardwise::coordinator {

Ledger* Lender::Find(uint64_t id) {
  const auto found = ledgers_.find(id);
  return found == ledgers_.end() ? nullptr : &found->second;
}

bool Lender::Lend(WorkerPeer& worker, uint64_t iterator, Ledger& ledger) {
  const std::optional<Ledger::Loan> loan = ledger.Lend(worker.index);
  if (!loan) return false;
  wire::Element& element = *worker.link.outbox()->add_loans();
  element.set_iterator(iterator);
  element.set_slot(loan->slot);
  element.set_index(loan->index);
  element.set_witness_position(loan->witness.position);
  element.set_witness_digest(loan->witness.digest);
  worker.recalled = false;
  return true;
}

void Lender::LendAhead(WorkerPeer& worker, uint64_t iterator) {
  Ledger* ledger = Find(iterator);
  if (ledger != nullptr &&
      ledger->LentTo(worker.index) < static_cast<int64_t>(worker.flights.size())) {
    Lend(worker, iterator, *ledger);
  }
}

void Lender::ServeBorrowers() {
  std::vector<std::pair<wire::Borrow, WorkerPeer*>> borrowers;
  for (const auto& worker : workers_) {
    if (worker->borrow) borrowers.emplace_back(*worker->borrow, worker.get());
  }
  std::sort(borrowers.begin(), borrowers.end(),
            [](const auto& a, const auto& b) { return a.first.attempt() < b.first.attempt(); });
  // Two attempts that wait while holding elements could be waiting for each other. Only the oldest
  // may, so one always gets on.
  bool a_holder_waits = false;
  for (const auto& [borrow, worker] : borrowers) {
    Ledger* ledger = Find(borrow.iterator());
    wire::Answer::Verdict verdict = wire::Answer::END;
    if (ledger != nullptr && Lend(*worker, borrow.iterator(), *ledger)) {
      verdict = wire::Answer::LENT;
    } else if (ledger != nullptr && ledger->Outstanding(worker->index) > borrow.drawn()) {
      const bool holds = ledger->shared() && borrow.drawn_in_all() > 0;
      if (!holds || !std::exchange(a_holder_waits, true)) {
        Recall(*ledger, *worker);
        continue;
      }
      verdict = wire::Answer::YIELD;
    }
    wire::Answer& answer = *worker->link.outbox()->add_answers();
    answer.set_attempt(borrow.attempt());
    answer.set_verdict(verdict);
    worker->borrow.reset();
  }
}

void Lender::Recall(const Ledger& ledger, const WorkerPeer& borrower) {
  for (const auto& worker : workers_) {
    if (!ledger.shared() && worker.get() != &borrower) continue;
    if (ledger.LentTo(worker->index) == 0 || std::exchange(worker->recalled, true)) continue;
    worker->link.outbox()->set_recall(true);
  }
}

void Lender::End(const wire::Element& element) {
  if (Ledger* ledger = Find(element.iterator())) ledger->End(element.slot(), element.index());
}

void Lender::Return(const WorkerPeer& worker, const wire::Element& element) {
  if (Ledger* ledger = Find(element.iterator())) {
    ledger->Return(worker.index, element.slot(), element.index());
  }
}

void Lender::ReturnAll(const WorkerPeer& worker) {
  for (auto& [id, ledger] : ledgers_) ledger.ReturnAll(worker.index);
}

absl::Status Lender::Commit(const WorkerPeer& worker, const wire::Done& done) {
  for (const wire::Element& draw : done.draws()) {
    const Ledger* ledger = Find(draw.iterator());
    if (ledger == nullptr || ledger->IsLent(worker.index, draw.slot(), draw.index())) continue;
    return FailedPrecondition("the dataset has an element ", draw.index(), " on ", worker.name,
                              " but ends before it elsewhere; it must be the same on every worker");
  }
  for (const wire::Element& draw : done.draws()) {
    if (Ledger* ledger = Find(draw.iterator())) {
      ledger->Commit(worker.index,
                     {draw.slot(), draw.index(), {draw.witness_position(), draw.witness_digest()}});
    }
  }
  return absl::OkStatus();
}

}  // namespace shardwise::coordinator
