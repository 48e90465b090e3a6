#include "cc/base/fork.h"

#include <pthread.h>

namespace shardwise {
namespace {

// Changes only in a new child, which has one thread.
int forks = 0;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

ForkWatch::ForkWatch() noexcept : forks_(forks) {}

bool ForkWatch::forked() const noexcept { return forks_ != forks; }

}  // namespace shardwise
