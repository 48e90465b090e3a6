// A coordinator's state under its one lock, and the events that drive it: messages, timers and
// changes of membership. Transport and clock threads hold it only weakly.

#ifndef SHARDWISE_CC_COORDINATOR_CORE_H_
#define SHARDWISE_CC_COORDINATOR_CORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/base/fork.h"
#include "cc/context/function.h"
#include "cc/coordinator/scheduler.h"
#include "cc/rpc/cluster.h"
#include "cc/rpc/waiters.h"

namespace shardwise::coordinator {

class Core : public std::enable_shared_from_this<Core> {
 public:
  // Holds the lock, which everything below needs. At its end it sends whatever is now due.
  class Section {
   public:
    explicit Section(Core& core) : core_(core), lock_(core.mutex()) {}
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section();

    // Sends what is due and waits as Clock::Await does, but not once the coordinator has ended.
    bool Await(absl::Duration timeout, absl::FunctionRef<bool()> ready);
    // The same without a timeout. An error says why not: it has ended, or the caller interrupted.
    absl::Status Await(absl::FunctionRef<bool()> ready);

   private:
    Core& core_;
    std::unique_lock<std::mutex> lock_;
  };

  // Holds the lock, for a caller that changes nothing.
  class Glance {
   public:
    explicit Glance(Core& core) : lock_(core.mutex()) {}

   private:
    std::lock_guard<std::mutex> lock_;
  };

  struct KnownFunction {
    std::weak_ptr<const Function> function;
    std::shared_ptr<const SentFunction> sent;
  };

  static absl::StatusOr<std::shared_ptr<Core>> Create(std::shared_ptr<rpc::Transport> transport,
                                                      std::shared_ptr<rpc::Clock> clock,
                                                      CoordinatorOptions options);

  // These two take the lock themselves.
  void SetMembers(const std::vector<rpc::Member>& members, bool cluster_ended);
  absl::Status Close();

  // These two need no lock.
  uint64_t session() const { return session_; }
  bool forked() const { return fork_watch_.forked(); }

  // OK until the coordinator is closed or displaced by another, and only in its own process.
  absl::Status ended() const;
  Value Describe() const;

  // While reports are held, nothing commits.
  void HoldReports(bool hold);
  // Cancels all work and starts a new generation, in which nothing from before can count. Within a
  // restore it acts once.
  void Rewind();

  Context context;
  Scheduler scheduler{context};
  std::map<const Function*, KnownFunction> functions;
  bool checkpointing = false;  // One save or restore runs at a time.
  bool restoring = false;
  bool rewound = false;  // The restore has begun to write, so nothing is dispatched.

 private:
  Core() = default;

  std::mutex& mutex();
  void Pump();
  void After(absl::Duration delay, std::function<void(Core&)> action);
  void Tick();
  void Sweep();
  void Shut(const absl::Status& reason, bool say_goodbye);
  std::vector<Peer*> AllPeers() const;

  // In connections.cc.
  Peer& Admit(const rpc::Member& member);
  void Connect(Peer& peer);
  void OnEvent(Peer& peer, remote::Link::Event& event);
  void OnWelcome(Peer& peer, const wire::Welcome& welcome);
  void Disconnect(Peer& peer, const absl::Status& why, bool blame);
  void OnBroken(Peer& peer, const absl::Status& why);
  void Review(Peer& peer);
  void SetState(Peer& peer, Peer::State state);
  static void TellAddress(WorkerPeer& worker, const Peer& server);

  std::mutex mutex_;
  rpc::Waiters waiters_;
  std::shared_ptr<rpc::Transport> transport_;
  const ForkWatch fork_watch_;
  uint64_t session_ = 0;
  uint64_t generation_ = 0;
  absl::Duration tick_interval_;
  absl::Duration last_tick_;
  absl::Status ended_;
  bool holding_ = false;
  bool take_back_timer_set_ = false;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_CORE_H_
