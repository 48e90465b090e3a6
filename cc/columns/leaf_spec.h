// The description of any leaf that a dataset's element can have.
//
//   | Leaf                     | Spec              | One row of it                        |
//   | Tensor                   | int64[8,3]        | int64[3]                             |
//   | Ragged of strings        | str[8]            | str[], a string value                |
//   | Ragged of lists          | ragged int64[8,?] | ragged int64[?], a Value::RaggedRow  |
//   | Ragged of lists of those | str[8,?]          | str[?]                               |

#ifndef SHARDWISE_CC_COLUMNS_LEAF_SPEC_H_
#define SHARDWISE_CC_COLUMNS_LEAF_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/base/value.h"
#include "cc/columns/ragged.h"

namespace shardwise {

struct LeafSpec : TensorSpec {
  // What is innermost. The numbers are those of the C ABI and of the wire.
  enum class Items : uint8_t { kNumbers = 0, kText = 1, kBytes = 2 };
  static constexpr int kDense = -1;

  // The spec of strings or lists, checked. For strings, `dtype` and `ragged_rank` are ignored.
  static absl::StatusOr<LeafSpec> Create(int64_t items, int64_t dtype, ShapeView shape,
                                         int64_t ragged_rank);
  static LeafSpec Of(const Ragged& ragged);
  // Of a tensor, a string, bytes or a Ragged. Nothing for any other value.
  static std::optional<LeafSpec> OfLeaf(const Value& leaf);

  // A spec as a leaf of a nest, and back. FromValue gives nothing for any other value.
  Value ToValue() const;
  static std::optional<LeafSpec> FromValue(const Value& value);

  bool dense() const { return ragged_rank == kDense; }
  // The spec of `rows` of these, stacked, and the spec of one row of this.
  LeafSpec Stacked(int64_t rows) const;
  LeafSpec Row() const;

  // Whether the two differ at most in shape.
  bool SameType(const LeafSpec& other) const {
    return dtype == other.dtype && items == other.items && ragged_rank == other.ragged_rank;
  }
  // Whether this is one of the things that `wider` describes.
  bool Fits(const LeafSpec& wider) const;

  std::string ToString() const;

  friend bool operator==(const LeafSpec& a, const LeafSpec& b) {
    return a.SameType(b) && a.shape == b.shape && a.unknown_rank == b.unknown_rank;
  }
  friend bool operator!=(const LeafSpec& a, const LeafSpec& b) { return !(a == b); }

  Items items = Items::kNumbers;  // For strings, `dtype` is uint8.
  // How many axes after the first have offsets. Their extents are unknown.
  int ragged_rank = kDense;
};

// How a spec that is not dense rides in a Value. A dense one is a TensorSpec there.
struct RaggedSpec final : Object {
  explicit RaggedSpec(LeafSpec given) : spec(std::move(given)) {}

  const char* type_name() const override { return "ragged_spec"; }
  std::string Summary() const override { return spec.ToString(); }

  const LeafSpec spec;
};

// A boolean, an integer or a float as a scalar of `dtype`, if it fits one; otherwise, or without
// one, as bool, int64 or float64. Nothing for any other value.
absl::StatusOr<std::optional<Tensor>> ScalarOf(const Value& number, std::optional<DType> dtype);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLUMNS_LEAF_SPEC_H_
