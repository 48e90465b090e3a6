#include "cc/server/session/epochs.h"

#include <algorithm>

namespace shardwise::server {

bool Epochs::Admits(const wire::Hello& hello) const {
  if (epoch_ == 0 || hello.session() == session_) return true;
  // A coordinator of 1.0 has no epoch. It counts as the newest unless it has been here before.
  return hello.epoch() != 0 ? hello.epoch() > epoch_ : !hello.returning();
}

void Epochs::Accept(const wire::Hello& hello, absl::Duration now) {
  if (epoch_ == 0 || hello.session() != session_) {
    session_ = hello.session();
    started_by_ = now - absl::Nanoseconds(hello.age_nanos());
    ++epoch_;
  }
  epoch_ = std::max(epoch_, hello.epoch());
}

void Epochs::Describe(absl::Duration now, wire::Incumbent& incumbent) const {
  incumbent.set_epoch(epoch_);
  incumbent.set_age_nanos(absl::ToInt64Nanoseconds(now - started_by_));
}

}  // namespace shardwise::server
