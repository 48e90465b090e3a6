// The one order in which things happen to variables and iterators.
//
// Each change is a numbered entry: a commit with its draws, the creation or deletion of a shard, a
// snapshot, or a rewind. An entry goes to the servers that it concerns, in order, and is kept until
// they have all answered. An attempt commits at the instant that it becomes an entry.
//
//   const uint64_t attempt = log.Begin();
//   ...  // Its writes are staged on servers, and acknowledged.
//   SW_RETURN_IF_ERROR(log.Commit({attempt, servers}, on_applied));

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_COMMIT_LOG_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_COMMIT_LOG_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <unordered_map>
#include <vector>

#include "absl/types/span.h"
#include "cc/coordinator/commits/server_channel.h"
#include "cc/coordinator/common/ids.h"
#include "cc/coordinator/iterators/lender.h"
#include "cc/coordinator/membership/peer.h"

namespace shardwise::coordinator {

// Not thread-safe.
class CommitLog {
 public:
  struct Attempt {
    uint64_t number = 0;
    absl::Span<Peer* const> servers = {};  // Where it has staged writes, each named once.
    const Peer* worker = nullptr;          // Who drew the elements.
    Lender::Draws draws = {};
  };

  // Gets OK once every server has applied the commit. An error says that one did not answer or
  // could not apply it; the attempt has committed all the same. Never called from within Commit.
  using OnApplied = std::function<void(const absl::Status&)>;
  // A server has answered that it did not apply a commit, so its shards are wrong.
  using OnDiverged = std::function<void(Peer& server, const absl::Status& why)>;

  CommitLog(Ids& ids, Lender& lender, OnDiverged on_diverged)
      : ids_(ids), lender_(lender), on_diverged_(std::move(on_diverged)) {}

  // Attempts. Each that begins must be committed or dropped.

  uint64_t Begin();
  // Strikes off its draws, and has its servers apply its writes. If that is refused, nothing has
  // changed, and it is still to be dropped. Without servers, `on_applied` is not called.
  absl::Status Commit(const Attempt& attempt, OnApplied on_applied);
  void Drop(uint64_t attempt, absl::Span<Peer* const> servers);
  // For an attempt that may have staged writes anywhere.
  void DropEverywhere(uint64_t attempt);

  // The other entries.

  void Create(Peer& server, uint64_t shard, remote::Packed recipe, OnReply on_reply);
  // With `damage`, the server gives that error to whoever uses the shard.
  void Delete(Peer& server, uint64_t shard, const absl::Status& damage = absl::OkStatus());
  // Has each server keep these shards as they are now, for the save `checkpoint`. `on_reply` is
  // called for each server.
  using ShardsByServer = std::vector<std::pair<Peer*, std::vector<uint64_t>>>;
  void Snapshot(uint64_t checkpoint, const ShardsByServer& shards, const OnReply& on_reply);
  // Has every server drop its open attempts, and refuse workers of another generation.
  void Rewind(uint64_t generation);

  // Requests that are no entries, and come after all the entries so far.

  // Reads a shard as Ids::kReader or, for an `attempt` that has begun, stages a write.
  void Run(Peer& server, uint64_t shard, uint64_t attempt, remote::Packed operation,
           OnReply on_reply);
  // Any other request for a save or a restore. `on_reply` may be null.
  void Ask(Peer& server, wire::Request::Kind kind, uint64_t checkpoint, remote::Packed body,
           OnReply on_reply);
  // Does nothing but get an answer.
  void Ping(Peer& server, OnReply on_reply);

  // Commits and drops wait for this, to travel together.
  void Flush();
  // Call it now and then. It makes servers drop an attempt whose writes came after its Drop.
  void SendWatermarks();

  // What happens to the servers.

  void OnJoined(Peer& server);
  void OnUp(Peer& server, bool restarted);
  void OnReplies(Peer& server, remote::FromServer& message);
  // Fails all that wait for the server. It still gets its entries if it comes back.
  void GiveUp(Peer& server, const absl::Status& reason);

  uint64_t last_entry() const { return last_entry_; }
  // Whether the server has answered everything.
  bool caught_up(const Peer& server) const;

 private:
  struct Server {
    explicit Server(Peer& server) : peer(server), channel(server) {}

    Peer& peer;
    ServerChannel channel;
    wire::Request batch;  // The commits and drops since the last flush.
    uint64_t sent_watermark = 0;
    uint64_t first_valid_attempt = 0;  // Earlier ones staged on a process that has since restarted.
  };

  // A commit that some of its servers have yet to apply.
  struct Unapplied {
    size_t servers;
    OnApplied on_applied;
  };

  // Every attempt below this is committed or dropped.
  uint64_t Watermark() const { return open_.empty() ? ids_.next() : *open_.begin(); }
  void Send(Peer& server, wire::Request request, remote::Packed body, OnReply on_reply);
  void SendBatch(Server& server, bool even_if_empty = false);
  void SendRewind(Peer& server, uint64_t entry);
  void OnAnswered(absl::Span<const uint64_t> entries, const absl::Status& status);

  Ids& ids_;
  Lender& lender_;
  const OnDiverged on_diverged_;
  std::deque<Server> servers_;  // By index.
  std::set<uint64_t> open_;
  std::unordered_map<uint64_t, Unapplied> unapplied_;  // By entry.
  uint64_t last_entry_ = 0;
  uint64_t generation_ = 0;  // Since the first rewind.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_COMMIT_LOG_H_
