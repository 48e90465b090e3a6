#include "tools/cli/cluster/stop_signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <csignal>
#include <initializer_list>

namespace shardwise::cli {
namespace {

pid_t owner;
sem_t caught;

void OnSignal(int number) {
  if (getpid() == owner) {
    sem_post(&caught);
  } else {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
}

}  // namespace

void CatchStopSignals() {
  owner = getpid();
  sem_init(&caught, 0, 0);
  struct sigaction action{};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
}

void AwaitStopSignal() {
  while (sem_wait(&caught) != 0) continue;
}

}  // namespace shardwise::cli
