#include "cc/coordinator/commits/commit_log.h"

#include <algorithm>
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

bool CommitLog::ReachesServers(const Attempt& attempt) const {
  if (!attempt.servers.empty()) return true;
  const auto is_named = [&](const wire::Element* draw) { return positions_.Has(draw->iterator()); };
  return in_job_ && (attempt.position != 0 ||
                     std::any_of(attempt.draws.begin(), attempt.draws.end(), is_named));
}

absl::Status CommitLog::Commit(const Attempt& attempt, OnApplied on_applied) {
  for (const Peer* server : attempt.servers) {
    if (server->gone()) return server->Unavailable();
    if (attempt.number < servers_[server->index()].first_valid_attempt) return Restarted(*server);
  }
  std::vector<Peer*> anchors;
  if (attempt.servers.empty() && ReachesServers(attempt)) {
    SW_ASSIGN_OR_RETURN(anchors, shards_->AnchorServers());
  }
  if (!attempt.draws.empty()) SW_RETURN_IF_ERROR(lender_.Commit(*attempt.worker, attempt.draws));
  open_.erase(attempt.number);
  const absl::Span<Peer* const> servers = anchors.empty() ? attempt.servers : anchors;
  if (servers.empty() && attempt.draws.empty()) return absl::OkStatus();
  const uint64_t entry = ++last_entry_;
  if (servers.empty()) return absl::OkStatus();
  ++commits_;
  const std::string note = in_job_ ? NoteOf(attempt, entry) : "";
  note_bytes_ += note.size();
  for (const Peer* peer : servers) {
    Server& server = servers_[peer->index()];
    server.batched.push_back(entry);
    if (anchors.empty()) {
      server.batch.add_commit(attempt.number);
      server.batch.add_entries(entry);
    }
    if (!in_job_) continue;
    server.batch.mutable_notes()->append(note);
    server.batch.set_last_note(entry);
  }
  unapplied_[entry] = {servers.size(), std::move(on_applied)};
  return absl::OkStatus();
}

// Also counts its elements.
std::string CommitLog::NoteOf(const Attempt& attempt, uint64_t entry) {
  note_.Clear();
  wire::Note& note = *note_.add_notes();
  note.set_entry(entry);
  note.set_attempt(attempt.number);
  if (attempt.position != 0) {
    wire::Note::Count& count = *note.add_counts();
    count.set_id(attempt.position);
    count.set_index(attempt.index);
  }
  for (const wire::Element* draw : attempt.draws) {
    if (!positions_.Has(draw->iterator())) continue;
    wire::Note::Count& count = *note.add_counts();
    count.set_id(draw->iterator());
    count.set_slot(draw->slot());
    count.set_index(draw->index());
    count.set_witness_position(draw->witness_position());
    count.set_witness_digest(draw->witness_digest());
  }
  for (const wire::Note::Count& count : note.counts()) positions_.Count(count);
  return note_.SerializeAsString();
}

void CommitLog::RaisePlacement() {
  ++placement_;
  placement_since_ = ids_.next();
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
  Ask(server, std::move(request), std::move(recipe), std::move(on_reply));
}

void CommitLog::Delete(Peer& server, uint64_t shard, const absl::Status& damage) {
  wire::Request request = NewRequest(wire::Request::DELETE, shard);
  request.add_entries(++last_entry_);
  if (!damage.ok()) remote::ToWire(damage, request.mutable_damage());
  Ask(server, std::move(request), {}, nullptr);
}

void CommitLog::Snapshot(uint64_t checkpoint, const ShardsByServer& shards, const OnReply& on_reply,
                         uint64_t mark, uint64_t since) {
  const uint64_t entry = ++last_entry_;
  for (const auto& [index, ids] : shards) {
    wire::Request request = NewRequest(wire::Request::SNAPSHOT);
    request.add_entries(entry);
    request.set_checkpoint(checkpoint);
    request.set_mark(mark);
    request.set_since(since);
    for (const uint64_t id : ids) request.add_shards(id);
    Ask(servers_[index].peer, std::move(request), {}, on_reply);
  }
}

void CommitLog::Rewind(uint64_t generation) {
  generation_ = generation;
  ++rewinds_;
  const uint64_t entry = ++last_entry_;
  for (Server& server : servers_) SendRewind(server.peer, entry);
}

void CommitLog::SendRewind(Peer& server, uint64_t entry) {
  wire::Request request = NewRequest(wire::Request::REWIND);
  request.add_entries(entry);
  request.set_generation(generation_);
  Ask(server, std::move(request), {}, nullptr);
}

void CommitLog::Run(Peer& server, uint64_t shard, uint64_t attempt, remote::Packed operation,
                    OnReply on_reply) {
  wire::Request request = NewRequest(wire::Request::RUN, shard);
  request.set_attempt(attempt);
  Ask(server, std::move(request), std::move(operation), std::move(on_reply));
}

void CommitLog::Ping(Peer& server, OnReply on_reply) {
  Ask(server, NewRequest(wire::Request::SETTLE), {}, std::move(on_reply));
}

void CommitLog::Ask(Peer& server, wire::Request request, remote::Packed body, OnReply on_reply) {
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
    if (server.peer.up() &&
        (server.sent_watermark != Watermark() || server.sent_record != record_)) {
      SendBatch(server, /*even_if_empty=*/true);
    }
  }
}

