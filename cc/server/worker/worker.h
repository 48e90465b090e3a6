// A worker's side of the protocol: its queue of tasks, its loans, and what it keeps. It runs no
// function itself; a Task does, on the thread that took it. Thread-safe.

#ifndef SHARDWISE_CC_SERVER_WORKER_WORKER_H_
#define SHARDWISE_CC_SERVER_WORKER_WORKER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "cc/base/fork.h"
#include "cc/server/session/service.h"
#include "cc/server/worker/attempt.h"
#include "cc/server/worker/server_links.h"
#include "cc/server/worker/slot_reader.h"

namespace shardwise::server {

class Worker final : public Service {
 public:
  static std::shared_ptr<Worker> Create(std::shared_ptr<rpc::Transport> transport,
                                        std::shared_ptr<rpc::Clock> clock, int64_t memory_limit);

  // The next attempt, once the last has finished. Null if time runs out, or the worker has stopped.
  std::shared_ptr<Attempt> Take(absl::Duration timeout);
  // `kept` is the value itself, for a task that keeps it.
  void Finish(Attempt& attempt, absl::StatusOr<remote::Packed> result, Value kept);

  // A fork shares the worker's sockets, so it must say nothing on them.
  bool forked() const { return fork_watch_.forked(); }

  // What the running attempt may ask for.

  // As Router::Start. A write waits while the servers have much of this worker's still to answer.
  std::vector<Storage::Pending> StartOperation(const std::shared_ptr<Attempt>& attempt,
                                               absl::Span<const remote::Router::Part> parts);
  // A per-worker value, or why it could not be built.
  absl::StatusOr<Value> FindKept(uint64_t id);
  // A variable or table that the coordinator has sent, or null.
  std::shared_ptr<Definition> FindObject(uint64_t id);
  // OK while what the attempt does can still count.
  absl::Status Check(const Attempt& attempt);
  std::string name();
  // The reader of one slot of an iterator or, as slot 0, of a dataset.
  std::shared_ptr<SlotReader> FindReader(uint64_t id, int64_t slot, const Dataset& dataset);

  // Draws the first element on loan, waiting for one if need be. OUT_OF_RANGE at the end. Follow it
  // with EndDraw, giving the outcome of reading the element and the cursor after it.
  absl::StatusOr<wire::Element> BeginDraw(Attempt& attempt, uint64_t iterator);
  void EndDraw(Attempt& attempt, const absl::Status& read, const Cursor& after);

 private:
  // By iterator, turn, index and slot, so that an iterator's first is its earliest.
  using Loans = std::map<std::tuple<uint64_t, int64_t, int64_t, int64_t>, wire::Element>;

  struct KeptResult {
    remote::Packed value;
    Memory::Reservation memory;
  };

  Worker(std::shared_ptr<rpc::Clock> clock, int64_t memory_limit);

  void ForgetSession() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnCoordinator(wire::Welcome& welcome) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnGone(const Client& client, bool was_coordinator) noexcept override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Handle(const std::shared_ptr<Client>& client, remote::ToServer& message) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnDrain() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Counters Describe() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  using Requests = absl::InlinedVector<std::shared_ptr<ServerLinks::Request>, 1>;
  OpResult AwaitReplies(const Requests& requests);

  void Enqueue(const wire::Task& task, remote::Packed args) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Cancel(absl::Span<const uint64_t> attempts) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GiveBack(size_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReportNotRun(const Attempt& attempt) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Report(Attempt& attempt) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status KeepResult(Attempt& attempt) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendResult(uint64_t id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(uint64_t id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DiscardStaleTasks() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Tick() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static absl::Status Usable(const Attempt& attempt);
  std::weak_ptr<Worker> Weak();
  // The message to the coordinator, which the next Settle sends.
  remote::FromServer& Urgent() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // In worker_loans.cc.
  void AddLoan(const wire::Element& element) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool DrawLoan(Attempt& attempt, uint64_t iterator) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnAnswer(const wire::Answer& answer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReturnLoans() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ForkWatch fork_watch_;
  std::unique_ptr<ServerLinks> servers_ ABSL_GUARDED_BY(mutex_);  // Null once stopped.
  std::deque<std::shared_ptr<Attempt>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Attempt> running_ ABSL_GUARDED_BY(mutex_);
  std::deque<uint64_t> last_attempts_ ABSL_GUARDED_BY(mutex_);  // As many as the staleness.
  // Until their writes are acknowledged.
  std::deque<std::shared_ptr<Attempt>> finished_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, std::shared_ptr<Definition>> functions_ ABSL_GUARDED_BY(mutex_);
  std::unordered_map<uint64_t, std::shared_ptr<Definition>> objects_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, absl::StatusOr<Value>> kept_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, KeptResult> results_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<uint64_t, int64_t>, std::shared_ptr<SlotReader>> readers_
      ABSL_GUARDED_BY(mutex_);
  Loans loans_ ABSL_GUARDED_BY(mutex_);

  size_t unsent_reports_ ABSL_GUARDED_BY(mutex_) = 0;
  bool has_stale_tasks_ ABSL_GUARDED_BY(mutex_) = false;  // From a stream that has ended.
  bool urgent_ ABSL_GUARDED_BY(mutex_) = false;
  bool flush_timer_set_ ABSL_GUARDED_BY(mutex_) = false;
  bool ticking_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t completed_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_WORKER_WORKER_H_
