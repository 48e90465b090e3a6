#include "cc/coordinator/commits/commit_log.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise::coordinator {
namespace {

absl::Status Restarted(const Peer& server) {
  return Error(absl::StatusCode::kUnavailable, "parameter server ", server.name(),
               " has restarted; restore its variables from a checkpoint");
}

wire::Request NewRequest(wire::Request::Kind kind, uint64_t shard = 0) {
  wire::Request request;
  request.set_kind(kind);
  request.set_variable(shard);
  return request;
}

}  // namespace

uint64_t CommitLog::Begin() { return *open_.insert(open_.end(), ids_.New()); }

absl::Status CommitLog::Commit(const Attempt& attempt, OnApplied on_applied) {
  for (const Peer* server : attempt.servers) {
    if (server->gone()) return server->Unavailable();
    if (attempt.number < servers_[server->index()].first_valid_attempt) return Restarted(*server);
  }
  if (!attempt.draws.empty()) SW_RETURN_IF_ERROR(lender_.Commit(*attempt.worker, attempt.draws));
  open_.erase(attempt.number);
  if (attempt.servers.empty() && attempt.draws.empty()) return absl::OkStatus();
  const uint64_t entry = ++last_entry_;
  for (const Peer* server : attempt.servers) {
    wire::Request& batch = servers_[server->index()].batch;
    batch.add_commit(attempt.number);
    batch.add_entries(entry);
  }
  if (!attempt.servers.empty()) unapplied_[entry] = {attempt.servers.size(), std::move(on_applied)};
  return absl::OkStatus();
}

void CommitLog::Drop(uint64_t attempt, absl::Span<Peer* const> servers) {
  open_.erase(attempt);
  for (const Peer* server : servers) servers_[server->index()].batch.add_drop(attempt);
}

void CommitLog::DropEverywhere(uint64_t attempt) {
  open_.erase(attempt);
  for (Server& server : servers_) server.batch.add_drop(attempt);
}

void CommitLog::Create(Peer& server, uint64_t shard, remote::Packed recipe, OnReply on_reply) {
  wire::Request request = NewRequest(wire::Request::CREATE, shard);
  request.add_entries(++last_entry_);
  Send(server, std::move(request), std::move(recipe), std::move(on_reply));
}

void CommitLog::Delete(Peer& server, uint64_t shard, const absl::Status& damage) {
  wire::Request request = NewRequest(wire::Request::DELETE, shard);
  request.add_entries(++last_entry_);
  if (!damage.ok()) remote::ToWire(damage, request.mutable_damage());
  Send(server, std::move(request), {}, nullptr);
}

void CommitLog::Snapshot(uint64_t checkpoint, const ShardsByServer& shards,
                         const OnReply& on_reply) {
  const uint64_t entry = ++last_entry_;
  for (const auto& [server, ids] : shards) {
    wire::Request request = NewRequest(wire::Request::SNAPSHOT);
    request.add_entries(entry);
    request.set_checkpoint(checkpoint);
    for (const uint64_t id : ids) request.add_shards(id);
    Send(*server, std::move(request), {}, on_reply);
  }
}

void CommitLog::Ask(Peer& server, wire::Request::Kind kind, uint64_t checkpoint,
                    remote::Packed body, OnReply on_reply) {
  wire::Request request = NewRequest(kind);
  request.set_checkpoint(checkpoint);
  Send(server, std::move(request), std::move(body), std::move(on_reply));
}

void CommitLog::Rewind(uint64_t generation) {
  generation_ = generation;
  const uint64_t entry = ++last_entry_;
  for (Server& server : servers_) SendRewind(server.peer, entry);
}

void CommitLog::SendRewind(Peer& server, uint64_t entry) {
  wire::Request request = NewRequest(wire::Request::REWIND);
  request.add_entries(entry);
  request.set_generation(generation_);
  Send(server, std::move(request), {}, nullptr);
}

void CommitLog::Run(Peer& server, uint64_t shard, uint64_t attempt, remote::Packed operation,
                    OnReply on_reply) {
  wire::Request request = NewRequest(wire::Request::RUN, shard);
  request.set_attempt(attempt);
  Send(server, std::move(request), std::move(operation), std::move(on_reply));
}

void CommitLog::Ping(Peer& server, OnReply on_reply) {
  Send(server, NewRequest(wire::Request::SETTLE), {}, std::move(on_reply));
}

void CommitLog::Send(Peer& server, wire::Request request, remote::Packed body, OnReply on_reply) {
  Server& state = servers_[server.index()];
  SendBatch(state);
  state.channel.Send(std::move(request), std::move(body), std::move(on_reply));
}

void CommitLog::Flush() {
  for (Server& server : servers_) {
    if (server.peer.up()) SendBatch(server);
  }
}

void CommitLog::SendWatermarks() {
  for (Server& server : servers_) {
    if (server.peer.up() && server.sent_watermark != Watermark()) {
      SendBatch(server, /*even_if_empty=*/true);
    }
  }
}

void CommitLog::SendBatch(Server& server, bool even_if_empty) {
  if (server.batch.commit().empty() && server.batch.drop().empty() && !even_if_empty) return;
  wire::Request request = std::exchange(server.batch, {});
  request.set_kind(wire::Request::SETTLE);
  request.set_watermark(server.sent_watermark = Watermark());
  OnReply on_reply =
      [this, entries = std::vector(request.entries().begin(), request.entries().end())](
          const absl::StatusOr<remote::Packed>& reply) { OnAnswered(entries, reply.status()); };
  server.channel.Send(std::move(request), {}, std::move(on_reply));
}

void CommitLog::OnAnswered(absl::Span<const uint64_t> entries, const absl::Status& status) {
  for (const uint64_t entry : entries) {
    const auto commit = unapplied_.find(entry);
    if (commit == unapplied_.end()) continue;  // Another server has failed it.
    if (status.ok() && --commit->second.servers > 0) continue;
    unapplied_.extract(commit).mapped().on_applied(status);
  }
}

void CommitLog::OnJoined(Peer& server) { servers_.emplace_back(server); }

void CommitLog::OnUp(Peer& server, bool restarted) {
  Server& state = servers_[server.index()];
  if (restarted) {
    state.first_valid_attempt = ids_.next();
    const wire::Request unsent = std::exchange(state.batch, {});
    state.channel.Reset(Restarted(server));
    OnAnswered(unsent.entries(), Restarted(server));
  } else {
    state.channel.Resend();
  }
  // A new session there may have begun with a hello from before the last rewind.
  if (restarted && generation_ != 0) SendRewind(server, ++last_entry_);
}

void CommitLog::OnReplies(Peer& server, remote::FromServer& message) {
  ServerChannel& channel = servers_[server.index()].channel;
  for (const wire::Reply& reply : message->replies()) {
    if (reply.has_error() && channel.carries_commits(reply.id())) {
      on_diverged_(server, remote::FromWire(reply.error()));
    }
  }
  channel.OnReplies(message);
}

void CommitLog::GiveUp(Peer& server, const absl::Status& reason) {
  Server& state = servers_[server.index()];
  SendBatch(state);
  state.channel.GiveUp(reason);
}

bool CommitLog::caught_up(const Peer& server) const {
  return servers_[server.index()].channel.caught_up();
}

}  // namespace shardwise::coordinator
