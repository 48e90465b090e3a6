// A bounded queue between a stream's own thread and its reader. Errors and the end are entries too,
// so the reader sees exactly what it would have seen without the thread.

#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/stage.h"

namespace shardwise::data {
namespace {

// How often a prefetch thread that waits for another one checks whether it should stop.
constexpr std::chrono::milliseconds kStopCheckInterval{50};

struct Queue {
  struct Entry {
    Stream::Result next;
    int64_t ignored_errors;  // Since the entry before.
  };

  void Fill(const Stage& stage, Stream& source) {
    Walk walk(stage);
    walk.stop = &stop;
    for (bool more = true; more;) {
      Stream::Result next = Compute(source, walk);
      more = !Stream::IsLast(next);
      std::unique_lock lock(mutex);
      ready.push_back({std::move(next), std::exchange(walk.ignored_errors, 0)});
      changed.notify_all();
      changed.wait(lock, [&] { return stop || !more || ready.size() < depth; });
    }
  }

  static Stream::Result Compute(Stream& source, Walk& walk) {
    try {
      return source.Next(walk, true);
    } catch (const std::exception&) {
      return CurrentExceptionToStatus();
    }
  }

  size_t depth = 0;
  std::atomic<bool> stop = false;
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Entry> ready;
};

class PrefetchStream final : public Stream {
 public:
  PrefetchStream(const Stage& stage, std::unique_ptr<Stream> source, int64_t depth) {
    queue_->depth = depth;
    thread_ = std::thread(
        [queue = queue_, graph = stage.shared_from_this(), source = std::move(source)]() mutable {
          queue->Fill(*graph, *source);
          source = nullptr;  // Before the graph that it refers to.
        });
  }

  // Waits for the function call in progress, if any.
  ~PrefetchStream() override {
    {
      const std::lock_guard lock(queue_->mutex);
      queue_->stop = true;
    }
    queue_->changed.notify_all();
    // A garbage collector may release the iterator from inside one of its own functions.
    if (thread_.get_id() == std::this_thread::get_id()) {
      thread_.detach();
    } else {
      thread_.join();
    }
  }

  bool Wait(std::chrono::nanoseconds timeout) override {
    std::unique_lock lock(queue_->mutex);
    return queue_->changed.wait_for(lock, timeout,
                                    [&] { return drained_ || !queue_->ready.empty(); });
  }

 private:
  Result Produce(Walk& walk, bool /*want_value*/) override {
    while (walk.stop != nullptr && !Wait(kStopCheckInterval)) SW_RETURN_IF_ERROR(walk.CheckStop());
    std::unique_lock lock(queue_->mutex);
    queue_->changed.wait(lock, [&] { return !queue_->ready.empty(); });
    Result next = std::move(queue_->ready.front().next);
    walk.ignored_errors += queue_->ready.front().ignored_errors;
    queue_->ready.pop_front();
    drained_ = IsLast(next);
    lock.unlock();
    queue_->changed.notify_all();
    return next;
  }

  const std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  bool drained_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Stream> Stage::Prefetched(std::unique_ptr<Stream> source, int64_t depth) const {
  return std::make_unique<PrefetchStream>(*this, std::move(source), depth);
}

}  // namespace shardwise::data
