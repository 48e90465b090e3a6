// What workers and parameter servers share: greeting clients, following one coordinator's session,
// heartbeats, and status reports. One mutex guards this and the derived class.
//
// If handling a message throws, as for want of memory, its stream is closed and nothing more of it
// is read or answered. The sender then tries again on a new one.

#ifndef SHARDWISE_CC_SERVER_SESSION_SERVICE_H_
#define SHARDWISE_CC_SERVER_SESSION_SERVICE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "cc/base/mutex.h"
#include "cc/base/value.h"
#include "cc/remote/envelope.h"
#include "cc/rpc/clock.h"
#include "cc/rpc/cluster.h"
#include "cc/rpc/transport.h"
#include "cc/rpc/waiters.h"
#include "cc/server/session/client.h"
#include "cc/server/session/epochs.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {

// Thread-safe.
class Service : public std::enable_shared_from_this<Service> {
 public:
  // `memory_limit` is as for Memory.
  Service(rpc::Role role, std::shared_ptr<rpc::Clock> clock, int64_t memory_limit);
  virtual ~Service() = default;

  virtual rpc::Receiver Accept(std::shared_ptr<rpc::Stream> stream) ABSL_LOCKS_EXCLUDED(mutex_);

  void Drain() ABSL_LOCKS_EXCLUDED(mutex_);
  // Ends the session, and wakes whoever waits.
  virtual void Stop() ABSL_LOCKS_EXCLUDED(mutex_);
  bool WaitUntilStopped(absl::Duration timeout) ABSL_LOCKS_EXCLUDED(mutex_);

 protected:
  using Counters = std::vector<std::pair<std::string, Value>>;

  // Holds the lock. At its end it calls Settle, wakes waiters, unlocks, and empties the trash.
  class ABSL_SCOPED_LOCKABLE Section {
   public:
    explicit Section(Service& service) ABSL_EXCLUSIVE_LOCK_FUNCTION(service.mutex_)
        : service_(service), lock_(service.mutex_.native()) {}
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section() ABSL_UNLOCK_FUNCTION();

    // Settles, then waits as Clock::Await does.
    bool Await(absl::Duration timeout, absl::FunctionRef<bool()> ready);

   private:
    Service& service_;
    std::unique_lock<std::mutex> lock_;
  };

  // Destroys `object` once the lock is released, since that may run a user's code. If this throws,
  // `object` is as it was.
  template <typename T>
  void Discard(T& object) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto held = std::make_shared<T>();
    trash_.push_back(held);
    held->swap(object);
  }

  void StartDraining() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  virtual void ForgetSession() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // In its place, when a parameter server's job goes on under a new coordinator.
  virtual void ForgetCoordinator() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}
  // Then only that job's coordinators may take it over, unless they insist.
  virtual bool HoldsJob() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return coordinator_ != nullptr && session_.job() != 0;
  }
  virtual void OnCoordinator(wire::Welcome& /*welcome*/) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}
  virtual void OnGone(const Client& client, bool was_coordinator) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  virtual void Handle(const std::shared_ptr<Client>& client, remote::ToServer& message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Follows each message.
  virtual void AfterMessage() ABSL_LOCKS_EXCLUDED(mutex_) {}
  virtual void OnDrain() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}
  // Sends what is due, and notices the end of a drain.
  virtual void Settle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  virtual Counters Describe() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  // Null while none is connected.
  const std::shared_ptr<Client>& coordinator() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return coordinator_;
  }
  // The last coordinator's hello.
  const wire::Hello& session() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return session_; }
  // Rises with each session, and is never 0.
  uint64_t session_number() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return session_number_; }
  bool draining() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return draining_; }
  bool stopped() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopped_; }
  void FinishDraining() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { stopped_ = true; }

  const std::shared_ptr<rpc::Clock> clock_;
  Memory memory_;
  mutable Mutex mutex_;

 private:
  void Receive(const std::shared_ptr<Client>& client, rpc::Message message)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Interpret(const std::shared_ptr<Client>& client, rpc::Message message)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Greet(const std::shared_ptr<Client>& client, const wire::Hello& hello)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status GreetCoordinator(const std::shared_ptr<Client>& client, const wire::Hello& hello)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GreetObserver(const std::shared_ptr<Client>& client, const wire::Hello& hello)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AnswerObservers() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Value Status() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SettleOrDisconnect() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drop(std::shared_ptr<Client> client) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndSession() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const rpc::Role role_;
  rpc::Waiters waiters_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<const void>> trash_ ABSL_GUARDED_BY(mutex_);
  Epochs epochs_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Client> coordinator_ ABSL_GUARDED_BY(mutex_);
  wire::Hello session_ ABSL_GUARDED_BY(mutex_);
  uint64_t incarnation_ ABSL_GUARDED_BY(mutex_) = 0;  // Changes whenever its state starts empty.
  uint64_t session_number_ ABSL_GUARDED_BY(mutex_) = 1;
  remote::Packed coordinator_status_ ABSL_GUARDED_BY(mutex_);
  // Those that wait for the coordinator's status.
  std::vector<std::shared_ptr<Client>> observers_ ABSL_GUARDED_BY(mutex_);
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_SESSION_SERVICE_H_