void CommitLog::SendBatch(Server& server, bool even_if_empty) {
  if (server.batched.empty() && server.batch.drop().empty() && !even_if_empty) return;
  wire::Request request = std::exchange(server.batch, {});
  request.set_kind(wire::Request::SETTLE);
  request.set_watermark(server.sent_watermark = Watermark());
  if (std::exchange(server.sent_record, record_) != record_) {
    request.set_record(record_);
    request.set_recorded_entry(recorded_entry_);
  }
  OnReply on_reply = [this, &peer = server.peer, entries = std::exchange(server.batched, {})](
                         const absl::StatusOr<remote::Packed>& reply) {
    OnSettled(peer, entries, reply.status());
  };
  server.channel.Send(std::move(request), {}, std::move(on_reply));
}

void CommitLog::OnSettled(const Peer& server, absl::Span<const uint64_t> entries,
                          const absl::Status& status) {
  if (status.ok() || shut_ || shards_->HasCopies(server)) return OnAnswered(entries, status);
  if (!gate_closed()) return OnAnswered(entries, absl::OkStatus());
  gate_.excused.insert(gate_.excused.end(), entries.begin(), entries.end());
}

void CommitLog::OnAnswered(absl::Span<const uint64_t> entries, const absl::Status& status) {
  for (const uint64_t entry : entries) {
    const auto commit = unapplied_.find(entry);
    if (commit == unapplied_.end()) continue;  // Another server has failed it.
    if (status.ok() && --commit->second.servers > 0) continue;
    unapplied_.extract(commit).mapped().on_applied(status);
  }
}

void CommitLog::Adopt(const Adoption& adoption) {
  in_job_ = true;
  generation_ = adoption.generation;
  record_ = adoption.record;
  last_entry_ = recorded_entry_ = adoption.last_entry;
  for (Server& server : servers_) {
    if (!server.peer.was_ever_up()) continue;
    wire::Request request;
    if (const auto kept = adoption.kept.find(server.peer.index()); kept != adoption.kept.end()) {
      request.mutable_shards()->Add(kept->second.begin(), kept->second.end());
      for (const auto& [entry, attempt] : adoption.commits) {
        request.add_entries(entry);
        request.add_commit(attempt);
      }
    }
    SendAdoption(server, std::move(request));
  }
}

void CommitLog::SendAdoption(Server& server, wire::Request request) {
  server.sent_adoption = true;
  request.set_kind(wire::Request::ADOPT);
  request.set_generation(generation_);
  request.set_record(record_);
  Ask(server.peer, std::move(request), {},
      [&server](const auto& /*reply*/) { server.adopted = true; });
}

void CommitLog::CloseGate() {
  if (!recording_) return;
  ++gate_.closings;
  for (Server& server : servers_) server.channel.SetPaused(true);
}

std::map<uint64_t, uint64_t> CommitLog::Unanswered() const {
  std::map<uint64_t, uint64_t> commits;
  for (const Server& server : servers_) {
    if (!shards_->HasCopies(server.peer)) continue;
    server.channel.ListCommits(commits);
    const wire::Request& batch = server.batch;
    for (int i = 0; i < batch.commit_size(); ++i) commits[batch.entries(i)] = batch.commit(i);
  }
  return commits;
}

void CommitLog::OnRecorded(uint64_t record, const Moment& moment) {
  record_ = record;
  recorded_entry_ = moment.entry;
  recorded_note_bytes_ = moment.note_bytes;
  gate_.recorded = moment.closings;
  if (gate_closed()) return;
  for (Server& server : servers_) server.channel.SetPaused(false);
  OnAnswered(std::exchange(gate_.excused, {}), absl::OkStatus());
}

void CommitLog::OnJoined(Peer& server) {
  servers_.emplace_back(server).channel.SetPaused(gate_closed());
}

void CommitLog::OnUp(Peer& server, bool restarted) {
  Server& state = servers_[server.index()];
  if (restarted) {
    if (shards_->HasCopies(server)) state.first_valid_attempt = ids_.next();
    state.batch.Clear();
    const std::vector<uint64_t> unsent = std::exchange(state.batched, {});
    state.channel.Reset(Restarted(server));
    OnSettled(server, unsent, Restarted(server));
  } else {
    state.channel.Resend();
  }
  if (in_job_ && (restarted || !state.sent_adoption)) {
    SendAdoption(state, {});
  } else if (restarted && generation_ != 0) {
    // A new session there may have begun with a hello from before the last rewind.
    SendRewind(server, ++last_entry_);
  }
}

void CommitLog::OnReplies(Peer& server, remote::FromServer& message) {
  ServerChannel& channel = servers_[server.index()].channel;
  for (const wire::Reply& reply : message->replies()) {
    if (reply.has_error() && channel.carries_commits(reply.id())) {
      shards_->OnDiverged(server, remote::FromWire(reply.error()));
    }
  }
  channel.OnReplies(message);
}

void CommitLog::GiveUp(Peer& server, const absl::Status& reason) {
  Server& state = servers_[server.index()];
  SendBatch(state);
  state.channel.GiveUp(reason);
}

void CommitLog::Shut(const absl::Status& reason) {
  shut_ = true;
  OnAnswered(std::exchange(gate_.excused, {}), reason);
  for (Server& server : servers_) GiveUp(server.peer, reason);
}

bool CommitLog::caught_up(const Peer& server) const {
  return servers_[server.index()].channel.caught_up();
}

}  // namespace shardwise::coordinator
