#include "cc/collective/thread_group.h"

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"

namespace shardwise {
namespace {

// Where ranks leave their buffers for each other. Once all have arrived, the last one copies.
class Switchboard {
 public:
  explicit Switchboard(int size) : send_(size), receive_(size) {}

  absl::Status AllToAll(int rank, absl::Span<const ConstBytes> send,
                        absl::Span<const MutableBytes> receive) {
    std::unique_lock<std::mutex> lock(mutex_);
    if (!departure_.ok()) return departure_;
    send_[rank] = send;
    receive_[rank] = receive;
    const uint64_t round = round_;
    if (++arrived_ == send_.size()) {
      outcome_ = Deliver();
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return round_ != round || !departure_.ok(); });
    return round_ != round ? outcome_ : departure_;
  }

  void Depart(int rank) {
    const std::lock_guard<std::mutex> lock(mutex_);
    departure_.Update(absl::UnavailableError(absl::StrCat("rank ", rank, " has left the group")));
    changed_.notify_all();
  }

 private:
  absl::Status Deliver() const {
    for (size_t from = 0; from < send_.size(); ++from) {
      for (size_t to = 0; to < send_.size(); ++to) {
        const ConstBytes source = send_[from][to];
        const MutableBytes target = receive_[to][from];
        if (source.size() != target.size()) {
          return absl::InternalError(absl::StrCat("rank ", from, " sent ", source.size(),
                                                  " bytes to rank ", to, ", which expected ",
                                                  target.size()));
        }
        std::copy(source.begin(), source.end(), target.begin());
      }
    }
    return absl::OkStatus();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<absl::Span<const ConstBytes>> send_;
  std::vector<absl::Span<const MutableBytes>> receive_;
  size_t arrived_ = 0;
  uint64_t round_ = 0;
  absl::Status outcome_;
  absl::Status departure_;
};

class ThreadGroup final : public Group {
 public:
  ThreadGroup(int rank, int size, std::shared_ptr<Switchboard> switchboard)
      : Group(rank, size), switchboard_(std::move(switchboard)) {}

 private:
  absl::Status DoAllToAll(absl::Span<const ConstBytes> send,
                          absl::Span<const MutableBytes> receive) override {
    return switchboard_->AllToAll(rank(), send, receive);
  }

  const std::shared_ptr<Switchboard> switchboard_;
};

}  // namespace

void RunOnThreadGroup(int size, const std::function<void(const std::shared_ptr<Group>&)>& body) {
  const auto switchboard = std::make_shared<Switchboard>(size);
  std::vector<std::thread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      body(std::make_shared<ThreadGroup>(rank, size, switchboard));
      switchboard->Depart(rank);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace shardwise
