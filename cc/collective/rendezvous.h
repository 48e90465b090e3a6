// Where the replicas of one run meet for collectives. It has no threads of its own and calls no
// one back, so the replicas may be threads, coroutines, or turns of a single loop:
//
//   for (int64_t p : mesh.local_positions()) SW_RETURN_IF_ERROR(meet->Start(p, sum, inputs[p]));
//   for (int64_t p : mesh.local_positions()) {
//     SW_ASSIGN_OR_RETURN(std::optional<Tensor> total, meet->Wait(p, absl::ZeroDuration()));
//     meet->Finish(p, absl::OkStatus());
//   }
//   SW_RETURN_IF_ERROR(meet->Join(absl::InfiniteDuration()).status());
//
// Nothing waits for what cannot happen. The first of these *poisons* the run, and every collective
// that has not yet met, now or later, fails with it:
//   - a replica finishes with an error (ABORTED);
//   - a replica finishes while another waits for it (FAILED_PRECONDITION);
//   - members ask for different things, or wait for each other in a ring (INVALID_ARGUMENT);
//   - Cancel.
// Each message names the replica.

#ifndef SHARDWISE_CC_COLLECTIVE_RENDEZVOUS_H_
#define SHARDWISE_CC_COLLECTIVE_RENDEZVOUS_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/collective/collective.h"
#include "cc/collective/group.h"
#include "cc/collective/matcher.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// Thread-safe, with one caller at a time for each position. Positions must be local ones.
class Rendezvous {
 public:
  // On a group, Wait and Join also run the exchanges between ranks, and an exchange that has begun
  // outlasts any timeout. This says on which threads they may.
  enum class Exchanges { kOnAnyThread, kOnCreatingThread };

  // Collective if the mesh is on a group: then it fails on all ranks if `local` is an error on any.
  // FAILED_PRECONDITION for a mesh that is partly elsewhere and has no group.
  static absl::StatusOr<std::unique_ptr<Rendezvous>> Create(
      const Mesh& mesh, Exchanges exchanges = Exchanges::kOnAnyThread,
      const absl::Status& local = absl::OkStatus());

  const Mesh& mesh() const { return mesh_; }

  // Begins a replica's collective, and never waits for another replica; the last member to arrive
  // does the work. `input` must not change until Wait has given the outcome. A replica has one
  // collective at a time. Bad arguments are INVALID_ARGUMENT, and poison nothing.
  absl::Status Start(int64_t position, const Collective& collective, Tensor input);

  // The outcome of the replica's collective, once, or nullopt if `timeout` passes first. A
  // barrier's tensor has no value.
  absl::StatusOr<std::optional<Tensor>> Wait(int64_t position, absl::Duration timeout);

  // Ends a replica with `status`. Ending well in mid-collective counts as a failure.
  // FAILED_PRECONDITION if it had already ended.
  absl::Status Finish(int64_t position, absl::Status status);

  // Poisons the run with `reason`, an error.
  void Cancel(const absl::Status& reason);

  // False if `timeout` passes before all replicas, on all ranks, have finished. Then true, or the
  // first error that one ended with. On a group every rank must get that far, and all get the same.
  absl::StatusOr<bool> Join(absl::Duration timeout);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Slot {
    enum class State {
      kIdle,     // No collective.
      kWaiting,  // For its peers.
      kBusy,     // Some thread is working on its call, and will settle it.
      kSettled,  // `outcome` awaits Wait.
    };
    State state = State::kIdle;
    bool finished = false;
    Call call;
    absl::StatusOr<Tensor> outcome;
    std::condition_variable changed;
  };

  Rendezvous(const Mesh& mesh, Exchanges exchanges);

  Slot& SlotOf(int64_t position) { return slots_[*mesh_.LocalIndex(position)]; }
  bool IsLocal(int64_t position, const Call& call) const;

  // These need the lock. Those that take it let go of it while they work.
  void SetState(Slot& slot, Slot::State state);
  void Settle(Slot& slot, absl::StatusOr<Tensor> outcome);
  void Poison(const absl::Status& reason);
  void NoticeStall();
  bool RoundIsDue() const;
  void RunMeeting(Lock& lock, Meeting meeting);
  void RunRoundOfRanks(Lock& lock);
  bool Await(Lock& lock, std::condition_variable& changed, absl::Duration timeout,
             absl::FunctionRef<bool()> done);

  const Mesh mesh_;
  const std::shared_ptr<Group> group_;  // Or null.
  const std::optional<std::thread::id> exchanging_thread_;

  std::mutex mutex_;
  std::condition_variable run_changed_;
  std::vector<Slot> slots_;  // By local index.
  Matcher matcher_;          // Of the collectives whose members are all local.
  size_t num_waiting_ = 0;   // Among those that have not finished.
  size_t num_finished_ = 0;
  absl::Status poison_;
  absl::Status failure_;

  // On a group.
  std::optional<Group::Reservation> reservation_;
  std::condition_variable* exchanger_awaits_ =
      &run_changed_;  // Where `exchanging_thread_` last did.
  bool in_round_ = false;
  bool rounds_over_ = false;
  bool failure_is_agreed_ = false;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_RENDEZVOUS_H_
