#include "cc/server/session/epochs.h"

#include <algorithm>

#include "cc/base/status.h"

namespace shardwise::server {

absl::Status Epochs::Check(const wire::Hello& hello) const {
  if (epoch_ == 0 || hello.session() == session_) return absl::OkStatus();
  if (IsSameJob(hello)) {
    if (hello.job_epoch() > job_epoch_) return absl::OkStatus();
    return Error(absl::StatusCode::kAborted, "another coordinator has taken over the job ",
                 hello.job_path(), ", in epoch ", job_epoch_,
                 "; run one program at a time on a job");
  }
  // A coordinator of 1.0 has no epoch. It counts as the newest unless it has been here before.
  if (hello.epoch() != 0 ? hello.epoch() <= epoch_ : hello.returning()) {
    return absl::AbortedError("another coordinator has taken over the cluster");
  }
  return absl::OkStatus();
}

void Epochs::Accept(const wire::Hello& hello, absl::Duration now) {
  job_ = hello.job();
  job_epoch_ = hello.job_epoch();
  if (epoch_ == 0 || hello.session() != session_) {
    session_ = hello.session();
    started_by_ = now - absl::Nanoseconds(hello.age_nanos());
    ++epoch_;
  }
  epoch_ = std::max(epoch_, hello.epoch());
}

void Epochs::Describe(const wire::Hello& refused, absl::Duration now,
                      wire::Incumbent& incumbent) const {
  incumbent.set_same_job(IsSameJob(refused));
  incumbent.set_epoch(epoch_);
  incumbent.set_age_nanos(absl::ToInt64Nanoseconds(now - started_by_));
}

}  // namespace shardwise::server
