// Puts a coordinator's parts together under one lock, and passes messages, timers and changes of
// membership to them. Transport and clock threads hold it only weakly.
//
//   membership/  the members, the streams to them, and the epoch
//   iterators/   which elements have counted, and which are on loan
//   commits/     the numbered log, the shards' copies, and the coordinator's own operations
//   scheduling/  the queue, and what becomes of each attempt
//   saving/      the state of a save or a restore
//   job/         a job's names, checkpoints and records
//
// Each uses only those above it. None of them knows of the lock.

#ifndef SHARDWISE_CC_COORDINATOR_CORE_H_
#define SHARDWISE_CC_COORDINATOR_CORE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/base/fork.h"
#include "cc/base/mutex.h"
#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/commits/own_operations.h"
#include "cc/coordinator/commits/placer.h"
#include "cc/coordinator/iterators/lender.h"
#include "cc/coordinator/job/job_state.h"
#include "cc/coordinator/membership/membership.h"
#include "cc/coordinator/saving/checkpointer.h"
#include "cc/coordinator/scheduling/definition_cache.h"
#include "cc/coordinator/scheduling/scheduler.h"
#include "cc/fs/messages.h"
#include "cc/rpc/cluster.h"
#include "cc/rpc/waiters.h"

namespace shardwise::coordinator {

class Core final : private Membership::Listener {
 public:
  // Holds the lock. At its end it sends whatever is now due.
  class ABSL_SCOPED_LOCKABLE Section {
   public:
    explicit Section(Core& core) ABSL_EXCLUSIVE_LOCK_FUNCTION(core.mutex_)
        : core_(core), lock_(core.NativeMutex()) {}
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section() ABSL_UNLOCK_FUNCTION();

    // Sends what is due and waits as Clock::Await does, but not once the coordinator has ended.
    bool Await(absl::Duration timeout, absl::FunctionRef<bool()> ready);
    // The same without a timeout. An error says why not: it has ended, or the caller interrupted.
    absl::Status Await(absl::FunctionRef<bool()> ready);
    // Lets go of the lock for a short while. Its errors are the same.
    absl::Status Sleep(absl::Duration duration);
    // As Core::ended.
    absl::Status ended() const {
      core_.mutex_.AssumeHeld();
      return core_.ended();
    }

   private:
    absl::Status CheckGoesOn();

    Core& core_;
    std::unique_lock<std::mutex> lock_;
  };

  // Holds the lock, for a caller that changes nothing.
  class ABSL_SCOPED_LOCKABLE ReadSection {
   public:
    explicit ReadSection(Core& core) ABSL_EXCLUSIVE_LOCK_FUNCTION(core.mutex_)
        : lock_(core.NativeMutex()) {}
    ~ReadSection() ABSL_UNLOCK_FUNCTION() {}

   private:
    std::lock_guard<std::mutex> lock_;
  };

  static absl::StatusOr<std::shared_ptr<Core>> Create(std::shared_ptr<rpc::Transport> transport,
                                                      std::shared_ptr<rpc::Clock> clock,
                                                      CoordinatorOptions options);

  void SetMembers(const std::vector<rpc::Member>& members, bool cluster_ended)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // As rpc::Cluster::LeaveWaiter.
  void AwaitLeave(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);
  // Without `say_goodbye`, the members keep what they have, as if this process had died.
  absl::Status Close(bool say_goodbye) ABSL_LOCKS_EXCLUDED(mutex_);

  // These need no lock.
  const CoordinatorOptions& options() const { return options_; }
  rpc::Clock& clock() const { return *clock_; }
  const std::shared_ptr<rpc::Clock>& shared_clock() const { return clock_; }
  uint64_t session() const { return session_; }
  bool forked() const { return fork_watch_.forked(); }

