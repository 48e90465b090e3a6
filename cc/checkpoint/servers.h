// What saving and restoring ask of the parameter servers that hold shards. The coordinator
// implements both.

#ifndef SHARDWISE_CC_CHECKPOINT_SERVERS_H_
#define SHARDWISE_CC_CHECKPOINT_SERVERS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/checkpoint/shard_load.h"
#include "cc/device/storage.h"
#include "cc/reshard/writers/writer.h"
#include "cc/table/options.h"

namespace shardwise {

// The shards on servers, as they were at one cut of the order of commits.
class ServerSnapshot : public ShardHolders {
 public:
  virtual bool Has(const Storage& shard) const = 0;
  // Of a shard that it has: an array of a variable's, or a column of a table's.
  virtual SourcePtr SourceOf(const Storage& shard, int32_t slot, const TensorSpec& spec) = 0;
  virtual TableState StateOf(const Storage& table_shard) const = 0;

  // Finds the servers that can write to `site`. Only those are holders.
  virtual absl::Status FindHolders(const OutputSite& site) = 0;
  // Whether the save may be written a second time, from other copies.
  virtual bool MayRepeat() const = 0;
  // Has the servers stop writing and, unless it may repeat, free what they keep for it. Destroying
  // it does both.
  virtual void Release() = 0;
};

// Servers that read their own shards from a checkpoint.
class ServerLoaders {
 public:
  struct Job {
    const Storage* shard;
    ShardLoad load;
  };

  virtual ~ServerLoaders() = default;

  // Has the servers open it. Only those that find this very checkpoint at its path can load.
  virtual absl::Status Open(const Checkpoint& checkpoint) = 0;
  virtual bool CanLoad(const Storage& shard) const = 0;
  // Each runs its jobs side by side with the others. Check gives CheckShardLoad's result for each.
  virtual absl::StatusOr<std::vector<int64_t>> Check(absl::Span<const Job> jobs,
                                                     Progress& progress) = 0;
  virtual absl::Status Load(absl::Span<const Job> jobs) = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_SERVERS_H_
