#include "cc/server/session/client.h"

namespace shardwise::server {
namespace {

// A message this large holds up heartbeats, so the peer is told of it first.
constexpr int64_t kAnnouncedBytes = int64_t{4} << 20;

}  // namespace

void Client::Flush() noexcept {
  if (outbox_.empty()) return;
  if (closed_) return Close();
  try {
    const MutexLock lock(send_mutex_);
    if (outbox_.bytes() >= kAnnouncedBytes) {
      remote::FromServer notice;
      notice->set_bytes_following(outbox_.bytes());
      stream_->Send(notice.Seal());
    }
    stream_->Send(outbox_.Seal());
  } catch (...) {
    Close();
  }
}

void Client::Close() noexcept {
  outbox_ = {};
  if (!std::exchange(closed_, true)) stream_->Close(absl::CancelledError());
}

void Client::SendHeartbeat() {
  const MutexLock lock(send_mutex_);
  stream_->Send({});
}

}  // namespace shardwise::server
