// What the coordinator knows of each member of its cluster. Guarded by its lock. A peer is never
// destroyed before the coordinator, so pointers to one stay valid.

#ifndef SHARDWISE_CC_COORDINATOR_PEER_H_
#define SHARDWISE_CC_COORDINATOR_PEER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cc/base/status.h"
#include "cc/coordinator/closure.h"
#include "cc/remote/link.h"
#include "cc/rpc/cluster.h"

namespace shardwise::coordinator {

struct Peer {
  enum class State : uint8_t {
    kUp,
    kConnecting,   // It has yet to answer, or its stream has only just broken.
    kUnreachable,  // It was up, and has been down for longer than a broken stream explains.
    kAbsent,       // It has been down for the absence timeout, or refuses this coordinator.
    kRemoved,      // It has left the cluster.
  };

  bool up() const { return state == State::kUp; }
  bool member() const { return state != State::kRemoved; }
  // What it held cannot be had, so whatever needs that fails instead of waiting.
  bool gone() const { return state >= State::kUnreachable; }
  // Nor is it worth waiting for it to start anew.
  bool absent() const { return state >= State::kAbsent; }

  // Says who it is, and why it is not up.
  absl::Status Unavailable() const {
    return Error(absl::StatusCode::kUnavailable,
                 role == rpc::Role::kWorker ? "" : "parameter server ", name,
                 address.empty() ? "" : " at ", address, " is unavailable: ", why.message());
  }

  rpc::Role role = rpc::Role::kWorker;
  int index = 0;  // Among the peers of its role, in the order that they joined.
  std::string name;
  std::string address;
  remote::Link link;

  State state = State::kConnecting;
  absl::Status why = absl::UnavailableError("it has not answered yet");
  bool refuses = false;  // Trying again will not help, as with a wrong token.
  bool doubted = false;  // Since it was up, it has been silent or an attempt to connect has failed.
  absl::Duration down_since;
  absl::Duration backoff;
  uint64_t incarnation = 0;  // 0 until it has been up.
  int64_t restarts = 0;
  absl::Duration clock_offset;  // The coordinator's clock less the peer's.
};

struct WorkerPeer : Peer {
  struct Flight {
    ClosurePtr closure;
    absl::Duration sent_at;
  };

  bool usable() const { return up() && !draining && !busy; }

  std::map<uint64_t, Flight> flights;                  // By attempt: sent, and not yet reported.
  std::map<uint64_t, ClosurePtr> pinned;               // By order: to be sent before anything else.
  std::map<uint64_t, ClosurePtr> builds;               // By per-worker value.
  std::map<uint64_t, std::weak_ptr<Closure>> results;  // By attempt: the large ones that it keeps.
  absl::flat_hash_set<uint64_t> functions;             // Those sent on this stream.
  std::optional<wire::Borrow> borrow;                  // The draw that it is waiting for.
  std::deque<remote::FromServer> held;                 // Its reports during a save.
  std::weak_ptr<Closure> blamed;                       // For its last disappearance.

  bool busy = false;         // With a function of an earlier stream.
  bool alone = false;        // Nothing may be sent behind its one flight.
  bool reported = false;     // It has finished something since the last dispatch.
  bool taking_back = false;  // It was asked for tasks, and has not answered.
  bool recalled = false;     // It was asked for its loans, and has been lent nothing since.
  bool replays = false;      // Its last function read a dataset that has no index.
  bool draining = false;
  bool dismissed = false;
  absl::Duration run_time = absl::InfiniteDuration();  // Of its recent functions.

  int64_t completed = 0;
  int64_t completed_at_tick = 0;
  double rate = 0;
};

using Workers = std::vector<std::unique_ptr<WorkerPeer>>;

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_PEER_H_
