#include "cc/rpc/network.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <utility>
#include <variant>
#include <vector>

#include "cc/base/status.h"

namespace shardwise::rpc {
namespace {

struct Opening {};

// One stream. End 0 connected, and end 1 accepted.
struct Pipe {
  struct End {
    std::string host;
    Receiver receiver;
    std::deque<std::variant<Opening, Message, absl::Status>> arriving;
    bool scheduled = false;
  };

  std::array<End, 2> ends;
  bool closed = false;
  bool swallowing = false;
};

absl::Status Broken() { return absl::UnavailableError("the connection broke"); }

}  // namespace

// Receivers run only in Deliver, on the clock's one thread.
class Network::Fabric : public std::enable_shared_from_this<Fabric> {
 public:
  Fabric(const std::shared_ptr<Clock>& clock, uint64_t seed, absl::Duration max_delay)
      : clock_(clock), random_(seed), max_delay_(max_delay) {}

  std::shared_ptr<Stream> Connect(const std::string& from, const std::string& to,
                                  Receiver receiver) {
    const auto pipe = std::make_shared<Pipe>();
    pipe->ends[0].host = from;
    pipe->ends[0].receiver = std::move(receiver);
    pipe->ends[1].host = to;
    const std::lock_guard lock(mutex);
    pipes_.push_back(pipe);
    Push(pipe, 1, Opening());
    return std::make_shared<PipeEnd>(weak_from_this(), pipe, 0);
  }

  // These two need the lock.

  void BreakAll(const std::string& host, bool accepted_only) {
    for (const auto& pipe : pipes_) {
      if (pipe->ends[1].host == host || (!accepted_only && pipe->ends[0].host == host)) Break(pipe);
    }
  }

  void ScheduleAll() {
    for (const auto& pipe : pipes_) {
      for (const int side : {0, 1}) Schedule(pipe, side);
    }
  }

  std::mutex mutex;
  std::map<std::string, Transport::Acceptor> acceptors;
  std::set<std::string> frozen;
  std::set<std::string> dead;
  Judge judge;
  Tap tap;
  int64_t messages = 0;
  int64_t payload_bytes = 0;

 private:
  class PipeEnd final : public Stream {
   public:
    PipeEnd(std::weak_ptr<Fabric> fabric, const std::shared_ptr<Pipe>& pipe, int side)
        : fabric_(std::move(fabric)), pipe_(pipe), side_(side) {}

    void Send(Message message) override {
      for (Tensor& payload : message.payloads) {
        payload = Tensor::FromBytes(DType::kUint8, {payload.num_bytes()}, payload.bytes()).value();
      }
      With([&](Fabric& fabric, const auto& pipe) {
        fabric.Push(pipe, 1 - side_, std::move(message));
      });
    }

    void Close(absl::Status reason) override {
      With([&](Fabric& fabric, const auto& pipe) {
        pipe->ends[side_].arriving.clear();
        fabric.Push(pipe, side_, std::move(reason));
        fabric.Push(pipe, 1 - side_, Broken());
        pipe->closed = true;
      });
    }

   private:
    template <typename Action>
    void With(Action action) {
      const std::shared_ptr<Fabric> fabric = fabric_.lock();
      const std::shared_ptr<Pipe> pipe = pipe_.lock();
      if (fabric == nullptr || pipe == nullptr) return;
      const std::lock_guard lock(fabric->mutex);
      if (!pipe->closed) action(*fabric, pipe);
    }

    const std::weak_ptr<Fabric> fabric_;
    const std::weak_ptr<Pipe> pipe_;
    const int side_;
  };

  template <typename Event>
  void Push(const std::shared_ptr<Pipe>& pipe, int side, Event event) {
    pipe->ends[side].arriving.emplace_back(std::move(event));
    Schedule(pipe, side);
  }

  void Break(const std::shared_ptr<Pipe>& pipe) {
    pipe->closed = true;
    for (const int side : {0, 1}) {
      pipe->ends[side].arriving.clear();
      Push(pipe, side, Broken());
    }
  }

  void Schedule(const std::shared_ptr<Pipe>& pipe, int side) {
    Pipe::End& end = pipe->ends[side];
    const std::shared_ptr<Clock> clock = clock_.lock();
    if (clock == nullptr || end.arriving.empty() || std::exchange(end.scheduled, true)) return;
    clock->After(max_delay_ * static_cast<int64_t>(random_() % 1000) / 1000,
                 [weak = weak_from_this(), weak_pipe = std::weak_ptr(pipe), side] {
                   const std::shared_ptr<Fabric> self = weak.lock();
                   const std::shared_ptr<Pipe> live = weak_pipe.lock();
                   if (self != nullptr && live != nullptr) self->Deliver(live, side);
                 });
  }

  void Deliver(const std::shared_ptr<Pipe>& pipe, int side) {
    std::unique_lock lock(mutex);
    Pipe::End& end = pipe->ends[side];
    const std::string& from = pipe->ends[1 - side].host;
    end.scheduled = false;
    if (end.arriving.empty() || frozen.count(end.host) + frozen.count(from) > 0) return;
    auto event = std::move(end.arriving.front());
    end.arriving.pop_front();
    Schedule(pipe, side);
    if (std::holds_alternative<Opening>(event)) return Open(pipe, lock);
    if (auto* message = std::get_if<Message>(&event))
      return Arrive(pipe, side, std::move(*message), lock);

    const Receiver receiver = std::exchange(end.receiver, {});
    if (!pipe->ends[1 - side].receiver.on_close) {
      pipes_.erase(std::remove(pipes_.begin(), pipes_.end(), pipe), pipes_.end());
    }
    lock.unlock();
    if (receiver.on_close) receiver.on_close(std::get<absl::Status>(event));
  }

