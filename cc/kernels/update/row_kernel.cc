#include "cc/kernels/update/row_kernel.h"

#include <cstring>
#include <type_traits>

#include "cc/kernels/update/element.h"

namespace shardwise {
namespace {

template <Combine kOp, typename T>
T CombineOne(T old, T update) {
  if constexpr (kOp == Combine::kMin) {
    return Widen(update) < Widen(old) ? update : old;
  } else if constexpr (kOp == Combine::kMax) {
    return Widen(update) > Widen(old) ? update : old;
  } else if constexpr (kIsHalf<T>) {
    return T::From(CombineOne<kOp>(Widen(old), Widen(update)));
  } else if constexpr (std::is_integral_v<T> && kOp != Combine::kDiv && sizeof(T) < 8) {
    return static_cast<T>(CombineOne<kOp, uint64_t>(old, update));
  } else if constexpr (std::is_same_v<T, int64_t> && kOp != Combine::kDiv) {
    return static_cast<T>(CombineOne<kOp, uint64_t>(old, update));
  } else if constexpr (kOp == Combine::kAdd) {
    return old + update;
  } else if constexpr (kOp == Combine::kSub) {
    return old - update;
  } else if constexpr (kOp == Combine::kMul) {
    return old * update;
  } else {
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      if (update == -1) return CombineOne<Combine::kSub, T>(0, old);  // The minimum would trap.
    }
    return static_cast<T>(old / update);
  }
}

template <Combine kOp, typename T>
void CombineScalars(const RowJob& job) {
  const int64_t width = job.row_bytes / static_cast<int64_t>(sizeof(T));
  if (width == 1) {
    ForEachShortRow<sizeof(T)>(job, [](char* out, const char* old, const char* update) {
      *reinterpret_cast<T*>(out) =
          CombineOne<kOp>(*reinterpret_cast<const T*>(old), *reinterpret_cast<const T*>(update));
    });
    return;
  }
  ForEachRow(job, job.row_bytes, [width](char* out, const char* old, const char* update) {
    for (int64_t i = 0; i < width; ++i) {
      reinterpret_cast<T*>(out)[i] = CombineOne<kOp>(reinterpret_cast<const T*>(old)[i],
                                                     reinterpret_cast<const T*>(update)[i]);
    }
  });
}

// Rows of kBytes to 2 * kBytes, as two moves of a known size that may overlap.
template <int64_t kBytes>
void CopyShortRows(const RowJob& job) {
  if (job.row_bytes == kBytes) {
    ForEachShortRow<kBytes>(job, [](char* out, const char* /*old*/, const char* update) {
      std::memcpy(out, update, kBytes);
    });
    return;
  }
  const int64_t last = job.row_bytes - kBytes;
  ForEachRow(job, job.row_bytes, [last](char* out, const char* /*old*/, const char* update) {
    std::memcpy(out, update, kBytes);
    std::memcpy(out + last, update + last, kBytes);
  });
}

}  // namespace

void CopyRows(const RowJob& job) {
  const int64_t bytes = job.row_bytes;
  if (bytes == 0) return;
  if (bytes < 2) return CopyShortRows<1>(job);
  if (bytes < 4) return CopyShortRows<2>(job);
  if (bytes < 8) return CopyShortRows<4>(job);
  if (bytes < 16) return CopyShortRows<8>(job);
  if (bytes < 32) return CopyShortRows<16>(job);
  if (bytes <= 64) return CopyShortRows<32>(job);
  ForEachRow(job, bytes, [bytes](char* out, const char* /*old*/, const char* update) {
    std::memcpy(out, update, static_cast<size_t>(bytes));
  });
}

RowKernel ScalarRowKernel(Combine combine, DType dtype) {
  RowKernel kernel = nullptr;
  VisitNumeric(dtype, [&](auto zero) {
    using T = decltype(zero);
    if (combine == Combine::kAdd) kernel = CombineScalars<Combine::kAdd, T>;
    if (combine == Combine::kSub) kernel = CombineScalars<Combine::kSub, T>;
    if (combine == Combine::kMul) kernel = CombineScalars<Combine::kMul, T>;
    if (combine == Combine::kDiv) kernel = CombineScalars<Combine::kDiv, T>;
    if constexpr (!kIsComplex<T>) {
      if (combine == Combine::kMin) kernel = CombineScalars<Combine::kMin, T>;
      if (combine == Combine::kMax) kernel = CombineScalars<Combine::kMax, T>;
    }
  });
  return kernel;
}

RowKernel FindRowKernel(Combine combine, DType dtype, int64_t width) {
  if (combine == Combine::kUpdate) return CopyRows;
  const RowKernel vector = width > 1 ? VectorRowKernel(combine, dtype) : nullptr;
  return vector != nullptr ? vector : ScalarRowKernel(combine, dtype);
}

}  // namespace shardwise
