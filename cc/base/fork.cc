#include "cc/base/fork.h"

#include <pthread.h>

namespace shardwise {
namespace {

// Changes only in a new child, which has one thread.
int forks = 0;
pthread_rwlock_t delays = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { pthread_rwlock_wrlock(&delays); }, [] { pthread_rwlock_unlock(&delays); },
                   [] {
                     ++forks;
                     delays = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
                   });

}  // namespace

ForkWatch::ForkWatch() noexcept : forks_(forks) {}

bool ForkWatch::forked() const noexcept { return forks_ != forks; }

ForkDelay::ForkDelay() noexcept { pthread_rwlock_rdlock(&delays); }

ForkDelay::~ForkDelay() { pthread_rwlock_unlock(&delays); }

}  // namespace shardwise
