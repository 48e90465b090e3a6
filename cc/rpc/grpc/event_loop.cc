#include "cc/rpc/grpc/event_loop.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <utility>

namespace shardwise::rpc {
namespace {

using Steady = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kLongCompletion(20);

void Complete(const grpc_event& event) {
  (*static_cast<Completion*>(event.tag))(event.success != 0);
}

}  // namespace

struct EventLoop::State {
  ~State() { grpc_completion_queue_destroy(queue); }

  void Run() {
    pthread_setname_np(pthread_self(), "shardwise-rpc");
    for (grpc_event event; TakePolled(event) || Take(gpr_inf_future, event); Complete(event)) {
      held_up_from.store(Steady::now() + kLongCompletion, std::memory_order_relaxed);
    }
  }

  bool Take(gpr_timespec (*deadline)(gpr_clock_type), grpc_event& event) const {
    event = grpc_completion_queue_next(queue, deadline(GPR_CLOCK_MONOTONIC), nullptr);
    return event.type == GRPC_OP_COMPLETE;
  }

  bool TakePolled(grpc_event& event) {
    const std::lock_guard lock(mutex);
    held_up_from.store(Steady::time_point::max(), std::memory_order_relaxed);
    if (polled.empty()) return false;
    event = polled.front();
    polled.pop_front();
    return true;
  }

  bool held_up() const { return held_up_from.load(std::memory_order_relaxed) < Steady::now(); }

  grpc_completion_queue* const queue = grpc_completion_queue_create_for_next(nullptr);
  std::atomic<Steady::time_point> held_up_from = Steady::time_point::max();
  std::mutex mutex;               // While another thread has it, the loop begins no new completion.
  std::deque<grpc_event> polled;  // What other threads took from the queue, and left for the loop.
};

EventLoop::EventLoop() : state_(std::make_shared<State>()) {
  thread_ = std::thread([state = state_] { state->Run(); });
}

EventLoop::~EventLoop() {
  grpc_completion_queue_shutdown(state_->queue);
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

grpc_completion_queue* EventLoop::queue() const { return state_->queue; }

void EventLoop::RunIfHeldUp(Completion* completion) {
  if (!state_->held_up()) return;
  const std::lock_guard lock(state_->mutex);
  if (!state_->held_up()) return;
  std::deque<grpc_event>& polled = state_->polled;
  for (grpc_event event; state_->Take(gpr_time_0, event);) polled.push_back(event);
  const auto due = std::find_if(polled.begin(), polled.end(),
                                [&](const grpc_event& event) { return event.tag == completion; });
  if (due == polled.end()) return;
  const grpc_event event = *due;
  polled.erase(due);
  Complete(event);
}

}  // namespace shardwise::rpc
