// Keeps a stream open to every member, judges those that it cannot reach (see Peer::State), and
// claims them for this coordinator.
//
// Three numbers fence off the past. The session names this coordinator. Its epoch orders it among
// others: a server refuses any below the highest that it has accepted. The generation changes with
// each restore, and servers refuse workers' requests from an earlier one.

#ifndef SHARDWISE_CC_COORDINATOR_MEMBERSHIP_MEMBERSHIP_H_
#define SHARDWISE_CC_COORDINATOR_MEMBERSHIP_MEMBERSHIP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/base/value.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/common/trace.h"
#include "cc/coordinator/membership/peer.h"
#include "cc/rpc/clock.h"
#include "cc/rpc/cluster.h"

namespace shardwise::coordinator {

using Peers = std::vector<std::unique_ptr<Peer>>;

// Not thread-safe. Its streams and timers come back to it through `enter`.
class Membership {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Once for each name, even if the member leaves and joins again.
    virtual void OnJoined(Peer& peer) = 0;
    virtual void OnUp(Peer& peer, const wire::Welcome& welcome, bool restarted) = 0;
    // A peer that was up has lost its stream. Unless `unexpected`, the coordinator closed it.
    virtual void OnDown(Peer& peer, bool unexpected) = 0;
    // It has become unreachable, absent or removed.
    virtual void OnGone(Peer& peer) = 0;
    virtual void OnLeaving(Peer& peer) = 0;
    virtual void OnMessage(Peer& peer, remote::FromServer& message) = 0;
    // A newer coordinator has taken one of this one's members.
    virtual void OnDisplaced(const absl::Status& reason) = 0;
    // The coordinator's status, for those who observe a member.
    virtual Value Describe() const = 0;
  };

  // Runs its argument under the owner's lock, or not at all if the owner has been destroyed.
  using Enter = std::function<void(absl::FunctionRef<void()>)>;

  Membership(const CoordinatorOptions& options, std::shared_ptr<rpc::Transport> transport,
             rpc::Clock& clock, Trace& trace, Listener& listener, Enter enter);

  // Constant.
  uint64_t session() const { return session_; }
  absl::Duration tick_interval() const { return tick_interval_; }

  uint64_t generation() const { return generation_; }
  // Makes it a coordinator of a job. Call it before there are members.
  void SetJob(uint64_t id, uint64_t epoch, const std::string& path);

  // In the order that they joined, with those that were removed.
  const Peers& workers() const { return workers_; }
  const Peers& servers() const { return servers_; }
  // Null if there is none.
  Peer* Find(rpc::Role role, const std::string& name) const;

  // Takes the cluster's whole list.
  void Update(const std::vector<rpc::Member>& members);
  // Call every tick_interval().
  void Tick();
  // Sends the outboxes: the servers' first, so that a commit is ahead of the tasks after it.
  void Flush();

  // Returns the new generation. Workers learn it from a new stream, which leaves them without
  // tasks.
  uint64_t StartGeneration(const absl::Status& reason);

  // Stops for good, and calls the listener no more. With `say_goodbye`, members that are up free
  // what this coordinator made, and then close their streams.
  void Leave(bool say_goodbye);
  bool any_stream_open() const;
  // Closes the streams. The transport must be destroyed without the lock.
  std::shared_ptr<rpc::Transport> Close();

 private:
  std::vector<Peer*> AllPeers() const;
  Peer& Admit(const rpc::Member& member);
  void SetAddress(Peer& peer, const std::string& address);
  void Remove(Peer& peer);
  void TellWorkers(const Peer& server);

  void Connect(Peer& peer);
  void Reconnect(Peer& peer, const absl::Status& why);
  void Disconnect(Peer& peer, const absl::Status& why, bool unexpected);
  void OnEvent(Peer& peer, remote::Link::Event& event);
  void OnWelcome(Peer& peer, const wire::Welcome& welcome);
  void OnOutranked(Peer& peer, const absl::Status& refusal, const wire::Incumbent& incumbent);
  void OnBroken(Peer& peer, const absl::Status& why);
  void Review(Peer& peer);
  void SetState(Peer& peer, Peer::State state);
  void SendStatus(absl::Span<Peer* const> peers);

  const CoordinatorOptions& options_;
  std::shared_ptr<rpc::Transport> transport_;
  rpc::Clock& clock_;
  Trace& trace_;
  Listener& listener_;
  const Enter enter_;
  const uint64_t session_;
  const absl::Duration started_;
  const absl::Duration tick_interval_;
  uint64_t epoch_;
  uint64_t generation_;
  wire::Hello job_;  // Only the fields about the job are set.

  Peers workers_;
  Peers servers_;
  std::unordered_map<std::string, Peer*> workers_by_name_;
  std::unordered_map<std::string, Peer*> servers_by_name_;
  std::vector<Peer*> unflushed_workers_;
  std::vector<Peer*> unflushed_servers_;
  bool left_ = false;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_MEMBERSHIP_MEMBERSHIP_H_
