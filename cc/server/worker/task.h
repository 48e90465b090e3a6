// One attempt at a function, in the hands of the thread that runs it.
//
//   while (std::unique_ptr<Task> task = server.TakeTask(timeout).value()) {
//     task->Finish(task->function()->Call(task->scope(), task->args())).IgnoreError();
//   }

#ifndef SHARDWISE_CC_SERVER_WORKER_TASK_H_
#define SHARDWISE_CC_SERVER_WORKER_TASK_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"

namespace shardwise {
namespace server {
struct Attempt;
class Worker;
}  // namespace server

// One caller at a time. Destroying an unfinished task fails it with ABORTED.
class Task {
 public:
  // Readies an attempt's arguments. Returns null if there is no function to call, because that
  // failed or the worker does the job itself; the attempt is then finished.
  static std::unique_ptr<Task> Prepare(std::shared_ptr<server::Worker> worker,
                                       std::shared_ptr<server::Attempt> attempt);

  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task();

  const std::shared_ptr<Function>& function() const { return function_; }
  const Value& args() const { return args_; }
  // Variables and iterators count for this attempt when they are used in this scope.
  const Scope& scope() const { return scope_; }

  // Copies the result and reports it, without waiting. A variable in it is read first.
  // FAILED_PRECONDITION the second time.
  absl::Status Finish(const absl::StatusOr<Value>& result);

 private:
  Task(std::shared_ptr<server::Worker> worker, std::shared_ptr<server::Attempt> attempt);

  absl::Status ReadArguments();
  absl::StatusOr<Value> RunBuiltin() const;

  const std::shared_ptr<server::Worker> worker_;
  const std::shared_ptr<server::Attempt> attempt_;
  std::shared_ptr<Function> function_;
  Value args_;
  Scope scope_;
  bool finished_ = false;
};

// A dict of "worker", "attempt" and "cancelled" inside a scheduled function, and otherwise none.
Value DescribeCurrentTask(const Scope& scope);

}  // namespace shardwise

#endif  // SHARDWISE_CC_SERVER_WORKER_TASK_H_
