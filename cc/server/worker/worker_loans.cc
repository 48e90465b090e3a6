// The elements that a worker has on loan. They are lent to the worker, not to a task, so that its
// functions draw them in order whatever number each takes.

#include <optional>
#include <utility>

#include "cc/base/status.h"
#include "cc/server/worker/worker.h"

namespace shardwise::server {

void Worker::AddLoan(const wire::Element& element) {
  loans_[{element.iterator(), element.turn(), element.index(), element.slot()}] = element;
}

bool Worker::DrawLoan(Attempt& attempt, uint64_t iterator) {
  const auto first = loans_.lower_bound({iterator, 0, 0, 0});
  if (first == loans_.end() || first->second.iterator() != iterator) return false;
  *attempt.done.add_draws() = std::move(first->second);
  loans_.erase(first);
  return true;
}

// Draws at once, since a recall that follows would take the element away again.
void Worker::OnAnswer(const wire::Answer& answer) {
  if (running_ == nullptr || running_->task.attempt() != answer.attempt()) return;
  if (running_->borrowing == 0 || !running_->doom.ok()) return;
  if (answer.verdict() == wire::Answer::LENT) DrawLoan(*running_, running_->borrowing);
  if (answer.verdict() == wire::Answer::YIELD) {
    running_->Doom(wire::Done::NOT_RUN,
                   absl::AbortedError("another function needs its elements; it will be retried"));
  }
  running_->verdict = answer.verdict();
}

void Worker::ReturnLoans() {
  for (const auto& [key, element] : loans_) *Urgent()->add_returns() = element;
  loans_.clear();
}

absl::StatusOr<wire::Element> Worker::BeginDraw(Attempt& attempt, uint64_t iterator) {
  Section section(*this);
  const auto& draws = attempt.done.draws();
  const int before = draws.size();
  while (draws.size() == before) {
    SW_RETURN_IF_ERROR(Usable(attempt));
    if (DrawLoan(attempt, iterator)) break;
    wire::Borrow& borrow = *Urgent()->add_borrows();
    borrow.set_attempt(attempt.task.attempt());
    borrow.set_iterator(iterator);
    borrow.set_drawn(attempt.drawn[iterator]);
    borrow.set_drawn_in_all(before);
    attempt.borrowing = iterator;
    section.Await(absl::InfiniteDuration(), [&] { return attempt.verdict || !attempt.doom.ok(); });
    attempt.borrowing = 0;
    if (std::exchange(attempt.verdict, std::nullopt) == wire::Answer::END) {
      return absl::OutOfRangeError("end of sequence");
    }
  }
  return draws[before];
}

void Worker::EndDraw(Attempt& attempt, const absl::Status& read, const Cursor& after) {
  const Section section(*this);
  if (attempt.abandoned || attempt.finished) return;
  auto& draws = *attempt.done.mutable_draws();
  wire::Element& element = *draws.rbegin();
  if (read.ok()) {
    ++attempt.drawn[element.iterator()];
    element.set_witness_position(after.position);
    element.set_witness_digest(after.digest);
    return;
  }
  if (absl::IsOutOfRange(read)) {
    *Urgent()->add_ends() = element;
  } else {
    AddLoan(element);
  }
  draws.RemoveLast();
}

}  // namespace shardwise::server
