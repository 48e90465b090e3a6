#include "cc/coordinator/server_peer.h"

#include <utility>

#include "cc/base/status.h"

namespace shardwise::coordinator {

absl::Status ServerPeer::Health() const { return gone() ? Unavailable() : spoiled_; }

void ServerPeer::Spoil(absl::string_view how) {
  if (shards.empty()) return;
  spoiled_ = Error(absl::StatusCode::kUnavailable, "parameter server ", name, " ", how,
                   "; restore its variables from a checkpoint");
}

void ServerPeer::Send(wire::Request request, remote::Packed body, OnReply on_reply) {
  if (gone()) return on_reply(Unavailable());
  SealBatch();
  Append({std::move(request), std::move(body), {std::move(on_reply)}});
}

void ServerPeer::Commit(uint64_t attempt, OnReply on_applied) {
  commits_.push_back(attempt);
  on_applied_.push_back(std::move(on_applied));
}

void ServerPeer::Flush(uint64_t watermark) {
  watermark_ = watermark;
  if (!up()) return;
  SealBatch();
  link.Flush();
}

void ServerPeer::SendWatermark() {
  if (up() && sent_watermark_ != watermark_) SealBatch(/*even_if_empty=*/true);
}

void ServerPeer::Release(uint64_t variable) {
  if (shards.erase(variable) == 0) return;
  if (shards.empty()) Heal();
  Unanswered entry;
  entry.request.set_kind(wire::Request::DELETE);
  entry.request.set_variable(variable);
  Append(std::move(entry));
}

void ServerPeer::Rewind(uint64_t generation) {
  generation_ = generation;
  SealBatch();
  Unanswered entry;
  entry.request.set_kind(wire::Request::REWIND);
  entry.request.set_generation(generation);
  Append(std::move(entry));
}

void ServerPeer::OnUp(bool restarted) {
  if (restarted) {
    // A shard that is still being created is no loss: its creator gets the error.
    bool lost = false;
    for (auto& [id, shard] : shards) lost |= std::exchange(shard.exists, false);
    if (lost) Spoil("has restarted");
    commits_.clear();
    drops_.clear();
    const absl::Status reason =
        (lost ? spoiled_
              : Error(absl::StatusCode::kUnavailable, "parameter server ", name, " has restarted"));
    for (const OnReply& on_applied : std::exchange(on_applied_, {})) on_applied(reason);
    GiveUp(reason);
    unanswered_.clear();
  }
  for (const auto& [id, entry] : unanswered_) Transmit(entry);
  // Its session may have begun with a hello from before the last rewind.
  if (restarted && generation_ != 0) Rewind(generation_);
}

void ServerPeer::OnReplies(remote::FromServer& message) {
  for (wire::Reply& reply : *message->mutable_replies()) {
    const auto entry = unanswered_.extract(reply.id());
    if (entry.empty()) continue;
    absl::StatusOr<remote::Packed> result = remote::TakeReply(message, reply);
    if (!result.ok() && entry.mapped().request.kind() == wire::Request::SETTLE) {
      Spoil(absl::StrCat("could not apply a commit (", result.status().message(), ")"));
      if (!spoiled_.ok()) result = spoiled_;
    }
    for (const OnReply& on_reply : entry.mapped().on_reply) on_reply(result);
  }
}

void ServerPeer::GiveUp(const absl::Status& reason) {
  SealBatch();
  for (auto entry = unanswered_.begin(); entry != unanswered_.end();) {
    for (const OnReply& on_reply : std::exchange(entry->second.on_reply, {})) on_reply(reason);
    const wire::Request::Kind kind = entry->second.request.kind();
    const bool forget = kind == wire::Request::RUN || kind == wire::Request::CREATE;
    entry = forget ? unanswered_.erase(entry) : std::next(entry);
  }
}

int64_t ServerPeer::bytes() const {
  int64_t total = 0;
  for (const auto& [id, shard] : shards) total += shard.bytes;
  return total;
}

void ServerPeer::Append(Unanswered entry) {
  entry.request.set_id(++last_request_);
  if (up()) Transmit(entry);
  unanswered_.emplace(last_request_, std::move(entry));
}

void ServerPeer::Transmit(const Unanswered& entry) {
  wire::Request& request = *link.outbox()->add_requests();
  request = entry.request;
  link.outbox().Put(entry.body, request.mutable_body());
  link.FlushIfLarge();
}

void ServerPeer::SealBatch(bool even_if_empty) {
  if (commits_.empty() && drops_.empty() && !even_if_empty) return;
  sent_watermark_ = watermark_;
  Unanswered entry;
  entry.request.set_kind(wire::Request::SETTLE);
  entry.request.mutable_commit()->Add(commits_.begin(), commits_.end());
  entry.request.mutable_drop()->Add(drops_.begin(), drops_.end());
  entry.request.set_watermark(watermark_);
  entry.on_reply = std::exchange(on_applied_, {});
  commits_.clear();
  drops_.clear();
  Append(std::move(entry));
}

}  // namespace shardwise::coordinator
