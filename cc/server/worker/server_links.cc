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

void ServerLinks::SetRoutes(const wire::ToServer& message) {
  for (const wire::Route& route : message.routes()) {
    routes_[route.shard()].assign(route.servers().begin(), route.servers().end());
    if (route.servers().empty()) routes_.erase(route.shard());
  }
  if (std::exchange(placement_, message.placement()) == message.placement()) return;
  for (auto& [name, server] : servers_) {
    const auto is_astray = [&, &name = name](const auto& unanswered) {
      const auto route = routes_.find(unanswered.second->shard);
      return route != routes_.end() &&
             std::count(route->second.begin(), route->second.end(), name) == 0;
    };
    if (std::any_of(server.unanswered.begin(), server.unanswered.end(), is_astray)) {
      Break(name, server, absl::UnavailableError("it was taken out of service"));
    }
  }
}

void ServerLinks::Send(const wire::Hello& session, const remote::VariableId& id,
                       remote::Packed operation, const std::shared_ptr<Request>& request) {
  request->shard = id.number;
  const auto route = routes_.find(id.number);
  if (route == routes_.end()) return SendTo(id.server, session, std::move(operation), request);
  const std::vector<std::string>& names = route->second;
  for (size_t i = 1; request->writes && i < names.size(); ++i) {
    SendTo(names[i], session, operation, std::make_shared<Request>(*request));
  }
  SendTo(names[0], session, std::move(operation), request);
}

void ServerLinks::SendTo(const std::string& name, const wire::Hello& session,
                         remote::Packed operation, const std::shared_ptr<Request>& request) {
  Attempt& attempt = *request->attempt;
  const auto& staged = attempt.done.staged_on();
  if (request->writes && !attempt.task.immediate() &&
      std::find(staged.begin(), staged.end(), name) == staged.end()) {
    if (staged.empty()) attempt.done.set_placement(placement_);
    attempt.done.add_staged_on(name);
  }
  Server& server = servers_[name];
  server.unanswered[++last_request_] = request;
  if (request->writes) ++attempt.unanswered_writes;
  request->bytes = operation.size() + kBytesPerRequest;
  unanswered_bytes_ += request->bytes;
  const absl::Status sent = CatchAll([&] {
    if (server.address.empty()) return absl::UnavailableError("it has no address");
    Transmit(session, *request, std::move(operation), server);
    return absl::OkStatus();
  });
  if (!sent.ok()) Break(name, server, sent);
}

void ServerLinks::Transmit(const wire::Hello& session, const Request& request,
                           remote::Packed operation, Server& server) {
  const Attempt& attempt = *request.attempt;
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
  out.set_variable(request.shard);
  if (request.may_be_stale) out.set_may_miss_from(attempt.may_miss_from);
  if (request.narrow_to) out.set_narrow_to(static_cast<int32_t>(*request.narrow_to));
  out.set_placement(placement_);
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
  routes_.clear();
  placement_ = 0;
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
