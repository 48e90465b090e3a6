// Where the copies of each shard of a variable or table are, and whether its value can be trusted.
// It tells the workers, and takes out the copies of servers that fail: see docs/protocol.md.
//
// A shard is damaged when the server of its last copy has restarted, or a restore of it has failed.
// It then has no value on its servers, and is UNAVAILABLE to everyone until it is restored. Other
// shards are not affected.

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_CATALOG_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_CATALOG_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/membership/membership.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Catalog final : public CommitLog::Shards {
 public:
  // Who wants to use a shard. While it is being restored, only the restore may.
  enum class User : uint8_t { kAnyone, kRestore };

  struct Usage {
    int64_t shards = 0;
    int64_t bytes = 0;
    int64_t damaged = 0;
    int64_t filling = 0;
    int64_t read = 0;  // The shards whose reads go there.
    int64_t of_tables = 0;
  };

  struct Shard {
    std::vector<Peer*> current;  // Never empty. Reads go to the first.
    int64_t bytes = 0;
    std::string name = {};      // Of its variable or table.
    remote::Packed blank = {};  // The recipe for it with nothing in it.
    bool has_value = false;
    bool is_of_table = false;
    std::vector<Peer*> filling = {};
    bool restoring = false;
    absl::Status damage = {};  // Its message follows the server's name.

    bool IsOn(const Peer& server) const;
    std::vector<Peer*> all() const;  // Those that its writes go to.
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

  Catalog(const Membership& membership, CommitLog& log);

  // Gives the shard its places. It has no value there until Create succeeds, unless an earlier
  // coordinator has left it one.
  void Add(uint64_t id, Shard shard);
  // A job's, or 0.
  uint64_t anchor() const { return anchor_ != nullptr ? anchor_->id() : 0; }
  void SetAnchor(LeasePtr shard) { anchor_ = std::move(shard); }
  // Says that the shard is part of a table, which is known by the id of its first.
  void AddToTable(uint64_t id, uint64_t table, const std::string& name);
  void Create(uint64_t id, remote::Packed recipe, OnReply on_reply);
  // Does nothing if `id` is no shard's.
  void Remove(uint64_t id);

  // UNAVAILABLE, with the way out, if the shard cannot be used now.
  absl::Status Check(uint64_t id, User user) const;
  // These take a shard that was added and not removed.
  const Shard& shard(uint64_t id) const { return shards_.at(id); }
  Peer& server(uint64_t id) const { return *shard(id).current[0]; }
  const std::map<uint64_t, Shard>& shards() const { return shards_; }

  // Adds a filling copy, which the server must have made already.
  void BeginFill(uint64_t id, Peer& server);
  bool IsFilling(uint64_t id, const Peer& server) const;
  // Makes it current, if it is still filling.
  void FinishFill(uint64_t id, Peer& server);
  // Takes out the server's copy, which is not the shard's last current one.
  void TakeOut(uint64_t id, Peer& server);
  // How many current ones that has been.
  int64_t copies_lost() const { return copies_lost_; }
  void TakeOutFillingCopies();
  // Takes out the copies of doubted servers, where another is healthy. Call it after any change to
  // the servers.
  void TakeOutDoubted();

  Usage usage(const Peer& server) const;
  std::vector<TableUsage> tables() const;  // The oldest first.
  // Puts the servers that hold the fewest bytes first.
  void SortEmptiestFirst(std::vector<Peer*>& servers) const;

  void BeginRestore(absl::Span<const uint64_t> ids);
  // If `outcome` is an error, or a server has lost one of the shards meanwhile, all of them are
  // damaged, and this returns the error.
  absl::Status EndRestore(absl::Span<const uint64_t> ids, absl::Status outcome);

  void OnTableSize(const wire::TableSize& size);
  void OnWorkerUp(Peer& worker);
  void OnRestarted(Peer& server);
  void OnDiverged(Peer& server, const absl::Status& why) override;
  bool HasCopies(const Peer& server) const override { return usage(server).shards > 0; }
  absl::StatusOr<std::vector<Peer*>> AnchorServers() const override;

 private:
  struct TableShard {
    uint64_t table;
    TableUsage usage;
  };

  // Makes a change to the shard, and keeps its servers' usage right.
  void Change(Shard& shard, absl::FunctionRef<void()> change);
  void CountUsage(const Shard& shard, int sign);
  void SendRoute(Peer& worker, uint64_t id, absl::Span<Peer* const> servers);
  void Announce(uint64_t id, absl::Span<Peer* const> servers);
  // The server's copies are wrong or gone. Returns the shards that have no other.
  std::vector<uint64_t> TakeOutAllButLast(Peer& server);
  absl::Status Damage(absl::string_view cause) const;
  // Also frees the shard on its server, so that workers cannot read it either.
  void Invalidate(uint64_t id, Shard& shard, absl::string_view cause);

  const Membership& membership_;
  CommitLog& log_;
  LeasePtr anchor_;
  int64_t copies_lost_ = 0;
  std::map<uint64_t, Shard> shards_;
  std::map<uint64_t, TableShard> table_shards_;
  std::vector<Usage> usage_;  // By server.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_CATALOG_H_
