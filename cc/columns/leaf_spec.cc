#include "cc/columns/leaf_spec.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/kernels/update/cast.h"

namespace shardwise {
namespace {

using Items = LeafSpec::Items;

LeafSpec OneString(Items items) { return {{DType::kUint8, {}}, items, 0}; }

template <typename T>
absl::StatusOr<std::optional<Tensor>> Scalar(T number, std::optional<DType> dtype) {
  SW_ASSIGN_OR_RETURN(Tensor plain, Tensor::FromValues<T>({}, {number}));
  if (!dtype) return plain;
  SW_ASSIGN_OR_RETURN(Tensor cast, Cast(plain, *dtype));
  if (IsFloat(*dtype) || IsComplex(*dtype)) return cast;
  SW_ASSIGN_OR_RETURN(const Tensor back, Cast(cast, plain.dtype()));
  const bool sign_lost = InfoOf(*dtype).kind == DTypeKind::kUnsigned && std::signbit(number);
  return *back.as<T>() == number && !sign_lost ? cast : plain;
}

}  // namespace

absl::StatusOr<LeafSpec> LeafSpec::Create(int64_t items, int64_t dtype, ShapeView shape,
                                          int64_t ragged_rank) {
  if (items < 0 || items > static_cast<int64_t>(Items::kBytes)) {
    return InvalidArgument("unknown kind of items, ", items);
  }
  const auto rank = static_cast<int64_t>(shape.size());
  if (rank > kMaxRank ||
      std::any_of(shape.begin(), shape.end(), [](int64_t n) { return n < kUnknownExtent; })) {
    return InvalidArgument("a shape has up to ", kMaxRank, " extents, each a count or unknown");
  }
  LeafSpec spec = {{DType::kUint8, ToShape(shape)}, static_cast<Items>(items)};
  if (spec.items != Items::kNumbers) {
    ragged_rank = std::max<int64_t>(rank - 1, 0);
  } else if (ragged_rank < 0 || ragged_rank >= rank) {
    return InvalidArgument("ragged_rank must be from 0 to one less than the rank of ",
                           ShapeToString(shape), ", not ", ragged_rank);
  } else {
    SW_ASSIGN_OR_RETURN(spec.dtype, DTypeFromNumber(dtype));
  }
  spec.ragged_rank = static_cast<int>(ragged_rank);
  for (int axis = 1; axis <= spec.ragged_rank; ++axis) spec.shape[axis] = kUnknownExtent;
  return spec;
}

LeafSpec LeafSpec::Of(const Ragged& ragged) {
  if (ragged.kind() != Ragged::Kind::kLists) {
    return OneString(static_cast<Items>(ragged.kind())).Stacked(ragged.size());
  }
  const Value& values = ragged.values();
  const LeafSpec row = values.is_tensor() ? LeafSpec{values.tensor().spec(), Items::kNumbers, 0}
                                          : Of(*values.object<Ragged>());
  return row.Stacked(ragged.size());
}

std::optional<LeafSpec> LeafSpec::OfLeaf(const Value& leaf) {
  if (leaf.is_tensor()) {
    return LeafSpec{leaf.tensor().spec(), Items::kNumbers, leaf.is_ragged_row() ? 0 : kDense};
  }
  if (leaf.kind() == Value::Kind::kString) return OneString(Items::kText);
  if (leaf.kind() == Value::Kind::kBytes) return OneString(Items::kBytes);
  if (const auto ragged = leaf.object<Ragged>()) return Of(*ragged);
  return std::nullopt;
}

Value LeafSpec::ToValue() const {
  if (dense()) return Value(static_cast<const TensorSpec&>(*this));
  return Value(std::make_shared<RaggedSpec>(*this));
}

std::optional<LeafSpec> LeafSpec::FromValue(const Value& value) {
  if (value.kind() == Value::Kind::kSpec) return LeafSpec{value.spec()};
  if (const auto ragged = value.object<RaggedSpec>()) return ragged->spec;
  return std::nullopt;
}

LeafSpec LeafSpec::Stacked(int64_t rows) const {
  LeafSpec batch = *this;
  if (unknown_rank) return batch;
  if (!dense() && !shape.empty()) {
    batch.shape[0] = kUnknownExtent;
    ++batch.ragged_rank;
  }
  batch.shape.insert(batch.shape.begin(), rows);
  return batch;
}

LeafSpec LeafSpec::Row() const {
  LeafSpec row = *this;
  if (shape.empty()) return row;
  row.shape.erase(row.shape.begin());
  row.ragged_rank = std::max(ragged_rank - 1, items == Items::kNumbers ? kDense : 0);
  return row;
}

bool LeafSpec::Fits(const LeafSpec& wider) const {
  const auto fits = [](int64_t extent, int64_t stated) {
    return stated == kUnknownExtent || stated == extent;
  };
  return SameType(wider) &&
         (wider.unknown_rank ||
          std::equal(shape.begin(), shape.end(), wider.shape.begin(), wider.shape.end(), fits));
}

std::string LeafSpec::ToString() const {
  if (items == Items::kNumbers) return (dense() ? "" : "ragged ") + TensorSpec::ToString();
  return (items == Items::kText ? "str" : "bytes") + ShapeToString(shape);
}

absl::StatusOr<std::optional<Tensor>> ScalarOf(const Value& number, std::optional<DType> dtype) {
  if (number.kind() == Value::Kind::kBool) return Scalar(number.bool_value(), dtype);
  if (number.kind() == Value::Kind::kInt) return Scalar(number.int_value(), dtype);
  if (number.kind() == Value::Kind::kFloat) return Scalar(number.float_value(), dtype);
  return std::nullopt;
}

}  // namespace shardwise
