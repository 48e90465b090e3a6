// A per-worker iterator as the coordinator sees it: a position, which can be saved and restored.

#ifndef SHARDWISE_CC_COORDINATOR_PER_WORKER_ITERATOR_H_
#define SHARDWISE_CC_COORDINATOR_PER_WORKER_ITERATOR_H_

#include <memory>
#include <string>
#include <utility>

#include "cc/coordinator/common/lease.h"
#include "cc/coordinator/per_worker_values.h"
#include "cc/data/iterator.h"

namespace shardwise::coordinator {

class PerWorkerIterator final : public Iterator {
 public:
  PerWorkerIterator(std::shared_ptr<const PerWorkerValues> dataset, LeasePtr lease)
      : dataset_(std::move(dataset)), lease_(std::move(lease)) {}

  const PerWorkerValues& dataset() const { return *dataset_; }
  const LeasePtr& lease() const { return lease_; }

  // UNIMPLEMENTED: only a scheduled function can draw.
  absl::StatusOr<Value> Next(const Scope& scope) override;
  absl::StatusOr<Value> ElementSpec() const override;

  // The position is that of the committed functions. Restoring it cancels all work.
  absl::StatusOr<std::string> SaveState() const override;
  absl::Status CheckState(absl::string_view state) const override;
  absl::Status RestoreState(absl::string_view state) override;

 private:
  const std::shared_ptr<const PerWorkerValues> dataset_;
  const LeasePtr lease_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_PER_WORKER_ITERATOR_H_
