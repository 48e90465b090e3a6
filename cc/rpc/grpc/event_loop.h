#ifndef SHARDWISE_CC_RPC_GRPC_EVENT_LOOP_H_
#define SHARDWISE_CC_RPC_GRPC_EVENT_LOOP_H_

#include <grpc/grpc.h>

#include <functional>
#include <memory>
#include <thread>

namespace shardwise::rpc {

// The tag of a gRPC operation: what to do when it completes.
using Completion = std::function<void(bool ok)>;

// A thread that runs a queue's completions. Whoever has an operation pending holds the loop.
class EventLoop {
 public:
  EventLoop();
  // The last holder may let go inside a completion.
  ~EventLoop();

  grpc_completion_queue* queue() const;

  // If the loop has long been inside another completion, and this one is due, runs it here. gRPC
  // allows one write at a time, so otherwise a receiver that computes would stop all heartbeats.
  void RunIfHeldUp(Completion* completion);

 private:
  struct State;

  const std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_EVENT_LOOP_H_
