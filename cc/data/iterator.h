// The iterator that users hold. MakeIterator gives the plain kind; the coordinator has its own.

#ifndef SHARDWISE_CC_DATA_ITERATOR_H_
#define SHARDWISE_CC_DATA_ITERATOR_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"
#include "cc/data/dataset.h"
#include "cc/formats/saveable.h"

namespace shardwise {

// Its saved state is its position, in the form of EncodeCursor. Synchronized: any thread.
class Iterator : public Object, public Saveable {
 public:
  const char* type_name() const override { return "iterator"; }

  // The next element, or OUT_OF_RANGE at the end. After any error the position is unchanged.
  virtual absl::StatusOr<Value> Next(const Scope& scope) = 0;

  // Waits up to `timeout`. True when Next would not wait for another thread.
  virtual bool Wait(std::chrono::nanoseconds /*timeout*/) { return true; }

  virtual absl::StatusOr<Value> ElementSpec() const = 0;

  // How many elements Dataset::IgnoreErrors has skipped so far.
  virtual absl::StatusOr<int64_t> IgnoredErrors() const {
    return absl::UnimplementedError(
        "a per-worker iterator does not count ignored errors, as every worker meets the same ones; "
        "count them with an iterator over the dataset itself");
  }
};

// An iterator at the start of `dataset`.
std::shared_ptr<Iterator> MakeIterator(Dataset dataset);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_ITERATOR_H_
