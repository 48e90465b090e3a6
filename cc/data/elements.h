// Operations on dataset elements and on their specs. An element is a nest of contiguous tensors,
// strings and Raggeds. Internal to this package.

#ifndef SHARDWISE_CC_DATA_ELEMENTS_H_
#define SHARDWISE_CC_DATA_ELEMENTS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/columns/leaf_spec.h"

namespace shardwise::data {

// A source's array that is not in this process's host memory. It never changes.
class DeviceArray : public Object {
 public:
  const char* type_name() const final { return "device_array"; }

  virtual TensorSpec spec() const = 0;
  virtual absl::StatusOr<Tensor> ReadRows(absl::Span<const int64_t> rows) const = 0;
  virtual absl::StatusOr<Tensor> ReadAll() const = 0;
};

// The spec of an element's leaf or of a DeviceArray. Nothing for any other value.
std::optional<LeafSpec> SpecOfLeaf(const Value& leaf);

// An element has tuples where its user may have written lists.
Value ListsToTuples(const Value& nest);

// Such as "['user'][0]": where the leaf with this number, in flatten order, is in the nest.
std::string PathOfLeaf(const Value& nest, size_t leaf);

// The rows that every column in `nest` has. INVALID_ARGUMENT unless there is such a number.
absl::StatusOr<int64_t> CommonRows(const Value& nest, const char* operation);

// MapLeaves, for a nest of specs.
absl::StatusOr<Value> MapSpecs(const Value& specs,
                               absl::FunctionRef<absl::Status(LeafSpec&)> change);

// The spec of one row of each leaf, from a nest of specs or of columns.
absl::StatusOr<Value> RowSpecs(const Value& nest);

// One row, or some rows, of each column. They share its memory.
absl::StatusOr<Value> RowOfEach(const Value& batch, int64_t row);
absl::StatusOr<Value> SliceEach(const Value& batch, int64_t begin, int64_t count);

// A column of this spec without rows. Other extents that it leaves unknown become 0 too.
absl::StatusOr<Value> NoRows(const LeafSpec& spec);

// Joins one or more elements along a new first axis. They must be alike, or INVALID_ARGUMENT.
absl::StatusOr<Value> Stack(absl::Span<const Value> elements);

// Row i is row `rows[i]` of `batches[sources[i]]`. The rows must be alike, or INVALID_ARGUMENT.
absl::StatusOr<Value> Interleave(absl::Span<const Value> batches,
                                 absl::Span<const uint32_t> sources,
                                 absl::Span<const int64_t> rows);

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_ELEMENTS_H_
