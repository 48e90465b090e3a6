// An array that is another with some of its rows replaced, as an increment of a checkpoint has it.

#ifndef SHARDWISE_CC_FORMATS_PATCHED_SOURCE_H_
#define SHARDWISE_CC_FORMATS_PATCHED_SOURCE_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/base/mutex.h"
#include "cc/formats/source.h"

namespace shardwise {

// The numbers of the rows that are replaced. They are in memory only while someone uses them, and
// then once for all who do. Thread-safe.
class PatchNumbers {
 public:
  explicit PatchNumbers(SourcePtr source) : source_(std::move(source)) {}

  const SourcePtr& source() const { return source_; }
  // DATA_LOSS unless they are uint32, and rise.
  absl::StatusOr<std::shared_ptr<const Tensor>> Load();

 private:
  const SourcePtr source_;
  Mutex mutex_;
  std::weak_ptr<const Tensor> loaded_ ABSL_GUARDED_BY(mutex_);
};

struct RowPatch {
  std::shared_ptr<PatchNumbers> numbers;
  SourcePtr rows;      // One for each number.
  int64_t length = 0;  // Of the result. Rows that the base lacks must be among the numbers.
  int64_t growth = 0;  // For an array of int64: added to the rows that stay.
};

// DATA_LOSS if the patch does not fit the base.
absl::StatusOr<SourcePtr> PatchRows(SourcePtr base, RowPatch patch);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_PATCHED_SOURCE_H_
