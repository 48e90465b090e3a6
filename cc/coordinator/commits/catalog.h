// Where each shard of a variable or table is, and whether its value can be trusted.
//
// A shard is damaged when its server has restarted, or a restore of it has failed. It then has no
// value on its server, and is UNAVAILABLE to everyone until it is restored. Other shards are not
// affected.

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_CATALOG_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_CATALOG_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/membership/peer.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Catalog {
 public:
  // Who wants to use a shard. While it is being restored, only the restore may.
  enum class User : uint8_t { kAnyone, kRestore };

  struct Usage {
    int64_t shards = 0;
    int64_t bytes = 0;
    int64_t damaged = 0;
  };

  // The sum over a table's shards, as their servers last reported them.
  struct TableUsage {
    std::string name;
    int64_t shards = 0;
    int64_t rows = 0;
    int64_t bytes = 0;
    int64_t admissions = 0;
    int64_t evictions = 0;
  };

  explicit Catalog(CommitLog& log) : log_(log) {}

  // Gives the shard a place. It has no value there until Create succeeds.
  void Add(uint64_t id, Peer& server, int64_t bytes);
  // Says that the shard is part of a table, which is known by the id of its first.
  void AddToTable(uint64_t id, uint64_t table, const std::string& name);
  void Create(uint64_t id, remote::Packed recipe, OnReply on_reply);
  // Does nothing if `id` is no shard's.
  void Remove(uint64_t id);

  // UNAVAILABLE, with the way out, if the shard cannot be used now.
  absl::Status Check(uint64_t id, User user) const;
  // These two take a shard that was added and not removed.
  Peer& server(uint64_t id) const { return *shards_.at(id).server; }
  bool has_value(uint64_t id) const { return shards_.at(id).has_value; }

  Usage usage(const Peer& server) const;
  std::vector<TableUsage> tables() const;  // The oldest first.
  // Puts the servers that hold the fewest bytes first.
  void SortEmptiestFirst(std::vector<Peer*>& servers) const;

  void BeginRestore(absl::Span<const uint64_t> ids);
  // If `outcome` is an error, or a server has lost one of the shards meanwhile, all of them are
  // damaged, and this returns the error.
  absl::Status EndRestore(absl::Span<const uint64_t> ids, absl::Status outcome);

  void OnTableSize(const wire::TableSize& size);
  void OnRestarted(const Peer& server);
  void OnDiverged(const Peer& server, const absl::Status& why);

 private:
  struct Shard {
    Peer* server = nullptr;
    int64_t bytes = 0;
    bool has_value = false;
    bool restoring = false;
    absl::Status damage;  // Its message follows the server's name.
  };

  struct TableShard {
    uint64_t table;
    TableUsage usage;
  };

  Usage& UsageOf(const Peer& server);
  void SetDamage(Shard& shard, absl::Status damage);
  // Also frees the shard on its server, so that workers cannot read it either.
  void Invalidate(uint64_t id, Shard& shard, absl::string_view cause);

  CommitLog& log_;
  std::map<uint64_t, Shard> shards_;
  std::map<uint64_t, TableShard> table_shards_;
  std::vector<Usage> usage_;  // By server.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_CATALOG_H_
