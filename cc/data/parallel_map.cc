// A map whose function runs on several threads. All else stays on the reader's thread, which starts
// a call for each element that it is about to need, and takes the results in order.

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/functions.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

using Call = std::future<absl::StatusOr<Value>>;

// Threads of its own, since a function may wait for anything, and those of the pool must not.
class Callers {
 public:
  Callers() = default;
  Callers(const Callers&) = delete;
  Callers& operator=(const Callers&) = delete;

  // Waits for the calls in progress, and drops the rest.
  ~Callers() {
    {
      const std::lock_guard lock(shared_->mutex);
      shared_->stop = true;
    }
    shared_->changed.notify_all();
    for (std::thread& thread : threads_) {
      // A garbage collector may release the iterator from inside one of its own functions.
      thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
    }
  }

  // An element that failed gives its error.
  Call Start(const Map& stage, absl::StatusOr<Value> element) {
    if (static_cast<int64_t>(threads_.size()) < stage.recipe().settings[0]) {
      threads_.emplace_back(
          [shared = shared_, graph = stage.shared_from_this()] { shared->Run(); });
    }
    Task task([&stage, element = std::move(element)] {
      return element.ok() ? CatchAll([&] { return stage.Apply(*element); }) : element;
    });
    Call call = task.get_future();
    {
      const std::lock_guard lock(shared_->mutex);
      shared_->tasks.push_back(std::move(task));
    }
    shared_->changed.notify_one();
    return call;
  }

 private:
  using Task = std::packaged_task<absl::StatusOr<Value>()>;

  struct Shared {
    void Run() {
      while (true) {
        std::unique_lock lock(mutex);
        changed.wait(lock, [&] { return stop || !tasks.empty(); });
        if (stop) return;
        Task task = std::move(tasks.front());
        tasks.pop_front();
        lock.unlock();
        task();
      }
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Task> tasks;
    bool stop = false;
  };

  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::vector<std::thread> threads_;
};

class ParallelStream final : public Stream {
 public:
  ParallelStream(std::unique_ptr<Stream> input, const Map& stage)
      : input_(std::move(input)), stage_(stage) {}

 private:
  struct Started {
    Call call;
    std::optional<uint64_t> origin;  // Nothing if the input failed.
  };

  Result Produce(Walk& walk, bool want_value) override {
    if (!want_value && started_.empty()) return input_->Next(walk, false);
    const auto depth = static_cast<size_t>(stage_.recipe().settings[0]);
    while (want_value && !drained_ && started_.size() <= depth) {
      const Result next = input_->Next(walk, true);
      drained_ = IsLast(next);
      if (!next.ok()) {
        started_.push_back({callers_.Start(stage_, next.status()), std::nullopt});
      } else if (const std::optional<Element>& element = *next) {
        started_.push_back({callers_.Start(stage_, element->value), element->origin});
      }
    }
    if (started_.empty()) return std::nullopt;
    Started first = std::move(started_.front());
    started_.pop_front();
    absl::StatusOr<Value> result = first.call.get();
    // The function is not to blame for an element that nobody wanted, but the input may be.
    if (!result.ok() && (want_value || !first.origin)) return result.status();
    return Element{result.value_or(Value()), first.origin.value_or(0)};
  }

  const std::unique_ptr<Stream> input_;
  const Map& stage_;
  bool drained_ = false;
  std::deque<Started> started_;
  Callers callers_;
};

class ParallelMap final : public Map {
 public:
  using Map::Map;

  // The call starts only once the input has been told of as many elements as it looks ahead.
  void Expect(Walk& walk, uint64_t epoch, int64_t index) const override {
    input().Expect(walk, epoch, index);
    auto& state = walk.StateOf<State>(this);
    state.expected.push_back({epoch, index});
    if (state.expected.size() - state.started > static_cast<size_t>(input().length().lookahead)) {
      StartNext(walk, state);
    }
  }

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    auto& state = walk.StateOf<State>(this);
    std::deque<Expected>& expected = state.expected;
    const auto found = std::find_if(expected.begin(), expected.end(), [&](const Expected& one) {
      return one.epoch == epoch && one.index == index;
    });
    if (found == expected.end()) return Map::Fetch(walk, epoch, index);
    // Those before it belonged to a batch that failed.
    state.started -= std::min<size_t>(state.started, found - expected.begin());
    expected.erase(expected.begin(), found);
    if (state.started == 0) StartNext(walk, state);
    Call call = std::move(expected.front().call);
    expected.pop_front();
    --state.started;
    return call.get();
  }

 private:
  struct Expected {
    uint64_t epoch;
    int64_t index;
    Call call = {};
  };

  struct State {
    std::deque<Expected> expected;
    size_t started = 0;  // This many at the front have a call.
    Callers callers;
  };

  void StartNext(Walk& walk, State& state) const {
    Expected& next = state.expected[state.started];
    next.call = state.callers.Start(*this, input().Fetch(walk, next.epoch, next.index));
    ++state.started;
  }

  absl::StatusOr<Length> ComputeLength() const override {
    Length length = input().length();
    length.lookahead += setting(0);
    return length;
  }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<ParallelStream>(input().Open(epoch), *this);
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewParallelMap(Recipe recipe) {
  SW_RETURN_IF_ERROR(CheckParallelCalls(recipe.settings[0]));
  SW_ASSIGN_OR_RETURN(recipe.nest, CheckStatedSpec(recipe.nest));
  return std::make_shared<ParallelMap>(std::move(recipe));
}

}  // namespace shardwise::data
