#include "cc/checkpoint/saving.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"

namespace shardwise {

Saving::Threads::Threads()
    : spawn([](std::function<void()> body) { std::thread(std::move(body)).detach(); }),
      await([](std::unique_lock<std::mutex>& lock, std::condition_variable& changed,
               absl::Duration timeout, absl::FunctionRef<bool()> ready) {
        return changed.wait_for(lock, absl::ToChronoNanoseconds(timeout), ready);
      }) {}

std::shared_ptr<Saving> Saving::Start(std::string path, std::function<absl::Status()> write,
                                      Threads threads) {
  std::shared_ptr<Saving> saving(new Saving(std::move(path), std::move(threads)));
  saving->threads_.spawn([saving, write = std::move(write)]() mutable {
    MutexLock lock(saving->mutex_);
    saving->thread_ = std::this_thread::get_id();
    lock.Unlock();
    absl::Status outcome = CatchAll([&] { return write(); });
    write = nullptr;
    lock.Lock();
    saving->thread_ = {};
    saving->outcome_ = std::move(outcome);
    saving->ended_.notify_all();
  });
  return saving;
}

std::shared_ptr<Saving> Saving::Succeeded() {
  std::shared_ptr<Saving> saving(new Saving("", {}));
  const MutexLock lock(saving->mutex_);
  saving->outcome_ = absl::OkStatus();
  return saving;
}

Saving::~Saving() {
  if (fork_watch_.forked() || heard_ || !outcome_ || outcome_->ok()) return;
  (void)std::fprintf(stderr, "shardwise: the save to %s has failed: %.*s\n", path_.c_str(),
                     static_cast<int>(outcome_->message().size()), outcome_->message().data());
}

bool Saving::done() const {
  if (fork_watch_.forked()) return true;
  const MutexLock lock(mutex_);
  return outcome_.has_value();
}

bool Saving::RunsOnThisThread() const {
  const MutexLock lock(mutex_);
  return thread_ == std::this_thread::get_id();
}

absl::StatusOr<bool> Saving::AwaitEnd(absl::Duration timeout) {
  const absl::Duration slice = absl::FromChrono(kInterruptInterval);
  const auto has_ended = [this] {
    mutex_.AssumeHeld();
    return outcome_.has_value();
  };
  while (true) {
    MutexLock lock(mutex_);
    if (threads_.await(lock.native(), ended_, std::min(timeout, slice), has_ended)) return true;
    lock.Unlock();
    if ((timeout -= slice) <= absl::ZeroDuration()) return false;
    if (Interrupted())
      return Error(absl::StatusCode::kCancelled, "interrupted while waiting for the save to ",
                   path_);
  }
}

absl::StatusOr<bool> Saving::Wait(absl::Duration timeout) {
  if (fork_watch_.forked())
    return FailedPrecondition("the save belongs to the process that forked this one");
  if (RunsOnThisThread())
    return FailedPrecondition("a save's progress function cannot wait for that save");
  SW_ASSIGN_OR_RETURN(const bool ended, AwaitEnd(timeout));
  if (!ended) return false;
  const MutexLock lock(mutex_);
  heard_ = true;
  SW_RETURN_IF_ERROR(outcome_.value_or(absl::OkStatus()));
  return true;
}

absl::Status Saving::TakeUnheardFailure() {
  const MutexLock lock(mutex_);
  if (!outcome_ || heard_) return absl::OkStatus();
  absl::Status failure =
      Annotate(*outcome_, absl::StrCat("the earlier save to ", path_, " has failed"));
  heard_ = true;
  return failure;
}

std::shared_ptr<Saving> BackgroundSaves::Start(std::string path,
                                               std::function<absl::Status()> write,
                                               Saving::Threads threads) {
  const MutexLock lock(mutex_);
  saves_.reserve(saves_.size() + 1);
  return saves_.emplace_back(Saving::Start(std::move(path), std::move(write), std::move(threads)));
}

absl::Status BackgroundSaves::Drain() {
  MutexLock lock(mutex_);
  const std::vector<std::shared_ptr<Saving>> saves = saves_;
  lock.Unlock();
  const auto is_ours = [](const Saving& saving) {
    return !saving.fork_watch_.forked() && !saving.RunsOnThisThread();
  };
  for (const std::shared_ptr<Saving>& saving : saves) {
    if (is_ours(*saving)) SW_RETURN_IF_ERROR(saving->AwaitEnd(absl::InfiniteDuration()).status());
  }
  for (const std::shared_ptr<Saving>& saving : saves) {
    if (!is_ours(*saving)) continue;
    SW_RETURN_IF_ERROR(saving->TakeUnheardFailure());
    const MutexLock again(mutex_);
    saves_.erase(std::remove(saves_.begin(), saves_.end(), saving), saves_.end());
  }
  return absl::OkStatus();
}

}  // namespace shardwise
