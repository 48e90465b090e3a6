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

struct Event {
  void Run() const { (*static_cast<Completion*>(tag))(ok); }

  void* tag = nullptr;
  bool ok = false;
};

}  // namespace

struct EventLoop::State {
  void Run() {
    pthread_setname_np(pthread_self(), "shardwise-rpc");
    for (Event event; TakePolled(event) || queue->Next(&event.tag, &event.ok); event.Run()) {
      held_up_from.store(Steady::now() + kLongCompletion, std::memory_order_relaxed);
    }
  }

  bool TakePolled(Event& event) {
    const std::lock_guard lock(mutex);
    held_up_from.store(Steady::time_point::max(), std::memory_order_relaxed);
    if (polled.empty()) return false;
    event = polled.front();
    polled.pop_front();
    return true;
  }

  bool held_up() const { return held_up_from.load(std::memory_order_relaxed) < Steady::now(); }

  std::shared_ptr<grpc::CompletionQueue> queue;
  std::atomic<Steady::time_point> held_up_from = Steady::time_point::max();
  std::mutex mutex;          // While another thread has it, the loop begins no new completion.
  std::deque<Event> polled;  // What other threads took from the queue, and left for the loop.
};

EventLoop::EventLoop(std::shared_ptr<grpc::CompletionQueue> queue)
    : state_(std::make_shared<State>()) {
  state_->queue = std::move(queue);
  thread_ = std::thread([state = state_] { state->Run(); });
}

EventLoop::~EventLoop() {
  state_->queue->Shutdown();
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

grpc::CompletionQueue* EventLoop::queue() const { return state_->queue.get(); }

void EventLoop::RunIfHeldUp(Completion* completion) {
  if (!state_->held_up()) return;
  const std::lock_guard lock(state_->mutex);
  if (!state_->held_up()) return;
  std::deque<Event>& polled = state_->polled;
  for (Event event; queue()->AsyncNext(&event.tag, &event.ok, gpr_time_0(GPR_CLOCK_MONOTONIC)) ==
                    grpc::CompletionQueue::GOT_EVENT;) {
    polled.push_back(event);
  }
  const auto due = std::find_if(polled.begin(), polled.end(),
                                [&](const Event& event) { return event.tag == completion; });
  if (due == polled.end()) return;
  const Event event = *due;
  polled.erase(due);
  event.Run();
}

}  // namespace shardwise::rpc