  void Open(const std::shared_ptr<Pipe>& pipe, std::unique_lock<std::mutex>& lock) {
    const auto listening = acceptors.find(pipe->ends[1].host);
    if (listening == acceptors.end() ||
        dead.count(pipe->ends[0].host) + dead.count(pipe->ends[1].host) > 0) {
      return Break(pipe);
    }
    const Transport::Acceptor acceptor = listening->second;
    lock.unlock();
    pipe->ends[1].receiver = acceptor(std::make_shared<PipeEnd>(weak_from_this(), pipe, 1));
  }

  void Arrive(const std::shared_ptr<Pipe>& pipe, int side, Message message,
              std::unique_lock<std::mutex>& lock) {
    if (pipe->swallowing) return;
    const int64_t number = messages++;
    for (const Tensor& payload : message.payloads) payload_bytes += payload.num_bytes();
    const Judge ask = judge;
    const Tap show = tap;
    lock.unlock();
    if (show) show(pipe->ends[1 - side].host, pipe->ends[side].host, message);
    const Fate fate =
        ask ? ask(number, pipe->ends[1 - side].host, pipe->ends[side].host) : Fate::kDeliver;
    lock.lock();
    pipe->swallowing = fate == Fate::kSwallow;
    if (fate == Fate::kBreak || fate == Fate::kLastWord) Break(pipe);
    lock.unlock();
    if (fate != Fate::kDeliver && fate != Fate::kLastWord) return;
    const Receiver& receiver = pipe->ends[side].receiver;
    if (receiver.admit) {
      for (Tensor& payload : message.payloads) {
        payload = receiver.admit(payload.num_bytes(), [&] {
          return Tensor::FromBytes(DType::kUint8, {payload.num_bytes()}, payload.bytes());
        });
      }
    }
    receiver.on_message(std::move(message));
  }

  const std::weak_ptr<Clock> clock_;
  std::mt19937_64 random_;
  const absl::Duration max_delay_;
  std::vector<std::shared_ptr<Pipe>> pipes_;
};

namespace {

class HostListener final : public Listener {
 public:
  HostListener(std::weak_ptr<Network::Fabric> fabric, std::string host)
      : fabric_(std::move(fabric)), host_(std::move(host)) {}

  ~HostListener() override {
    const auto fabric = fabric_.lock();
    if (fabric == nullptr) return;
    std::unique_lock lock(fabric->mutex);
    const auto acceptor = fabric->acceptors.extract(host_);
    fabric->BreakAll(host_, /*accepted_only=*/true);
    lock.unlock();
  }

  std::string address() const override { return host_; }

 private:
  const std::weak_ptr<Network::Fabric> fabric_;
  const std::string host_;
};

class HostTransport final : public Transport {
 public:
  HostTransport(std::shared_ptr<Network::Fabric> fabric, std::string host)
      : fabric_(std::move(fabric)), host_(std::move(host)) {}

  absl::StatusOr<std::unique_ptr<Listener>> Listen(const std::string& /*address*/,
                                                   Acceptor acceptor) override {
    const std::lock_guard lock(fabric_->mutex);
    if (!fabric_->acceptors.emplace(host_, std::move(acceptor)).second) {
      return Error(absl::StatusCode::kAlreadyExists, host_, " is listening already");
    }
    return std::make_unique<HostListener>(fabric_, host_);
  }

  std::shared_ptr<Stream> Connect(const std::string& address, Receiver receiver) override {
    return fabric_->Connect(host_, address, std::move(receiver));
  }

 private:
  const std::shared_ptr<Network::Fabric> fabric_;
  const std::string host_;
};

}  // namespace

Network::Network(const std::shared_ptr<Clock>& clock, uint64_t seed, absl::Duration max_delay)
    : fabric_(std::make_shared<Fabric>(clock, seed, max_delay)) {}

std::shared_ptr<Transport> Network::TransportOf(const std::string& host) {
  return std::make_shared<HostTransport>(fabric_, host);
}

void Network::SetJudge(Judge judge) {
  const std::lock_guard lock(fabric_->mutex);
  fabric_->judge = std::move(judge);
}

void Network::SetTap(Tap tap) {
  const std::lock_guard lock(fabric_->mutex);
  fabric_->tap = std::move(tap);
}

void Network::Freeze(const std::string& host, bool frozen) {
  const std::lock_guard lock(fabric_->mutex);
  if (frozen) {
    fabric_->frozen.insert(host);
  } else {
    fabric_->frozen.erase(host);
    fabric_->ScheduleAll();
  }
}

void Network::Kill(const std::string& host) {
  const std::lock_guard lock(fabric_->mutex);
  fabric_->dead.insert(host);
  fabric_->frozen.erase(host);
  fabric_->BreakAll(host, /*accepted_only=*/false);
}

int64_t Network::messages() const {
  const std::lock_guard lock(fabric_->mutex);
  return fabric_->messages;
}

int64_t Network::payload_bytes() const {
  const std::lock_guard lock(fabric_->mutex);
  return fabric_->payload_bytes;
}

}  // namespace shardwise::rpc
