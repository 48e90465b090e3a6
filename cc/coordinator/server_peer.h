// The coordinator's requests to one parameter server. Guarded by its lock.
//
// Requests are numbered and kept until they are answered. After a broken stream they are sent
// again, in order, and the server skips the writes that it has seen: so each lands exactly once.

#ifndef SHARDWISE_CC_COORDINATOR_SERVER_PEER_H_
#define SHARDWISE_CC_COORDINATOR_SERVER_PEER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/coordinator/peer.h"

namespace shardwise::coordinator {

class ServerPeer : public Peer {
 public:
  struct Shard {
    int64_t bytes = 0;
    bool exists = false;  // Not until it is created, nor after the server restarts.
  };
  // Runs under the lock, exactly once.
  using OnReply = std::function<void(const absl::StatusOr<remote::Packed>&)>;

  // Why its variables cannot be used now, if they cannot.
  absl::Status Health() const;
  // They stay unusable until a restore, or until all of them are released.
  void Spoil(absl::string_view how);
  void Heal() { spoiled_ = absl::OkStatus(); }

  void Send(wire::Request request, remote::Packed body, OnReply on_reply);
  // These two wait for the next Flush, to travel in one request.
  void Commit(uint64_t attempt, OnReply on_applied);
  void Drop(uint64_t attempt) { drops_.push_back(attempt); }
  // No attempt below `watermark` is still undecided.
  void Flush(uint64_t watermark);
  // Sends it even without a commit, to drop an attempt whose writes came after its Drop.
  void SendWatermark();

  // These two are delivered whenever the server is next up.
  void Release(uint64_t variable);
  void Rewind(uint64_t generation);
  // Whether every request has been answered.
  bool caught_up() const { return unanswered_.empty(); }

  void OnUp(bool restarted);
  void OnReplies(remote::FromServer& message);
  // Fails all that wait for an answer. Commits are still delivered if the server comes back.
  void GiveUp(const absl::Status& reason);

  int64_t bytes() const;

  std::map<uint64_t, Shard> shards;

 private:
  struct Unanswered {
    wire::Request request;
    remote::Packed body;
    std::vector<OnReply> on_reply;
  };

  void Append(Unanswered entry);
  void Transmit(const Unanswered& entry);
  void SealBatch(bool even_if_empty = false);

  std::map<uint64_t, Unanswered> unanswered_;
  uint64_t last_request_ = 0;
  std::vector<uint64_t> commits_;
  std::vector<OnReply> on_applied_;
  std::vector<uint64_t> drops_;
  uint64_t watermark_ = 0;
  uint64_t sent_watermark_ = 0;
  uint64_t generation_ = 0;  // Since the first rewind.
  absl::Status spoiled_;
};

using Servers = std::vector<std::unique_ptr<ServerPeer>>;

// Null if there is none of that name.
template <typename PeerType>
PeerType* FindPeer(const std::vector<std::unique_ptr<PeerType>>& peers, absl::string_view name) {
  for (const auto& peer : peers) {
    if (peer->name == name) return peer.get();
  }
  return nullptr;
}

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SERVER_PEER_H_