  // OK until the coordinator is closed or displaced by another, and only in its own process.
  absl::Status ended() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Value Status() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Frees what ended leases stood for. A timer does so soon in any case.
  void Sweep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Ends the coordinator, without a goodbye.
  void Fail(const absl::Status& reason) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Runs `body` on a thread that Close waits for, briefly. If it throws, the coordinator fails.
  void Spawn(std::function<void(const std::shared_ptr<Core>&)> body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void BeginJob(JobState::Identity identity) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has it look soon for copies to fill, and for drains to finish.
  void RequestRepair() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { refills_.due = true; }
  void Warn(std::string warning) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Warnings TakeWarnings() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // For a lambda that runs within a Section. See Mutex::AssumeHeld.
  void AssumeLocked() const ABSL_ASSERT_EXCLUSIVE_LOCK(mutex_) {}

  // The parts. A reference to one is good only while the lock is held.
  Ids& ids() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return ids_; }
  const Membership& membership() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return membership_; }
  Lender& lender() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return lender_; }
  Positions& positions() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return positions_; }
  Placer& placer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return placer_; }
  Refills& refills() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return refills_; }
  JobState& job() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return job_; }
  CommitLog& log() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return log_; }
  Catalog& catalog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return catalog_; }
  OwnOperations& own_operations() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return own_operations_; }
  DefinitionCache& definitions() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return definitions_; }
  Scheduler& scheduler() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return scheduler_; }
  Checkpointer& checkpointer() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return checkpointer_; }

 private:
  // Set once the Core exists. Callbacks that may outlive it share this.
  using Self = std::shared_ptr<std::weak_ptr<Core>>;

  Core(std::shared_ptr<rpc::Transport> transport, std::shared_ptr<rpc::Clock> clock,
       CoordinatorOptions options);

  std::mutex& NativeMutex();
  // Runs `action` under the lock after `delay`, unless the coordinator has ended by then.
  void After(absl::Duration delay, void (Core::*action)());

  void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Repair() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanDispatch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tick() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Rebalance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Rewind() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Shut(const absl::Status& reason, bool say_goodbye) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  void OnJoined(Peer& peer) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnUp(Peer& peer, const wire::Welcome& welcome, bool restarted) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnDown(Peer& peer, bool unexpected) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnGone(Peer& peer) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnLeaving(Peer& peer) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnMessage(Peer& peer, remote::FromServer& message) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnDisplaced(const absl::Status& reason) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Value Describe() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return Status(); }

  const Self self_ = std::make_shared<std::weak_ptr<Core>>();
  const CoordinatorOptions options_;
  const std::shared_ptr<rpc::Clock> clock_;
  const ForkWatch fork_watch_;

  Mutex mutex_;
  rpc::Waiters waiters_ ABSL_GUARDED_BY(mutex_);
  Trash trash_ ABSL_GUARDED_BY(mutex_);
  Trace trace_ ABSL_GUARDED_BY(mutex_);
  Ids ids_ ABSL_GUARDED_BY(mutex_);
  Membership membership_ ABSL_GUARDED_BY(mutex_);
  Lender lender_ ABSL_GUARDED_BY(mutex_);
  Positions positions_ ABSL_GUARDED_BY(mutex_);
  CommitLog log_ ABSL_GUARDED_BY(mutex_);
  Catalog catalog_ ABSL_GUARDED_BY(mutex_);
  Placer placer_ ABSL_GUARDED_BY(mutex_);
  OwnOperations own_operations_ ABSL_GUARDED_BY(mutex_);
  DefinitionCache definitions_ ABSL_GUARDED_BY(mutex_);
  Scheduler scheduler_ ABSL_GUARDED_BY(mutex_);
  Checkpointer checkpointer_ ABSL_GUARDED_BY(mutex_);
  JobState job_ ABSL_GUARDED_BY(mutex_);
  Refills refills_ ABSL_GUARDED_BY(mutex_);
  Warnings warnings_ ABSL_GUARDED_BY(mutex_);
  uint64_t repaired_placement_ ABSL_GUARDED_BY(mutex_) = 0;
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status ended_ ABSL_GUARDED_BY(mutex_);
  bool rebalance_due_ ABSL_GUARDED_BY(mutex_) = false;

  const uint64_t session_;
};

// One that shares ownership with the ClusterCoordinator keeps that alive too.
using CorePtr = std::shared_ptr<Core>;

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_CORE_H_
