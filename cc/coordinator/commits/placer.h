// Chooses servers: for the copies of new shards, in the place of lost ones, and in the place of
// those on a server that is draining.

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_PLACER_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_PLACER_H_

#include <cstdint>
#include <map>
#include <vector>

#include "absl/time/time.h"
#include "cc/coordinator/commits/catalog.h"

namespace shardwise::coordinator {

// Copies are filled in rounds, one at a time.
struct Refills {
  bool due = false;  // Something has happened that may call for a round.
  bool running = false;
  bool holds_steps = false;   // No function is sent out until the round ends.
  bool next_holds = false;    // The last round ran out of memory for what steps changed.
  bool always_holds = false;  // There have been immediate updates, which a fill would miss.
  int64_t finished = 0;       // Copies.
  int64_t bytes = 0;
};

// Not thread-safe.
class Placer {
 public:
  struct Fill {
    uint64_t shard;
    Peer* target;
  };

  Placer(int replicas, const Membership& membership, const CommitLog& log, Catalog& catalog)
      : replicas_(replicas), membership_(membership), log_(log), catalog_(catalog) {}

  // Up to `replicas` of `candidates` for a new shard: `first`, and then those from the index `from`
  // on, round the list, but on other hosts where there are any.
  std::vector<Peer*> Spread(Peer& first, absl::Span<Peer* const> candidates, size_t from) const;

  // Whether it is to get no more copies, and to lose those that it has.
  bool is_draining(const Peer& server) const;
  // The copies that shards lack, which are not current on a server that stays.
  int64_t CountMissing() const;
  // A target for one more copy of each such shard that can have one, the smallest first.
  std::vector<Fill> PlanFills(absl::Duration now) const;
  // The server is passed over for a while, which doubles each time. False if it is already.
  bool OnFillFailed(const Peer& target, absl::Duration now);
  // Call it when there is nothing to fill. Takes out the copies that draining servers need not
  // keep, and lets those go, unless a server that is starting could take over more.
  void FinishDrains();

  // A server has asked to hand its shards over.
  void OnDraining(const Peer& server) { servers_[server.index()].asks = true; }
  void OnRestarted(const Peer& server) { servers_.erase(server.index()); }

 private:
  struct Server {
    bool asks = false;  // It waits for an answer.
    bool let_go = false;
    absl::Duration pause;
    absl::Duration paused_until;
  };

  // Of its current copies.
  std::vector<Peer*> Staying(const Catalog::Shard& shard) const;

  const int replicas_;
  const Membership& membership_;
  const CommitLog& log_;
  Catalog& catalog_;
  std::map<int, Server> servers_;  // By index, those of which there is something to say.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_PLACER_H_
