// The part of a restore that servers read for themselves.

#ifndef SHARDWISE_CC_CHECKPOINT_DELEGATED_LOADS_H_
#define SHARDWISE_CC_CHECKPOINT_DELEGATED_LOADS_H_

#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "cc/checkpoint/servers.h"
#include "cc/table/table.h"
#include "cc/values/abstract_variable.h"

namespace shardwise {

class DelegatedLoads {
 public:
  // `servers` may be null. They have opened `checkpoint`.
  DelegatedLoads(const Checkpoint& checkpoint, ServerLoaders* servers)
      : checkpoint_(checkpoint), servers_(servers) {}

  // Each is false, and does nothing, unless the servers of all the shards can read their own.
  // `shards` has a variable for each position of `layout`.
  bool TakeArray(const NamedArray& array, const Layout& layout,
                 absl::Span<const std::shared_ptr<AbstractVariable>> shards);
  // `loads` are for all of the table.
  bool TakeTable(const Table& table, absl::Span<const ShardLoad> loads);

  absl::Status Check(Progress& progress);
  absl::Status Load() const;

 private:
  // The jobs of a table's shards, each of which has only the entries that a shard of the same
  // number saved. That is a guess, until their keys have been checked.
  struct Guess {
    size_t first_job;
    size_t end_job;
    Region whole;
  };

  const Checkpoint& checkpoint_;
  ServerLoaders* const servers_;
  std::vector<ServerLoaders::Job> jobs_;
  std::vector<Guess> guesses_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_DELEGATED_LOADS_H_
