#include "cc/kernels/update/reduce.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/combine.h"
#include "cc/kernels/update/element.h"

namespace shardwise {
namespace {

Combine StepOf(Reduction reduction) {
  if (reduction == Reduction::kProduct) return Combine::kMul;
  if (reduction == Reduction::kMin) return Combine::kMin;
  return reduction == Reduction::kMax ? Combine::kMax : Combine::kAdd;
}

bool Orders(Reduction reduction) {
  return reduction == Reduction::kMin || reduction == Reduction::kMax;
}

// Combine's minimum and maximum pass over a NaN in the update. A reduction must not lose it.
void KeepNans(DType dtype, const void* input, int64_t count, void* out) {
  VisitNumeric(dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_floating_point_v<T> || kIsHalf<T>) {
      for (int64_t i = 0; i < count; ++i) {
        const T x = static_cast<const T*>(input)[i];
        if (std::isnan(Widen(x))) static_cast<T*>(out)[i] = x;
      }
    }
  });
}

}  // namespace

absl::Status CheckReduction(Reduction reduction, DType dtype) {
  constexpr const char* kNames[] = {"sum", "minimum", "maximum", "product", "mean"};
  const int number = static_cast<int>(reduction);
  if (number < 1 || number > 5) return InvalidArgument("unknown reduction ", number);
  if (CanCombine(StepOf(reduction), dtype) || (dtype == DType::kBool && Orders(reduction))) {
    return absl::OkStatus();
  }
  return InvalidArgument(DTypeName(dtype), " has no ", kNames[number - 1],
                         "; convert to another type first");
}

void ReduceBuffers(Reduction reduction, DType dtype, absl::Span<const void* const> inputs,
                   int64_t count, void* out) {
  if (dtype == DType::kBool) dtype = DType::kUint8;
  const int64_t size = DTypeSize(dtype);
  const int64_t block = (int64_t{16} << 10) / size;  // The running result stays in the cache.
  for (int64_t begin = 0; begin < count; begin += block) {
    const int64_t length = std::min(block, count - begin);
    char* result = static_cast<char*>(out) + begin * size;
    const char* so_far = static_cast<const char*>(inputs[0]) + begin * size;
    for (const void* input : inputs.subspan(1)) {
      const char* next = static_cast<const char*>(input) + begin * size;
      CombineInto(StepOf(reduction), dtype, so_far, next, length, result);
      if (Orders(reduction)) KeepNans(dtype, next, length, result);
      so_far = result;
    }
    if (so_far != result) std::memcpy(result, so_far, length * size);
    if (reduction == Reduction::kMean) {
      DivideBy(dtype, result, length, static_cast<int64_t>(inputs.size()));
    }
  }
}

absl::StatusOr<Tensor> Reduce(Reduction reduction, absl::Span<const Tensor> inputs) {
  if (inputs.empty()) return InvalidArgument("a reduction needs at least one input");
  const TensorSpec spec = inputs[0].spec();
  SW_RETURN_IF_ERROR(CheckReduction(reduction, spec.dtype));
  std::vector<Tensor> dense;
  for (const Tensor& input : inputs) {
    if (input.spec() != spec) {
      return InvalidArgument("cannot reduce ", spec.ToString(), " with ", input.spec().ToString());
    }
    SW_ASSIGN_OR_RETURN(dense.emplace_back(), MakeContiguous(input));
  }
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(spec.dtype, spec.shape));
  ParallelFor(result.num_elements(), int64_t{1} << 17, [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * result.element_size();
    std::vector<const void*> parts;
    parts.reserve(dense.size());
    for (const Tensor& input : dense) parts.push_back(input.data() + offset);
    ReduceBuffers(reduction, spec.dtype, parts, end - begin, result.data() + offset);
  });
  return result;
}

}  // namespace shardwise
