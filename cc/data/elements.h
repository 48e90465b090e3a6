// Operations on dataset elements, which are nests of contiguous tensors, and on their specs.
// Internal to this package.

#ifndef SHARDWISE_CC_DATA_ELEMENTS_H_
#define SHARDWISE_CC_DATA_ELEMENTS_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"

namespace shardwise::data {

// A source's array that is not in this process's host memory. It never changes.
class DeviceArray : public Object {
 public:
  const char* type_name() const final { return "device_array"; }

  virtual TensorSpec spec() const = 0;
  virtual absl::StatusOr<Tensor> ReadRows(absl::Span<const int64_t> rows) const = 0;
  virtual absl::StatusOr<Tensor> ReadAll() const = 0;
};

// The spec of a tensor or a DeviceArray. Nothing for any other value.
std::optional<TensorSpec> SpecOfArray(const Value& leaf);

// An element has tuples where its user may have written lists.
Value ListsToTuples(const Value& nest);

// Whether `value` is a nest of one or more leaves of this kind.
bool IsNestOf(Value::Kind kind, const Value& value);

// The rows that every array in `nest` has. INVALID_ARGUMENT unless there is such a number.
absl::StatusOr<int64_t> CommonRows(const Value& nest, const char* operation);

// MapLeaves, for nests whose leaves are all tensors, or all specs.
absl::StatusOr<Value> MapTensors(const Value& element,
                                 absl::FunctionRef<absl::StatusOr<Tensor>(const Tensor&)> replace);
absl::StatusOr<Value> MapSpecs(const Value& specs,
                               absl::FunctionRef<absl::Status(TensorSpec&)> change);

// The spec of one row of each array.
absl::StatusOr<Value> RowSpecs(const Value& specs);

// The rows of `table` that are listed, all in range, in new memory.
absl::StatusOr<Tensor> TakeRows(const Tensor& table, absl::Span<const int64_t> rows);

// Row i is row `rows[i]` of `*tables[i]`. The tables differ at most in their first extent.
absl::StatusOr<Tensor> TakeRows(absl::Span<const Tensor* const> tables,
                                absl::Span<const int64_t> rows);

// Joins one or more elements along a new first axis. They must be alike, or INVALID_ARGUMENT.
absl::StatusOr<Value> Stack(absl::Span<const Value> elements);

// Row i is row `rows[i]` of `batches[sources[i]]`. The rows must be alike, or INVALID_ARGUMENT.
absl::StatusOr<Value> Interleave(absl::Span<const Value> batches, absl::Span<const size_t> sources,
                                 absl::Span<const int64_t> rows);

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_ELEMENTS_H_
