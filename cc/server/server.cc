#include "cc/server/server.h"

#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include "cc/base/status.h"
#include "cc/remote/link.h"
#include "cc/server/ps/parameter_server.h"
#include "cc/server/worker/worker.h"

namespace shardwise {

absl::StatusOr<std::shared_ptr<Server>> Server::Start(rpc::Role role, const std::string& address,
                                                      std::shared_ptr<rpc::Transport> transport,
                                                      const ServerOptions& options,
                                                      std::shared_ptr<rpc::Clock> clock) {
  if (options.memory_bytes < 0) return InvalidArgument("a server's memory cannot be negative");
  std::shared_ptr<Server> server(new Server());
  server->transport_ = std::move(transport);
  server->clock_ = std::move(clock);
  if (role == rpc::Role::kWorker) {
    server->service_ = server->worker_ =
        server::Worker::Create(server->transport_, server->clock_, options.memory_bytes);
  } else {
    server->service_ =
        server::NewParameterServer(server->clock_, options.memory_bytes, options.max_threads);
  }
  const auto accept = [service = server->service_](std::shared_ptr<rpc::Stream> stream) {
    return service->Accept(std::move(stream));
  };
  SW_ASSIGN_OR_RETURN(server->listener_, server->transport_->Listen(
                                             address.empty() ? "127.0.0.1:0" : address, accept));
  server->address_ = server->listener_->address();
  return server;
}

Server::~Server() {
  if (service_ != nullptr) Stop();
}

absl::StatusOr<std::unique_ptr<Task>> Server::TakeTask(absl::Duration timeout) {
  if (worker_ == nullptr) return FailedPrecondition("a parameter server has no tasks");
  const absl::Duration deadline = clock_->Now() + timeout;
  for (; std::shared_ptr<server::Attempt> attempt = worker_->Take(timeout);
       timeout = deadline - clock_->Now()) {
    if (std::unique_ptr<Task> task = Task::Prepare(worker_, std::move(attempt))) return task;
  }
  return nullptr;
}

bool Server::Run(absl::Duration timeout) {
  if (worker_ == nullptr) return service_->WaitUntilStopped(timeout);
  const absl::Duration deadline = clock_->Now() + timeout;
  do {
    const absl::StatusOr<std::unique_ptr<Task>> task = TakeTask(timeout);
    if (!task.ok() || *task == nullptr) break;
    (*task)
        ->Finish(
            CatchAll([&call = **task] { return call.function()->Call(call.scope(), call.args()); }))
        .IgnoreError();
    if (worker_->forked()) return true;  // The function forked, and this is its child.
    timeout = deadline - clock_->Now();
  } while (timeout > absl::ZeroDuration());
  return stopped();
}

void Server::Drain() { service_->Drain(); }

bool Server::stopped() const { return service_->WaitUntilStopped(absl::ZeroDuration()); }

void Server::Stop() { service_->Stop(); }

absl::StatusOr<Value> QueryStatus(rpc::Transport& transport, const std::string& address,
                                  absl::Duration timeout,
                                  const std::shared_ptr<rpc::Clock>& clock) {
  struct Query {
    std::mutex mutex;
    std::condition_variable changed;
    std::optional<absl::StatusOr<remote::FromServer>> answer;
  };
  const auto query = std::make_shared<Query>();
  remote::Link link;
  wire::Hello hello;
  hello.set_silence_limit_nanos(absl::ToInt64Nanoseconds(timeout));
  link.Open(transport, address, std::move(hello), [query](remote::Link::Event event) {
    const std::lock_guard lock(query->mutex);
    if (!query->answer) query->answer = std::move(event.message);
    query->changed.notify_all();
  });
  std::unique_lock lock(query->mutex);
  clock->Await(lock, query->changed, timeout, [&] { return query->answer.has_value(); });
  if (!query->answer) {
    return Error(absl::StatusCode::kDeadlineExceeded, address, " did not answer in ",
                 absl::FormatDuration(timeout));
  }
  SW_RETURN_IF_ERROR(query->answer->status());
  remote::FromServer& message = **query->answer;
  SW_RETURN_IF_ERROR(Annotate(remote::FromWire(message->refusal()), address));
  return remote::Unpack(message.Take(message->mutable_status()));
}

}  // namespace shardwise
