// Spreads a dataset of batches over workers and their replicas.

#ifndef SHARDWISE_CC_DATA_DISTRIBUTE_H_
#define SHARDWISE_CC_DATA_DISTRIBUTE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/context/function.h"
#include "cc/data/dataset.h"

namespace shardwise {

// What worker i of k reads.
enum class AutoShardPolicy : int32_t {
  kAuto = 0,  // kFile if that keeps the same elements over all workers, else kData.
  kOff = 1,   // Everything.
  kData = 2,  // Shard(k, i) of the final output.
  kFile = 3,  // The files numbered i modulo k. NOT_FOUND unless every worker gets one.
  kHint = 4,  // Shard(k, i) wherever the dataset has Shard(kShardHint, ...).
};

// Which input pipeline is being built.
struct InputContext {
  int64_t num_workers = 1;
  int64_t worker_index = 0;
  int64_t replicas_per_worker = 1;

  absl::Status Validate() const;

  // The argument of a dataset function: a dict of the three fields, as ints.
  Value ToValue() const;
};

// The part of `dataset` for one worker. Elements are left whole.
absl::StatusOr<Dataset> AutoShard(const Dataset& dataset, AutoShardPolicy policy,
                                  int64_t num_workers, int64_t worker_index);

// One worker's steps, each a tuple with a piece for each of its replicas. With r > 1 replicas in
// all, a batch of g rows is cut into r pieces, the first g mod r one larger. Under kData the pieces
// are dealt out to the workers in turn. Under the other policies a worker uses all r pieces of its
// own batches, and their sizes are rotated by worker_index * replicas_per_worker, so that every
// step has g rows over all workers. With `equal_steps`, workers that run out of batches go on with
// empty ones until all have.
absl::StatusOr<Dataset> Distribute(const Dataset& dataset, const InputContext& context,
                                   AutoShardPolicy policy = AutoShardPolicy::kAuto,
                                   bool equal_steps = false);

// The scope of a dataset function, in which creating a variable is INVALID_ARGUMENT.
Scope DatasetFunctionScope(const Scope& scope);

// What such a function returned, as a dataset.
absl::StatusOr<Dataset> AsDataset(const absl::StatusOr<Value>& value);

// Steps as in Distribute, from a function that shards and batches for itself: each replica gets one
// whole element. If the last step is short, the replicas left over get batches of no rows.
absl::StatusOr<Dataset> DistributeFromFunction(const Scope& scope, const Function& make,
                                               const InputContext& context);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_DISTRIBUTE_H_
