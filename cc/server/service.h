// What workers and parameter servers share: greeting clients, following one coordinator's session,
// heartbeats, and status reports. One mutex guards this and the derived class.

#ifndef SHARDWISE_CC_SERVER_SERVICE_H_
#define SHARDWISE_CC_SERVER_SERVICE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/remote/envelope.h"
#include "cc/rpc/clock.h"
#include "cc/rpc/cluster.h"
#include "cc/rpc/transport.h"
#include "cc/rpc/waiters.h"

namespace shardwise::server {

// The server's end of a stream.
class Client {
 public:
  explicit Client(std::shared_ptr<rpc::Stream> stream) : stream_(std::move(stream)) {}

  // These two need the service's lock.
  remote::FromServer& outbox() {
    dirty_ = true;
    return outbox_;
  }
  void Flush();

  // These two do not, so that a long operation cannot silence the server.
  void SendHeartbeat();
  void Close() { stream_->Close(absl::CancelledError("the server closed the stream")); }

  // Under the service's lock: its hello was accepted, and it has not been replaced.
  bool admitted = false;

 private:
  const std::shared_ptr<rpc::Stream> stream_;
  std::mutex send_mutex_;
  remote::FromServer outbox_;
  bool dirty_ = false;
};

class Service : public std::enable_shared_from_this<Service> {
 public:
  Service(rpc::Role role, std::shared_ptr<rpc::Clock> clock);
  virtual ~Service() = default;

  rpc::Receiver Accept(std::shared_ptr<rpc::Stream> stream);

  void Drain();
  // Ends the session, and wakes whoever waits.
  void Stop();
  bool WaitUntilStopped(absl::Duration timeout);

 protected:
  using Counters = std::vector<std::pair<std::string, Value>>;

  // Holds the lock. At its end it calls Settle, wakes waiters, unlocks, and empties the trash.
  class Section {
   public:
    explicit Section(Service& service) : service_(service), lock_(service.mutex_) {}
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section();

    // Settles, then waits as Clock::Await does.
    bool Await(absl::Duration timeout, absl::FunctionRef<bool()> ready);

   private:
    Service& service_;
    std::unique_lock<std::mutex> lock_;
  };

  // Destroys `object` once the lock is released, since that may run a user's code.
  template <typename T>
  void Discard(T& object) {
    trash_.push_back(std::make_shared<T>(std::exchange(object, T())));
  }

  // All of these are called under the lock.
  virtual void ForgetSession() = 0;
  virtual void OnCoordinator(wire::Welcome& /*welcome*/) {}
  virtual void OnGone(const Client& client, bool was_coordinator) = 0;
  virtual void Handle(const std::shared_ptr<Client>& client, remote::ToServer& message) = 0;
  virtual void OnDrain() {}
  // Sends what is due, and notices the end of a drain.
  virtual void Settle() = 0;
  virtual Counters Describe() const = 0;

  const std::shared_ptr<rpc::Clock> clock_;
  std::shared_ptr<Client> coordinator_;  // Null while none is connected.
  wire::Hello session_;                  // The last coordinator's hello.
  uint64_t generation_ = 0;
  bool draining_ = false;
  bool stopped_ = false;

 private:
  void Receive(const std::shared_ptr<Client>& client, rpc::Message message);
  absl::Status Greet(const std::shared_ptr<Client>& client, const wire::Hello& hello);
  absl::Status GreetCoordinator(const std::shared_ptr<Client>& client, const wire::Hello& hello);
  absl::Status ReportStatus(Client& client);
  void Drop(std::shared_ptr<Client> client);
  void EndSession();

  const rpc::Role role_;
  std::mutex mutex_;
  rpc::Waiters waiters_;
  std::vector<std::shared_ptr<const void>> trash_;
  uint64_t incarnation_ = 0;
  remote::Packed coordinator_status_;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_SERVICE_H_
