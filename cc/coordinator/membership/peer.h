// A member of the cluster, as the coordinator sees it. Only Membership changes one. It is never
// destroyed before the coordinator, so pointers to it stay valid.

#ifndef SHARDWISE_CC_COORDINATOR_MEMBERSHIP_PEER_H_
#define SHARDWISE_CC_COORDINATOR_MEMBERSHIP_PEER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cc/base/status.h"
#include "cc/remote/link.h"
#include "cc/rpc/cluster.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Peer {
 public:
  enum class State : uint8_t {
    kUp,
    kConnecting,   // It has yet to answer, or its stream has only just broken.
    kUnreachable,  // It was up, and has been down for longer than a broken stream explains.
    kAbsent,       // It has been down for the absence timeout, or refuses this coordinator.
    kRemoved,      // It has left the cluster.
  };

  bool is_worker() const { return role_ == rpc::Role::kWorker; }
  // Among the peers of its role, in the order that they joined.
  int index() const { return index_; }
  const std::string& name() const { return name_; }
  const std::string& address() const { return address_; }

  State state() const { return state_; }
  bool up() const { return state_ == State::kUp; }
  bool member() const { return state_ != State::kRemoved; }
  // What it held cannot be had, so whatever needs that fails instead of waiting.
  bool gone() const { return state_ >= State::kUnreachable; }
  // Nor is it worth waiting for it to start anew.
  bool absent() const { return state_ >= State::kAbsent; }
  bool was_ever_up() const { return incarnation_ != 0; }
  // Changes when it loses its state.
  uint64_t incarnation() const { return incarnation_; }
  // It is down, and more than a broken stream is to blame.
  bool doubted() const { return !up() && (doubted_ || address_.empty() || gone()); }
  // It is up, and has been heard lately.
  bool healthy() const { return up() && !link_.quiet(); }
  // It is to get no more work.
  bool leaving() const { return leaving_; }
  // Trying again will not help, as with a wrong token.
  bool refuses() const { return refuses_; }
  bool holds_other_job() const { return holds_other_job_; }
  int64_t restarts() const { return restarts_; }

  // Whether it was of release 1.1 or later when it last answered; and the error if it needs to be.
  bool knows_1_1() const { return knows_1_1_; }
  absl::Status TooOld() const {
    return FailedPrecondition(
        is_worker() ? "" : "parameter server ", name_,
        " runs Shardwise 1.0, which has no tables, optimizers, copies, jobs, strings, lists "
        "or newer stages of datasets; upgrade it");
  }

  // Why it is not up; and the same as an error that says who it is.
  const absl::Status& why_down() const { return why_down_; }
  absl::Status Unavailable() const {
    return Error(holds_other_job_ ? why_down_.code() : absl::StatusCode::kUnavailable,
                 is_worker() ? "" : "parameter server ", name_, address_.empty() ? "" : " at ",
                 address_, " is unavailable: ", why_down_.message());
  }
  // The same, with the code that it refuses this coordinator with.
  absl::Status Refusal() const { return Error(why_down_.code(), Unavailable().message()); }

  // The coordinator's clock less the peer's.
  absl::Duration clock_offset() const { return clock_offset_; }
  // Its track in the trace. A worker has the next one too, for the phases of its steps.
  int track() const { return is_worker() ? 2 + 2 * index_ : 1'000'000 + index_; }

  // The next message to it, which Membership::Flush sends. It is lost if the stream ends first.
  remote::ToServer& outbox() {
    if (link_.outbox().empty()) unflushed_->push_back(this);
    return link_.outbox();
  }
  void FlushIfLarge() { link_.FlushIfLarge(); }

 private:
  friend class Membership;

  rpc::Role role_ = rpc::Role::kWorker;
  int index_ = 0;
  std::string name_;
  std::string address_;
  remote::Link link_;
  std::vector<Peer*>* unflushed_ = nullptr;

  State state_ = State::kConnecting;
  absl::Status why_down_ = absl::UnavailableError("it has not answered yet");
  bool listed_ = false;  // In the cluster's latest list of members.
  bool leaving_ = false;
  bool refuses_ = false;
  bool holds_other_job_ = false;
  // Since it was up, it has been silent or an attempt to connect has failed.
  bool doubted_ = false;
  bool asks_for_status_ = false;
  bool knows_1_1_ = false;
  absl::Duration down_since_;
  absl::Duration backoff_;
  uint64_t incarnation_ = 0;
  int64_t restarts_ = 0;
  absl::Duration clock_offset_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_MEMBERSHIP_PEER_H_
