// A state at one cut of the order of commits. Under the coordinator's lock, and so between two
// commits, it notes where the iterators are and puts a snapshot in the log. Each server then keeps
// the old contents of whatever later entries change.

#ifndef SHARDWISE_CC_COORDINATOR_CLUSTER_SNAPSHOT_H_
#define SHARDWISE_CC_COORDINATOR_CLUSTER_SNAPSHOT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/servers.h"
#include "cc/coordinator/server_requests.h"

namespace shardwise::coordinator {

class ClusterSnapshot final : public ServerSnapshot {
 public:
  struct Options {
    // No server takes a snapshot, just as one of 1.0 never does. Such shards are read as they are,
    // and commits are held back until the turn ends.
    bool hold = false;
    // If there are other copies, it keeps all that it has read, for FailOver.
    bool may_fail_over = false;
    // As in a wire::Request.
    uint64_t mark = 0;
    uint64_t since = 0;
    // Is called at the cut, under the lock. An error is the result.
    std::function<absl::Status()> at_cut = nullptr;
  };

  // The caller has the checkpointer's turn.
  static absl::StatusOr<std::unique_ptr<ClusterSnapshot>> Take(Core& core, const Value& state,
                                                               const Options& options);

  // The state, with each per-worker iterator's position in its place.
  const Value& state() const { return state_; }
  bool holds_commits() const { return holds_commits_; }
  // Of a shard that it has, since the mark `since`.
  const remote::ShardChanges& ChangesOf(const Storage& shard) const {
    return shards_.at(&shard).changes;
  }
  // Turns to other copies for the shards whose copy has been taken out. False if there are no such.
  bool FailOver();

  bool Has(const Storage& shard) const override { return shards_.count(&shard) > 0; }
  SourcePtr SourceOf(const Storage& shard, int32_t slot, const TensorSpec& spec) override;
  TableState StateOf(const Storage& table_shard) const override {
    return shards_.at(&table_shard).table;
  }
  absl::Status FindHolders(const OutputSite& site) override;
  bool MayRepeat() const override { return may_repeat_; }
  void Release() override { may_repeat_ ? requests_.StopTransfers() : requests_.Release(); }

  int HolderOf(const ArraySource& shard) const override;
  absl::Status Start(int holder, const std::vector<FileJob>& jobs, int64_t block_bytes) override;
  absl::StatusOr<Checksums> Finish(Progress& progress) override;

 private:
  struct Shard {
    uint64_t id = 0;
    bool is_table = false;
    Peer* server = nullptr;          // Where it is read.
    std::vector<Peer*> others = {};  // They have a snapshot of it too.
    TableState table = {};
    remote::ShardChanges changes = {};
    std::map<int32_t, int> readers = {};  // By slot. A tied variable is read twice.
  };

  explicit ClusterSnapshot(Core& core) : core_(core), requests_(core) {}

  void FindShards(const Value& leaf);
  absl::Status Cut(std::vector<Value>& leaves, const Options& options);
  ServerRequests::Answer AskAbout(const Shard& shard, int32_t slot);
  void Describe(const Shard& shard, int32_t slot, int64_t offset, int64_t size,
                wire::SnapshotRead& read) const;
  absl::Status Read(const Shard& shard, int32_t slot, int64_t offset, int64_t size, char* out);

  Core& core_;
  ServerRequests requests_;
  Value given_;  // It keeps the shards alive.
  Value state_;
  bool holds_commits_ = false;
  bool may_repeat_ = false;
  std::map<const Storage*, Shard> shards_;
  std::map<int, Peer*> servers_;                                            // By index.
  std::map<const ArraySource*, std::pair<const Shard*, int32_t>> sources_;  // With the slot.
  std::set<int> holders_;                                                   // By index.
  std::string site_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_CLUSTER_SNAPSHOT_H_
