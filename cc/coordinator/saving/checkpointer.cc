#include "cc/coordinator/saving/checkpointer.h"

namespace shardwise::coordinator {

void Checkpointer::BeginSave() {
  phase_ = Phase::kSaving;
  start_ = clock_.Now();
}

void Checkpointer::BeginRestore(std::vector<uint64_t> shards) {
  phase_ = Phase::kChecking;
  start_ = clock_.Now();
  shards_ = std::move(shards);
  catalog_.TakeOutFillingCopies();  // Its writes are no commits, so they would miss those.
}

void Checkpointer::BeginWriting() {
  if (phase_ == Phase::kRestoring) return;
  if (phase_ == Phase::kChecking) {
    phase_ = Phase::kRestoring;
    catalog_.BeginRestore(shards_);
  }
  rewind_();
}

absl::Status Checkpointer::Conclude(absl::Status outcome) {
  const std::vector<uint64_t> shards = std::exchange(shards_, {});
  if (phase_ != Phase::kRestoring || shards.empty()) return outcome;
  outcome = catalog_.EndRestore(shards, std::move(outcome));
  // A server that has yet to hear of the damage then refuses every worker.
  if (!outcome.ok()) rewind_();
  return outcome;
}

void Checkpointer::End() {
  Conclude(absl::AbortedError("the restore was abandoned")).IgnoreError();
  trace_.Span(Trace::kCoordinatorTrack, phase_ == Phase::kSaving ? "save" : "restore", start_,
              clock_.Now() - start_, "ended");
  phase_ = Phase::kIdle;
  holder_ = {};
}

}  // namespace shardwise::coordinator
