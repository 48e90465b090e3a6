#include "cc/kernels/random/sampler.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/base/casts.h"
#include "absl/strings/str_cat.h"
#include "cc/base/half.h"
#include "cc/base/status.h"
#include "cc/kernels/random/transform.h"

namespace shardwise {
namespace {

template <typename T>
T Load(const void* base, size_t index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(base) + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void Store(void* base, size_t index, T value) {
  std::memcpy(static_cast<char*>(base) + index * sizeof(T), &value, sizeof(T));
}

double RoundTo(DType dtype, double value) {
  if (dtype == DType::kFloat64) return value;
  const auto narrow = static_cast<float>(value);
  if (dtype == DType::kFloat16) return Float16ToFloat(FloatToFloat16(narrow));
  if (dtype == DType::kBfloat16) return Bfloat16ToFloat(FloatToBfloat16(narrow));
  return narrow;
}

// A scalar tensor as the plain number that it holds; anything else as it is.
Value Unboxed(const Value& value) {
  if (!value.is_tensor() || value.tensor().rank() != 0) return value;
  const char* const data = value.tensor().data();
  switch (value.tensor().dtype()) {
    case DType::kInt32:
      return Value::Int(Load<int32_t>(data));
    case DType::kInt64:
      return Value::Int(Load<int64_t>(data));
    case DType::kFloat16:
      return Value::Float(Float16ToFloat(Load<uint16_t>(data)));
    case DType::kBfloat16:
      return Value::Float(Bfloat16ToFloat(Load<uint16_t>(data)));
    case DType::kFloat32:
      return Value::Float(Load<float>(data));
    case DType::kFloat64:
      return Value::Float(Load<double>(data));
    default:
      return value;
  }
}

absl::StatusOr<double> FloatParameter(const Value& given, const char* name, double fallback,
                                      DType dtype) {
  const Value value = Unboxed(given);
  if (value.is_none()) return fallback;
  if (value.kind() != Value::Kind::kInt && value.kind() != Value::Kind::kFloat) {
    return InvalidArgument(name, " must be one number, not ", given.ToString());
  }
  const double number =
      RoundTo(dtype, value.kind() == Value::Kind::kInt ? static_cast<double>(value.int_value())
                                                       : value.float_value());
  if (!std::isfinite(number)) {
    return InvalidArgument(name, " must be finite in ", DTypeName(dtype), ", but is ",
                           value.ToString());
  }
  return number;
}

absl::StatusOr<int64_t> IntegerParameter(const Value& given, const char* name, DType dtype) {
  const Value value = Unboxed(given);
  if (value.kind() != Value::Kind::kInt ||
      (dtype == DType::kInt32 && value.int_value() != static_cast<int32_t>(value.int_value()))) {
    return InvalidArgument(name, " must be an integer that fits ", DTypeName(dtype), ", not ",
                           value.ToString());
  }
  return value.int_value();
}

// Rounds `count` up to what the vector kernels take, listing group 0 for the surplus.
size_t Pad(uint64_t* numbers, size_t count) {
  const size_t padded = (count + kBlocksPerStep - 1) / kBlocksPerStep * kBlocksPerStep;
  std::fill(numbers + count, numbers + padded, 0);
  return padded;
}

// As in TensorFlow, each element has 256 words of the stream reserved for it, so that a group can
// draw until it is full without moving the groups after it. Every round draws one more block for
// each group that is not full yet; few need a second.
template <typename T>
void TruncatedNormals(const PhiloxStream& stream, size_t count, Sampler::Batch& batch) {
  constexpr size_t kGroupSize = sizeof(PhiloxBlock) / sizeof(T);
  constexpr uint64_t kReservedBlocks = kGroupSize * 256 / 4;
  Sampler::Batch draws;
  size_t next[Sampler::kMaxGroups];  // The element that each open group fills next.
  for (size_t i = 0; i < count; ++i) {
    draws.groups[i] = batch.groups[i] * kReservedBlocks;
    next[i] = i * kGroupSize;
  }
  for (size_t open = count; open > 0;) {
    const size_t padded = Pad(draws.groups, open);
    PhiloxBlocks(stream, draws.groups, padded, draws.blocks);
    ToNormal(draws.blocks, padded, Affine<T>());
    size_t still_open = 0;
    for (size_t i = 0; i < open; ++i) {
      size_t at = next[i];
      const size_t end = at - at % kGroupSize + kGroupSize;
      for (size_t k = 0; k < kGroupSize && at < end; ++k) {
        const T value = Load<T>(&draws.blocks[i], k);
        Store(batch.blocks, at, value);
        at += std::abs(value) < 2 ? 1 : 0;
      }
      next[still_open] = at;
      draws.groups[still_open] = draws.groups[i] + 1;
      still_open += at < end ? 1 : 0;
    }
    open = still_open;
  }
}

}  // namespace

absl::StatusOr<Sampler> Sampler::Create(const RandomSpec& spec) {
  const bool uniform = spec.distribution == Distribution::kUniform;
  if (!uniform && spec.distribution != Distribution::kNormal &&
      spec.distribution != Distribution::kTruncatedNormal) {
    return InvalidArgument("unknown distribution ", static_cast<int>(spec.distribution));
  }
  Sampler sampler(spec.distribution, spec.dtype);
  if (IsFloat(spec.dtype) && DTypeSize(spec.dtype) >= 2) {
    SW_RETURN_IF_ERROR(sampler.SetFloatParameters(spec));
  } else if (uniform && IsInteger(spec.dtype) && DTypeSize(spec.dtype) >= 4) {
    SW_RETURN_IF_ERROR(sampler.SetIntegerParameters(spec));
  } else {
    return InvalidArgument("cannot draw ", uniform ? "uniform" : "normal", " values of ",
                           DTypeName(spec.dtype), "; use float16, bfloat16, float32, float64",
                           uniform ? ", int32, int64, uint32 or uint64" : "");
  }
  return sampler;
}

absl::Status Sampler::SetFloatParameters(const RandomSpec& spec) {
  const bool uniform = distribution_ == Distribution::kUniform;
  SW_ASSIGN_OR_RETURN(shift_, FloatParameter(spec.first, uniform ? "minval" : "mean", 0, dtype_));
  SW_ASSIGN_OR_RETURN(scale_,
                      FloatParameter(spec.second, uniform ? "maxval" : "stddev", 1, dtype_));
  if (uniform) scale_ = RoundTo(dtype_, scale_ - shift_);
  if (!std::isfinite(scale_)) {
    return InvalidArgument("maxval - minval overflows ", DTypeName(dtype_),
                           "; use a narrower range or a wider dtype");
  }
  return absl::OkStatus();
}

absl::Status Sampler::SetIntegerParameters(const RandomSpec& spec) {
  if (spec.first.is_none() && spec.second.is_none()) return absl::OkStatus();
  if (InfoOf(dtype_).kind == DTypeKind::kUnsigned) {
    return InvalidArgument(DTypeName(dtype_), " values take no bounds; use int32 or int64");
  }
  if (spec.first.is_none() || spec.second.is_none()) {
    return InvalidArgument("integers need both minval and maxval, or neither for the full range");
  }
  SW_ASSIGN_OR_RETURN(min_, IntegerParameter(spec.first, "minval", dtype_));
  SW_ASSIGN_OR_RETURN(max_, IntegerParameter(spec.second, "maxval", dtype_));
  bounded_ = true;
  return absl::OkStatus();
}

absl::Status Sampler::CheckNotEmpty() const {
  if (!bounded_ || min_ < max_) return absl::OkStatus();
  return InvalidArgument("minval must be less than maxval, but they are ", min_, " and ", max_);
}

template <typename T>
void Sampler::GenerateFloats(const PhiloxStream& stream, size_t count, Batch& batch) const {
  const Affine<T> affine = {static_cast<T>(scale_), static_cast<T>(shift_)};
  if (distribution_ == Distribution::kTruncatedNormal) {
    TruncatedNormals<T>(stream, count, batch);
    for (size_t i = 0; i < count * sizeof(PhiloxBlock) / sizeof(T); ++i) {
      Store<T>(batch.blocks, i, Load<T>(batch.blocks, i) * affine.scale + affine.shift);
    }
    return;
  }
  PhiloxBlocks(stream, batch.groups, count, batch.blocks);
  if (distribution_ == Distribution::kUniform) {
    ToUniform(batch.blocks, count, affine);
  } else {
    ToNormal(batch.blocks, count, affine);
  }
}

void Sampler::GenerateHalves(const PhiloxStream& stream, size_t count, Batch& batch) const {
  if (distribution_ == Distribution::kTruncatedNormal) {
    TruncatedNormals<float>(stream, count, batch);
  } else {
    PhiloxBlocks(stream, batch.groups, count, batch.blocks);
    if (distribution_ == Distribution::kNormal) ToNormal(batch.blocks, count, Affine<float>());
  }
  ToHalves(batch.blocks, count, dtype_, /*from_words=*/distribution_ == Distribution::kUniform,
           {static_cast<float>(scale_), static_cast<float>(shift_)});
}

template <typename T>
void Sampler::BoundIntegers(size_t count, Batch& batch) const {
  const auto min = static_cast<T>(min_);
  const T range = static_cast<T>(max_) - min;
  for (size_t i = 0; i < count * sizeof(PhiloxBlock) / sizeof(T); ++i) {
    Store<T>(batch.blocks, i, min + Load<T>(batch.blocks, i) % range);
  }
}

void Sampler::Generate(const PhiloxStream& stream, size_t count, Batch& batch) const {
  count = Pad(batch.groups, count);
  switch (dtype_) {
    case DType::kFloat16:
    case DType::kBfloat16:
      GenerateHalves(stream, count, batch);
      break;
    case DType::kFloat32:
      GenerateFloats<float>(stream, count, batch);
      break;
    case DType::kFloat64:
      GenerateFloats<double>(stream, count, batch);
      break;
    default:
      PhiloxBlocks(stream, batch.groups, count, batch.blocks);
      if (bounded_ && dtype_ == DType::kInt32) BoundIntegers<uint32_t>(count, batch);
      if (bounded_ && dtype_ == DType::kInt64) BoundIntegers<uint64_t>(count, batch);
  }
}

std::string Sampler::ToString() const {
  const char* const name = distribution_ == Distribution::kUniform  ? "uniform"
                           : distribution_ == Distribution::kNormal ? "normal"
                                                                    : "truncated normal";
  std::string text = absl::StrCat(name, " ", DTypeName(dtype_));
  if (bounded_) absl::StrAppend(&text, " in [", min_, ", ", max_, ")");
  if (IsFloat(dtype_)) {
    absl::StrAppend(&text, " with scale and shift ", absl::Hex(absl::bit_cast<uint64_t>(scale_)),
                    " and ", absl::Hex(absl::bit_cast<uint64_t>(shift_)));
  }
  return text;
}

}  // namespace shardwise
