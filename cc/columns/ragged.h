// Strings, and lists of any length, laid out as in Arrow: all their contents, and n + 1 offsets.
//
//   SW_ASSIGN_OR_RETURN(Value bags, Ragged::Lists(Value(ids), offsets));
//   bags.object<Ragged>()->size();
//
// A *column* is a leaf with rows: a tensor of one axis or more, or one of these.

#ifndef SHARDWISE_CC_COLUMNS_RAGGED_H_
#define SHARDWISE_CC_COLUMNS_RAGGED_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"

namespace shardwise {

// Immutable. Row i is the rows of `values` from offset(i) up to offset(i + 1).
class Ragged final : public Object {
 public:
  // The numbers are part of the wire.
  enum class Kind : uint8_t { kLists = 0, kText = 1, kBytes = 2 };

  // For strings, `values` are their bytes, as uint8; for lists, any column. `offsets` are integers
  // that rise from 0 to the number of values. Contiguous memory is shared, and must not change.
  static absl::StatusOr<Value> Create(Kind kind, const Value& values, const Tensor& offsets);
  static absl::StatusOr<Value> Lists(const Value& values, const Tensor& offsets) {
    return Create(Kind::kLists, values, offsets);
  }
  // A copy of the strings.
  static absl::StatusOr<Value> Strings(Kind kind, absl::Span<const absl::string_view> strings);

  // For parts that are known to be right: contiguous and aligned, with int32 or int64 offsets.
  static Value Unchecked(Kind kind, Value values, Tensor offsets);

  Ragged(Kind kind, Value values, Tensor offsets)
      : kind_(kind), values_(std::move(values)), offsets_(std::move(offsets)) {}

  const char* type_name() const override { return kind_ == Kind::kLists ? "ragged" : "strings"; }
  std::string Summary() const override;

  Kind kind() const { return kind_; }
  const Value& values() const { return values_; }
  const Tensor& offsets() const { return offsets_; }

  int64_t size() const { return offsets_.shape()[0] - 1; }
  int64_t offset(int64_t row) const {
    return offsets_.dtype() == DType::kInt64 ? offsets_.as<int64_t>()[row]
                                             : offsets_.as<int32_t>()[row];
  }
  absl::string_view string(int64_t row) const {
    return {values_.tensor().data() + offset(row),
            static_cast<size_t>(offset(row + 1) - offset(row))};
  }

 private:
  const Kind kind_;
  const Value values_;
  const Tensor offsets_;
};

// int32 or int64 offsets, contiguous and aligned, less the first: `offsets` itself if that is 0.
absl::StatusOr<Tensor> FromZero(const Tensor& offsets);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLUMNS_RAGGED_H_
