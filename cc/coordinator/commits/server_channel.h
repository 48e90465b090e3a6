// The coordinator's requests to one parameter server.
//
// Requests are numbered and kept until they are answered. After a broken stream they are sent
// again, in order, and the server skips what it has done: so each takes effect exactly once.

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_SERVER_CHANNEL_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_SERVER_CHANNEL_H_

#include <cstdint>
#include <functional>
#include <map>

#include "absl/status/statusor.h"
#include "cc/coordinator/membership/peer.h"

namespace shardwise::coordinator {

// Runs under the coordinator's lock, exactly once.
using OnReply = std::function<void(const absl::StatusOr<remote::Packed>&)>;

// Not thread-safe.
class ServerChannel {
 public:
  explicit ServerChannel(Peer& server) : server_(server) {}

  // `on_reply` may be null.
  void Send(wire::Request request, remote::Packed body, OnReply on_reply);
  bool caught_up() const { return unanswered_.empty(); }
  // Whether the request is unanswered, and has commits in it.
  bool carries_commits(uint64_t request) const;
  // Adds the attempt of each commit that is unanswered, by its entry.
  void ListCommits(std::map<uint64_t, uint64_t>& commits) const;
  // While it is paused, new requests wait here.
  void SetPaused(bool paused);

  void OnReplies(remote::FromServer& message);
  // The same process has a new stream.
  void Resend();
  // Fails all that wait for an answer. What has been decided (commits, deletions, rewinds,
  // adoptions and releases) is still delivered if the server comes back.
  void GiveUp(const absl::Status& reason);
  // The same, but keeps nothing: the server has lost its state.
  void Reset(const absl::Status& reason);

 private:
  struct Unanswered {
    wire::Request request;
    remote::Packed body;
    OnReply on_reply;
  };

  void Transmit(const Unanswered& unanswered);
  void Fail(const absl::Status& reason, bool keep_decisions);

  Peer& server_;
  std::map<uint64_t, Unanswered> unanswered_;
  uint64_t last_request_ = 0;
  uint64_t last_let_through_ = UINT64_MAX;  // Lower only while it is paused.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_SERVER_CHANNEL_H_
