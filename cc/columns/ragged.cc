#include "cc/columns/ragged.h"

#include <algorithm>
#include <memory>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/columns/leaf_spec.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"

namespace shardwise {
namespace {

template <typename T>
absl::Status CheckOffsets(const Tensor& tensor, int64_t values) {
  const absl::Span<const T> offsets(tensor.as<T>(), tensor.num_elements());
  if (const T* fall = std::is_sorted_until(offsets.begin(), offsets.end()); fall != offsets.end()) {
    return InvalidArgument("offsets must not fall, but offset ", fall - offsets.begin(), " is ",
                           *fall, " after ", fall[-1]);
  }
  if (offsets.front() == 0 && offsets.back() == values) return absl::OkStatus();
  return InvalidArgument("n rows need n + 1 offsets, from 0 to the number of values, ", values,
                         ", but these run from ", offsets.front(), " to ", offsets.back());
}

template <typename T>
absl::StatusOr<Tensor> Rebased(const Tensor& offsets) {
  const T* given = offsets.as<T>();
  if (given[0] == 0) return offsets;
  SW_ASSIGN_OR_RETURN(Tensor rebased, Tensor::Allocate(offsets.dtype(), offsets.shape()));
  // Unsigned, since offsets from outside are checked only afterwards.
  using Unsigned = std::make_unsigned_t<T>;
  std::transform(given, given + offsets.num_elements(), rebased.as<Unsigned>(), [&](T offset) {
    return static_cast<Unsigned>(offset) - static_cast<Unsigned>(given[0]);
  });
  return rebased;
}

}  // namespace

absl::StatusOr<Value> Ragged::Create(Kind kind, const Value& values, const Tensor& offsets) {
  const std::optional<LeafSpec> spec = LeafSpec::OfLeaf(values);
  if (kind != Kind::kLists) {
    if ((kind != Kind::kText && kind != Kind::kBytes) || !values.is_tensor() ||
        spec->dtype != DType::kUint8 || spec->shape.size() != 1) {
      return InvalidArgument("the bytes of strings must be uint8 of one axis, not ",
                             values.ToString());
    }
  } else if (!spec || spec->shape.empty() || spec->shape.size() >= kMaxRank) {
    return InvalidArgument("the values of lists must be strings, lists or an array, of 1 to ",
                           kMaxRank - 1, " axes, not ", values.ToString());
  }
  if (!IsInteger(offsets.dtype()) || offsets.rank() != 1 || offsets.num_elements() == 0) {
    return InvalidArgument("n rows need n + 1 integer offsets, not ", offsets.spec().ToString());
  }
  const bool narrow = offsets.dtype() == DType::kInt32;
  SW_ASSIGN_OR_RETURN(Tensor bounds, narrow ? offsets : Cast(offsets, DType::kInt64));
  SW_ASSIGN_OR_RETURN(bounds, MakeContiguous(bounds));
  SW_RETURN_IF_ERROR(narrow ? CheckOffsets<int32_t>(bounds, spec->shape[0])
                            : CheckOffsets<int64_t>(bounds, spec->shape[0]));
  if (!values.is_tensor()) return Unchecked(kind, values, std::move(bounds));
  SW_ASSIGN_OR_RETURN(Tensor dense, MakeContiguous(values.tensor()));
  return Unchecked(kind, Value(std::move(dense)), std::move(bounds));
}

absl::StatusOr<Value> Ragged::Strings(Kind kind, absl::Span<const absl::string_view> strings) {
  const auto count = static_cast<int64_t>(strings.size());
  SW_ASSIGN_OR_RETURN(Tensor offsets, Tensor::Allocate(DType::kInt64, {count + 1}));
  int64_t* end = offsets.as<int64_t>();
  end[0] = 0;
  for (int64_t i = 0; i < count; ++i) end[i + 1] = end[i] + static_cast<int64_t>(strings[i].size());
  SW_ASSIGN_OR_RETURN(Tensor bytes, Tensor::Allocate(DType::kUint8, {end[count]}));
  for (int64_t i = 0; i < count; ++i) {
    std::copy(strings[i].begin(), strings[i].end(), bytes.data() + end[i]);
  }
  return Unchecked(kind, Value(std::move(bytes)), std::move(offsets));
}

Value Ragged::Unchecked(Kind kind, Value values, Tensor offsets) {
  return Value(std::make_shared<Ragged>(kind, std::move(values), std::move(offsets)));
}

std::string Ragged::Summary() const { return LeafSpec::Of(*this).ToString(); }

absl::StatusOr<Tensor> FromZero(const Tensor& offsets) {
  return offsets.dtype() == DType::kInt32 ? Rebased<int32_t>(offsets) : Rebased<int64_t>(offsets);
}

}  // namespace shardwise
