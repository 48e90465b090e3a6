#include "cc/server/worker/server_links.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::server {
namespace {

constexpr int64_t kBytesPerRequest = 256;  // Besides its operation.

}  // namespace

ServerLinks::ServerLinks(std::shared_ptr<rpc::Transport> transport, remote::Link::Sink sink)
    : transport_(std::move(transport)), sink_(std::move(sink)) {}

void ServerLinks::SetAddress(const std::string& name, const std::string& address) {
  Server& server = servers_[name];
  if (server.address == address) return;
  server.address = address;
  Break(name, server, absl::UnavailableError("it has gone from its address"));
}

void ServerLinks::Send(const wire::Hello& session, const remote::VariableId& id,
                       remote::Packed operation, const std::shared_ptr<Request>& request) {
  Attempt& attempt = *request->attempt;
  const auto& staged = attempt.done.staged_on();
  if (request->writes && !attempt.task.immediate() &&
      std::find(staged.begin(), staged.end(), id.server) == staged.end()) {
    attempt.done.add_staged_on(id.server);
  }
  Server& server = servers_[id.server];
  server.unanswered[++last_request_] = request;
  if (request->writes) ++attempt.unanswered_writes;
  request->bytes = operation.size() + kBytesPerRequest;
  unanswered_bytes_ += request->bytes;
  const absl::Status sent = CatchAll([&] {
    if (server.address.empty()) return absl::UnavailableError("it has no address");
    Transmit(session, id, std::move(operation), attempt, server);
    return absl::OkStatus();
  });
  if (!sent.ok()) Break(id.server, server, sent);
}

void ServerLinks::Transmit(const wire::Hello& session, const remote::VariableId& id,
                           remote::Packed operation, const Attempt& attempt, Server& server) {
  const bool new_stream = !server.link.is_open();
  if (new_stream) {
    wire::Hello hello = session;
    hello.set_sender(wire::Hello::WORKER);
    hello.set_to_parameter_server(true);
    server.link.Open(*transport_, server.address, std::move(hello), sink_);
  }
  wire::Request& out = *server.link.outbox()->add_requests();
  out.set_id(last_request_);
  out.set_generation(session.generation());
  out.set_variable(id.number);
  out.set_attempt(attempt.task.immediate() ? 0 : attempt.task.attempt());
  for (const uint64_t writer : {server.writer_before, server.last_writer}) {
    if (new_stream && writer != 0) out.add_resumes(writer);
  }
  server.link.outbox().Put(std::move(operation), out.mutable_body());
  server.link.FlushIfLarge();
}

void ServerLinks::Flush() noexcept {
  for (auto& [name, server] : servers_) {
    try {
      server.link.Flush();
    } catch (...) {
      Break(name, server, CurrentExceptionToStatus());
    }
  }
}

void ServerLinks::OnEvent(remote::Link::Event& event) noexcept {
  for (auto& [name, server] : servers_) {
    try {
      if (!server.link.Accept(event)) continue;
      if (!event.message.ok()) return Break(name, server, event.message.status());
      OnMessage(name, server, *event.message);
    } catch (...) {
      Break(name, server, CurrentExceptionToStatus());
    }
  }
}

void ServerLinks::OnMessage(const std::string& name, Server& server, remote::FromServer& message) {
  if (message->has_refusal()) return Break(name, server, remote::FromWire(message->refusal()));
  for (wire::Reply& reply : *message->mutable_replies()) {
    absl::StatusOr<remote::Packed> result = remote::TakeReply(message, reply);
    const auto answered = server.unanswered.extract(reply.id());
    if (answered.empty()) continue;
    Request& request = *answered.mapped();
    if (reply.refused()) {
      Lose(request, name, result.status());
      continue;
    }
    Resolve(request, std::move(result));
    const wire::Task& task = request.attempt->task;
    if (request.writes && !task.immediate() && task.attempt() != server.last_writer) {
      server.writer_before = std::exchange(server.last_writer, task.attempt());
    }
  }
}

void ServerLinks::CheckPulses(absl::Duration interval) {
  for (auto& [name, server] : servers_) {
    if (const absl::Status pulse = server.link.CheckPulse(interval); !pulse.ok()) {
      Break(name, server, pulse);
    }
  }
}

void ServerLinks::Close() noexcept {
  const absl::Status why =
      CatchAll([] { return absl::CancelledError("the coordinator has gone"); });
  for (auto& [name, server] : servers_) Break(name, server, why);
  servers_.clear();
}

void ServerLinks::Resolve(Request& request, absl::StatusOr<remote::Packed> reply) noexcept {
  unanswered_bytes_ -= request.bytes;
  if (request.writes) {
    --request.attempt->unanswered_writes;
    if (!reply.ok()) request.attempt->Doom(wire::Done::FINISHED, reply.status());
  }
  request.reply = std::move(reply);
}

void ServerLinks::Lose(Request& request, const std::string& name,
                       const absl::Status& reason) noexcept {
  const absl::Status error = CatchAll([&] {
    if (request.attempt->doom.ok()) request.attempt->done.set_lost_server(name);
    return Error(absl::StatusCode::kUnavailable, "parameter server ", name,
                 " is unavailable: ", reason.message());
  });
  request.attempt->Doom(wire::Done::SERVER_LOST, error);
  Resolve(request, error);
}

void ServerLinks::Break(const std::string& name, Server& server,
                        const absl::Status& reason) noexcept {
  server.link.Close();
  for (const auto& [id, request] : std::exchange(server.unanswered, {})) {
    // Its write may reach the server after the attempt was dropped, so nothing must wait for it.
    if (request->attempt->task.attempt() == server.last_writer) {
      server.last_writer = std::exchange(server.writer_before, 0);
    }
    Lose(*request, name, reason);
  }
}

}  // namespace shardwise::server
