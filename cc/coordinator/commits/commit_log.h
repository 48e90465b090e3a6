// The one order in which things happen to variables and iterators.
//
// Each change is a numbered entry: a commit with its draws, the creation or deletion of a shard, a
// snapshot, or a rewind. An entry goes to the servers that it concerns, in order, and is kept until
// they have all answered. An attempt commits at the instant that it becomes an entry. In a job,
// servers keep a note of each commit for the next coordinator: see docs/protocol.md.
//
//   const uint64_t attempt = log.Begin();
//   ...  // Its writes are staged on servers, and acknowledged.
//   SW_RETURN_IF_ERROR(log.Commit({attempt, servers}, on_applied));

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_COMMIT_LOG_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_COMMIT_LOG_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/types/span.h"
#include "cc/coordinator/commits/server_channel.h"
#include "cc/coordinator/common/ids.h"
#include "cc/coordinator/iterators/lender.h"
#include "cc/coordinator/iterators/positions.h"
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
    uint64_t position = 0;  // A named map or `once`, of which it counts the element `index`.
    int64_t index = 0;
  };

  // Gets OK once every server has applied the commit. An error says that one did not answer or
  // could not apply it; the attempt has committed all the same. Never called from within Commit.
  using OnApplied = std::function<void(const absl::Status&)>;

  // What the log needs of the catalog.
  class Shards {
   public:
    virtual ~Shards() = default;
    // A server has answered that it did not apply a commit, so its shards are wrong.
    virtual void OnDiverged(Peer& server, const absl::Status& why) = 0;
    // If not, no commit needs its answer.
    virtual bool HasCopies(const Peer& server) const = 0;
    // Those that keep the notes of a job's commits that wrote nothing.
    virtual absl::StatusOr<std::vector<Peer*>> AnchorServers() const = 0;
  };

  CommitLog(Ids& ids, Lender& lender, Positions& positions)
      : ids_(ids), lender_(lender), positions_(positions) {}
  void SetShards(Shards& shards) { shards_ = &shards; }

  // Attempts. Each that begins must be committed or dropped.

  uint64_t Begin();
  // Strikes off its draws, and has its servers apply its writes. If that is refused, nothing has
  // changed, and it is still to be dropped. `on_applied` is called only if ReachesServers.
  absl::Status Commit(const Attempt& attempt, OnApplied on_applied);
  bool ReachesServers(const Attempt& attempt) const;
  void Drop(uint64_t attempt, absl::Span<Peer* const> servers);
  // For an attempt that may have staged writes anywhere.
  void DropEverywhere(uint64_t attempt);

  // The version of the placement. An attempt may commit only if it has staged all its writes under
  // the present one.
  uint64_t placement() const { return placement_; }
  void RaisePlacement();
  bool placement_changed_since(uint64_t attempt) const { return attempt < placement_since_; }

  // The other entries.

  void Create(Peer& server, uint64_t shard, remote::Packed recipe, OnReply on_reply);
  // With `damage`, the server gives that error to whoever uses the shard.
  void Delete(Peer& server, uint64_t shard, const absl::Status& damage = absl::OkStatus());
  // Has each server keep these shards as they are now, for the save `checkpoint`. `on_reply` is
  // called for each server. `mark` and `since` are as in a wire::Request.
  using ShardsByServer = std::map<int, std::vector<uint64_t>>;  // By the index of the server.
  void Snapshot(uint64_t checkpoint, const ShardsByServer& shards, const OnReply& on_reply,
                uint64_t mark = 0, uint64_t since = 0);
  // Has every server drop its open attempts, and refuse workers of another generation.
  void Rewind(uint64_t generation);

  // Requests that are no entries, and come after all the entries so far.

  // Reads a shard as Ids::kReader or, for an `attempt` that has begun, stages a write.
  void Run(Peer& server, uint64_t shard, uint64_t attempt, remote::Packed operation,
           OnReply on_reply);
  // Any other request. `on_reply` may be null.
  void Ask(Peer& server, wire::Request request, remote::Packed body, OnReply on_reply);
  // Does nothing but get an answer.
  void Ping(Peer& server, OnReply on_reply);

  // Commits and drops wait for this, to travel together.
  void Flush();
  // Call it now and then. It makes servers drop an attempt whose writes came after its Drop.
  void SendWatermarks();

  // A job.

  // What a new coordinator tells the servers before all else. Those that come later keep nothing.
  struct Adoption {
    uint64_t generation = 0;
    uint64_t record = 0;                        // The number of the next.
    uint64_t last_entry = 0;                    // Of the earlier coordinators.
    std::map<uint64_t, uint64_t> commits = {};  // To complete: the attempt of each, by its entry.
    ShardsByServer kept = {};
  };
  void Adopt(const Adoption& adoption);
  // Whether the server has answered that.
  bool is_adopted(const Peer& server) const { return servers_[server.index()].adopted; }

  // From now on CloseGate has an effect.
  void StartRecording() { recording_ = true; }
  // Until a record has been made of this moment, or of a later one, nothing more goes to any
  // server, and no commit does without the answer of one.
  void CloseGate();
  bool gate_closed() const { return gate_.closings > gate_.recorded; }

  struct Moment {
    uint64_t entry = 0;
    uint64_t closings = 0;
    uint64_t note_bytes = 0;
  };
  Moment now() const { return {last_entry_, gate_.closings, note_bytes_}; }
  // The commits that some server may not have had: the attempt of each, by its entry.
  std::map<uint64_t, uint64_t> Unanswered() const;
  void OnRecorded(uint64_t record, const Moment& moment);
  uint64_t unrecorded_entries() const { return last_entry_ - recorded_entry_; }
  uint64_t unrecorded_note_bytes() const { return note_bytes_ - recorded_note_bytes_; }

  // What happens to the servers.

  void OnJoined(Peer& server);
  void OnUp(Peer& server, bool restarted);
  void OnReplies(Peer& server, remote::FromServer& message);
  // Fails all that wait for the server. It still gets its entries if it comes back.
  void GiveUp(Peer& server, const absl::Status& reason);
  // The same for all of them, for good.
  void Shut(const absl::Status& reason);

  uint64_t last_entry() const { return last_entry_; }
  // These rise with each commit and rewind, and with each rewind.
  uint64_t changes() const { return commits_ + rewinds_; }
  uint64_t rewinds() const { return rewinds_; }
  // Whether the server has answered everything.
  bool caught_up(const Peer& server) const;

 private:
  struct Server {
    explicit Server(Peer& server) : peer(server), channel(server) {}

    Peer& peer;
    ServerChannel channel;
    wire::Request batch;            // The commits and drops since the last flush.
    std::vector<uint64_t> batched;  // The entries in it, those of which it has only notes too.
    uint64_t sent_record = 0;
    bool sent_adoption = false;
    bool adopted = false;
    uint64_t sent_watermark = 0;
    uint64_t first_valid_attempt = 0;  // Earlier ones staged on a process that has since restarted.
  };

  // A commit that some of its servers have yet to apply.
  struct Unapplied {
    size_t servers;
    OnApplied on_applied;
  };

  struct Gate {
    uint64_t closings = 0;
    uint64_t recorded = 0;
    std::vector<uint64_t> excused;  // Entries, once for each server that need not answer them.
  };

  // Every attempt below this is committed or dropped.
  uint64_t Watermark() const { return open_.empty() ? ids_.next() : *open_.begin(); }
  void SendBatch(Server& server, bool even_if_empty = false);
  void SendRewind(Peer& server, uint64_t entry);
  void SendAdoption(Server& server, wire::Request request);
  std::string NoteOf(const Attempt& attempt, uint64_t entry);
  void OnSettled(const Peer& server, absl::Span<const uint64_t> entries,
                 const absl::Status& status);
  void OnAnswered(absl::Span<const uint64_t> entries, const absl::Status& status);

  Ids& ids_;
  Lender& lender_;
  Positions& positions_;
  Shards* shards_ = nullptr;
  std::deque<Server> servers_;  // By index.
  std::set<uint64_t> open_;
  std::unordered_map<uint64_t, Unapplied> unapplied_;  // By entry.
  uint64_t last_entry_ = 0;
  uint64_t commits_ = 0;
  uint64_t rewinds_ = 0;
  uint64_t generation_ = 0;  // Since the first rewind or adoption.
  uint64_t placement_ = 0;
  uint64_t placement_since_ = 0;  // The first attempt to begin under it.

  bool in_job_ = false;
  bool recording_ = false;
  bool shut_ = false;
  Gate gate_;
  uint64_t record_ = 0;
  uint64_t recorded_entry_ = 0;
  uint64_t note_bytes_ = 0;
  uint64_t recorded_note_bytes_ = 0;
  wire::Notes note_;  // Kept for its memory.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_COMMIT_LOG_H_
