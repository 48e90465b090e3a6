#include "cc/kernels/update/combine.h"

#include <algorithm>
#include <type_traits>

#include "absl/types/span.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/update/element.h"
#include "cc/kernels/update/row_kernel.h"

namespace shardwise {

void CombineInto(Combine combine, DType dtype, const void* old, const void* update, int64_t count,
                 void* out) {
  RowJob job;
  job.out = static_cast<char*>(out);
  job.old = static_cast<const char*>(old);
  job.updates = static_cast<const char*>(update);
  job.row_bytes = count * DTypeSize(dtype);
  FindRowKernel(combine, dtype, count)(job);
}

void CombineElements(Combine combine, DType dtype, void* target, const void* update,
                     int64_t count) {
  constexpr int64_t kGrain = int64_t{1} << 17;
  const int64_t size = DTypeSize(dtype);
  const auto run = [=](int64_t begin, int64_t end) {
    char* at = static_cast<char*>(target) + begin * size;
    CombineInto(combine, dtype, at, static_cast<const char*>(update) + begin * size, end - begin,
                at);
  };
  if (count < 2 * kGrain) return run(0, count);
  ParallelFor(count, kGrain, run);
}

bool HasZero(DType dtype, const void* data, int64_t count) {
  bool found = false;
  VisitNumeric(dtype, [&](auto zero) {
    const auto* numbers = static_cast<const decltype(zero)*>(data);
    found = std::any_of(numbers, numbers + count, [&](auto x) { return Widen(x) == Widen(zero); });
  });
  return found;
}

void DivideBy(DType dtype, void* data, int64_t count, int64_t divisor) {
  VisitNumeric(dtype, [&](auto zero) {
    using T = decltype(zero);
    for (T& x : absl::MakeSpan(static_cast<T*>(data), count)) {
      if constexpr (kIsHalf<T>) {
        x = T::From(Widen(x) / static_cast<float>(divisor));
      } else if constexpr (kIsComplex<T>) {
        x /= static_cast<typename T::value_type>(divisor);
      } else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, uint64_t>) {
        x /= static_cast<T>(divisor);
      } else {
        x = static_cast<T>(x / divisor);
      }
    }
  });
}

}  // namespace shardwise
