// A save that goes on in the background, and what makes sure that its failure is heard.

#ifndef SHARDWISE_CC_CHECKPOINT_SAVING_H_
#define SHARDWISE_CC_CHECKPOINT_SAVING_H_

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/fork.h"
#include "cc/base/mutex.h"

namespace shardwise {

// Thread-safe. If it ends with a failure that nobody was given, that goes to the standard error.
class Saving {
 public:
  // How to start a thread and to wait, as rpc::Clock does. By default, the system's ways.
  struct Threads {
    Threads();

    std::function<void(std::function<void()> body)> spawn;
    std::function<bool(std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
                       absl::Duration timeout, absl::FunctionRef<bool()> ready)>
        await;
  };

  // `write` is destroyed before the save counts as done.
  static std::shared_ptr<Saving> Start(std::string path, std::function<absl::Status()> write,
                                       Threads threads = {});
  // One that has succeeded already.
  static std::shared_ptr<Saving> Succeeded();

  Saving(const Saving&) = delete;
  Saving& operator=(const Saving&) = delete;
  ~Saving();

  // Whether it has ended, well or not.
  bool done() const;
  // False if time ran out. Every call gives its failure, if it has failed.
  absl::StatusOr<bool> Wait(absl::Duration timeout = absl::InfiniteDuration());

 private:
  friend class BackgroundSaves;

  Saving(std::string path, Threads threads)
      : path_(std::move(path)), threads_(std::move(threads)) {}

  // CANCELLED if the caller interrupts it.
  absl::StatusOr<bool> AwaitEnd(absl::Duration timeout);
  bool RunsOnThisThread() const;
  // Its failure, unless somebody has had that.
  absl::Status TakeUnheardFailure();

  const std::string path_;
  const Threads threads_;
  const ForkWatch fork_watch_;
  mutable Mutex mutex_;
  std::condition_variable ended_;
  std::thread::id thread_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);
  bool heard_ ABSL_GUARDED_BY(mutex_) = false;
};

// The saves of one coordinator, or of the process. Thread-safe.
class BackgroundSaves {
 public:
  // Starts a save as Saving::Start does, and keeps it.
  std::shared_ptr<Saving> Start(std::string path, std::function<absl::Status()> write,
                                Saving::Threads threads = {});
  // Waits for them all, and returns a failure that nobody has had yet.
  absl::Status Drain();

 private:
  Mutex mutex_;
  std::vector<std::shared_ptr<Saving>> saves_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_SAVING_H_
