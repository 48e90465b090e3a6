#include "cc/coordinator/commits/server_channel.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace shardwise::coordinator {
namespace {

// Whether it must reach the server even after its sender has stopped waiting.
bool IsDecision(const wire::Request& request) {
  const wire::Request::Kind kind = request.kind();
  return kind == wire::Request::SETTLE || kind == wire::Request::DELETE ||
         kind == wire::Request::REWIND || kind == wire::Request::RELEASE ||
         kind == wire::Request::ADOPT;
}

}  // namespace

void ServerChannel::Send(wire::Request request, remote::Packed body, OnReply on_reply) {
  const OnReply fail = server_.gone() ? std::exchange(on_reply, nullptr) : nullptr;
  if (!server_.gone() || IsDecision(request)) {
    request.set_id(++last_request_);
    const auto added = unanswered_.emplace_hint(
        unanswered_.end(), last_request_,
        Unanswered{std::move(request), std::move(body), std::move(on_reply)});
    if (server_.up()) Transmit(added->second);
  }
  if (fail) fail(server_.Unavailable());
}

bool ServerChannel::carries_commits(uint64_t request) const {
  const auto found = unanswered_.find(request);
  return found != unanswered_.end() && !found->second.request.commit().empty();
}

void ServerChannel::ListCommits(std::map<uint64_t, uint64_t>& commits) const {
  for (const auto& [id, unanswered] : unanswered_) {
    const wire::Request& request = unanswered.request;
    for (int i = 0; i < request.commit_size(); ++i) commits[request.entries(i)] = request.commit(i);
  }
}

void ServerChannel::SetPaused(bool paused) {
  if (paused) {
    last_let_through_ = std::min(last_let_through_, last_request_);
    return;
  }
  auto waiting = unanswered_.upper_bound(std::exchange(last_let_through_, UINT64_MAX));
  for (; waiting != unanswered_.end() && server_.up(); ++waiting) Transmit(waiting->second);
}

void ServerChannel::OnReplies(remote::FromServer& message) {
  for (wire::Reply& reply : *message->mutable_replies()) {
    const auto answered = unanswered_.extract(reply.id());
    if (answered.empty() || !answered.mapped().on_reply) continue;
    answered.mapped().on_reply(remote::TakeReply(message, reply));
  }
}

void ServerChannel::Resend() {
  for (const auto& [id, unanswered] : unanswered_) Transmit(unanswered);
}

void ServerChannel::GiveUp(const absl::Status& reason) { Fail(reason, /*keep_decisions=*/true); }

void ServerChannel::Reset(const absl::Status& reason) { Fail(reason, /*keep_decisions=*/false); }

void ServerChannel::Fail(const absl::Status& reason, bool keep_decisions) {
  std::vector<OnReply> waiting;  // Called last, since they may send more.
  for (auto at = unanswered_.begin(); at != unanswered_.end();) {
    if (at->second.on_reply) waiting.push_back(std::exchange(at->second.on_reply, nullptr));
    at = keep_decisions && IsDecision(at->second.request) ? std::next(at) : unanswered_.erase(at);
  }
  for (const OnReply& on_reply : waiting) on_reply(reason);
}

void ServerChannel::Transmit(const Unanswered& unanswered) {
  if (unanswered.request.id() > last_let_through_) return;
  remote::ToServer& outbox = server_.outbox();
  wire::Request& request = *outbox->add_requests();
  request = unanswered.request;
  if (!unanswered.body.bytes.empty()) outbox.Put(unanswered.body, request.mutable_body());
  server_.FlushIfLarge();
}

}  // namespace shardwise::coordinator
