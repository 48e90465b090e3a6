#include "cc/server/ps/executor.h"

#include <future>
#include <numeric>

#include "cc/base/testing.h"

namespace shardwise::server {
namespace {

constexpr int64_t kLong = Executor::kQuickBytes + 1;

class Call final : public Executor::Job {
 public:
  Call(int64_t cost, std::function<void()> body) : cost_(cost), body_(std::move(body)) {}
  int64_t cost() const override { return cost_; }
  void Run() noexcept override { body_(); }

 private:
  const int64_t cost_;
  const std::function<void()> body_;
};

void Submit(Executor& executor, const std::shared_ptr<Executor::Strand>& strand, int64_t cost,
            std::function<void()> body) {
  executor.Submit(strand, std::make_unique<Call>(cost, std::move(body)));
  executor.RunQuickJobs();
}

TEST(Executor, AStrandKeepsItsOrderWhateverThreadsRunIt) {
  for (const int threads : {0, 1, 4}) {
    Executor executor(threads, [] {});
    std::vector<std::shared_ptr<Executor::Strand>> strands(5);
    for (auto& strand : strands) strand = std::make_shared<Executor::Strand>();
    std::vector<std::vector<int>> seen(strands.size());
    for (int i = 0; i < 200; ++i) {
      for (size_t s = 0; s < strands.size(); ++s) {
        Submit(executor, strands[s], (i + s) % 7 == 0 ? kLong : 1,
               [&, i, s] { seen[s].push_back(i); });
      }
    }
    std::vector<int> in_order(200);
    std::iota(in_order.begin(), in_order.end(), 0);
    std::vector<std::promise<void>> done(strands.size());
    for (size_t s = 0; s < strands.size(); ++s) {
      Submit(executor, strands[s], 1, [&, s] { done[s].set_value(); });
      done[s].get_future().wait();
      EXPECT_EQ(seen[s], in_order);
    }
    executor.Stop();
  }
}

TEST(Executor, ALongJobHoldsUpOnlyItsOwnStrand) {
  std::promise<void> release;
  std::promise<void> other_ran;
  std::promise<void> own_ran;
  Executor executor(2, [] {});
  const auto blocked = std::make_shared<Executor::Strand>();
  const auto free = std::make_shared<Executor::Strand>();
  Submit(executor, blocked, kLong, [&] { release.get_future().wait(); });
  Submit(executor, blocked, 1, [&] { own_ran.set_value(); });

  std::thread::id quick_thread;
  Submit(executor, free, 1, [&] { quick_thread = std::this_thread::get_id(); });
  EXPECT_EQ(quick_thread, std::this_thread::get_id());
  Submit(executor, free, kLong, [&] { other_ran.set_value(); });
  other_ran.get_future().wait();

  const std::future<void> own = own_ran.get_future();
  EXPECT_EQ(own.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  release.set_value();
  own.wait();
}

}  // namespace
}  // namespace shardwise::server
