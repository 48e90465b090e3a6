// Every sum is made by one thread, from zero, in the order in which the keys were given.
//
// Sums that fit in the cache are made by adding each gradient row to its key's. Otherwise summing
// by key is pooling the other way round: the occurrences are sorted by key, keeping their order,
// and each key's are then one bag of gradient rows.

#include "cc/exchange/gradients.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <numeric>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"
#include "cc/kernels/update/combine.h"
#include "cc/kernels/update/pool.h"
#include "cc/kernels/update/scatter.h"

namespace shardwise::exchange {
namespace {

constexpr int64_t kCachedBytes = int64_t{512} << 10;
constexpr int64_t kCheckedBytes = 16 << 10;  // Sums are checked while they are still in the cache.

bool IsWithin(const Tensor& gradient, double limit) {
  return AllWithin(gradient.dtype(), gradient.data(), gradient.num_elements(), limit);
}

class Summer {
 public:
  Summer(const Plan& plan, const Bundle& bundle, absl::Span<const Tensor> gradients, Parcel& parcel)
      : parcel_(parcel),
        plan_(plan),
        bundle_(bundle),
        gradients_(gradients),
        source_(plan.first(bundle).source),
        dtype_(SumType(source_.dtype)),
        row_bytes_(source_.width * DTypeSize(dtype_)),
        limit_(source_.optimizer()->LargestGradient(dtype_)) {}

  absl::StatusOr<Operation> Run(std::shared_ptr<const Pooling>& unsummed) {
    Operation step{source_.table != nullptr ? OpCode::kTablePush : OpCode::kApplyRowGradients};
    step.frozen = step.may_narrow = true;
    if (bundle_.distinct.keys.has_value()) {
      step.indices = bundle_.distinct.keys;
      const bool scatters = CanScatter();
      if (!scatters) SW_RETURN_IF_ERROR(SortByKey());
      if (scatters) {
        SW_ASSIGN_OR_RETURN(step.value, SumByScattering());
      } else if (CanSumLater()) {
        const auto owner = std::make_shared<std::pair<Pooling, std::array<Tensor, 3>>>(
            Terms(), std::array{bounds_, terms_, weights_});
        unsummed = {owner, &owner->first};
      } else {
        SW_ASSIGN_OR_RETURN(step.value, SumByKey());
      }
      if (source_.table != nullptr && source_.table->options().min_count > 1) {
        SW_ASSIGN_OR_RETURN(step.extra, Occurrences());
      }
    }
    const auto is_whole = [&](int index) { return plan_.features[index].whole; };
    if (std::none_of(bundle_.features.begin(), bundle_.features.end(), is_whole)) return step;
    return SumWhole(step);
  }

 private:
  absl::StatusOr<Tensor> AllocateSums() const {
    Shape shape = source_.row_shape;
    shape.insert(shape.begin(), bundle_.distinct.size());
    return source_.is_remote ? parcel_.Allocate(dtype_, shape) : Tensor::Allocate(dtype_, shape);
  }

  bool CanScatter() const {
    const auto pools = [&](int index) { return plan_.features[index].pools(); };
    return bundle_.distinct.size() * row_bytes_ <= kCachedBytes &&
           std::none_of(bundle_.features.begin(), bundle_.features.end(), pools);
  }

  absl::StatusOr<Tensor> SumByScattering() const {
    SW_ASSIGN_OR_RETURN(Tensor sums, AllocateSums());
    std::memset(sums.data(), 0, sums.num_bytes());
    const uint32_t* places = bundle_.distinct.places.as<uint32_t>();
    for (const int index : bundle_.features) {
      const int64_t count = plan_.features[index].num_keys;
      AddToRows(dtype_, source_.width, gradients_[index].data(), places, count, sums.data());
      places += count;
    }
    if (!IsWithin(sums, limit_)) return Refusal();
    return sums;
  }

  absl::Status SortByKey() {
    const DistinctKeys& distinct = bundle_.distinct;
    const int64_t count = distinct.places.num_elements();
    const uint32_t* places = distinct.places.as<uint32_t>();
    // Entry k + 1 starts as key k's first place, and has moved on to its end once all are placed.
    SW_ASSIGN_OR_RETURN(bounds_, Tensor::Zeros(DType::kInt64, {distinct.size() + 2}));
    int64_t* const bounds = bounds_.as<int64_t>();
    for (int64_t i = 0; i < count; ++i) ++bounds[places[i] + 2];
    std::partial_sum(bounds, bounds + distinct.size() + 2, bounds);
    SW_ASSIGN_OR_RETURN(terms_, Tensor::Allocate(DType::kUint64, {count}));
    for (const int index : bundle_.features) {
      const Feature& feature = plan_.features[index];
      if (weights_.has_value()) break;
      if (!feature.weights.has_value() && feature.pooling != PoolingMode::kMean) continue;
      SW_ASSIGN_OR_RETURN(weights_, Tensor::Allocate(dtype_, {count}));
    }
    for (const int index : bundle_.features) {
      const Feature& feature = plan_.features[index];
      const bool unused_rows = dtype_ == DType::kFloat64
                                   ? Place<double>(feature, gradients_[index].data(), places)
                                   : Place<float>(feature, gradients_[index].data(), places);
      if (unused_rows && !IsWithin(gradients_[index], limit_)) return Refusal();
      places += feature.num_keys;
    }
    return absl::OkStatus();
  }

  // Returns whether a bag is empty, so that no sum has its gradient.
  template <typename T>
  bool Place(const Feature& feature, const char* gradient, const uint32_t* places) {
    int64_t* const next = bounds_.as<int64_t>() + 1;
    const char** const terms = terms_.as<const char*>();
    T* const weights = weights_.as<T>();
    const auto place = [&](int64_t i, const char* row, T weight) {
      const int64_t at = next[places[i]]++;
      terms[at] = row;
      if (weights != nullptr) weights[at] = weight;
    };
    const int64_t row_bytes = row_bytes_;
    if (!feature.pools()) {
      for (int64_t i = 0, n = feature.num_keys; i < n; ++i) place(i, gradient + i * row_bytes, 1);
      return false;
    }
    const T* const given = feature.weights.as<T>();
    bool any_empty = false;
    for (int64_t bag = 0; bag < feature.num_bags(); ++bag, gradient += row_bytes) {
      const int64_t begin = feature.bounds[bag];
      const int64_t end = feature.bounds[bag + 1];
      any_empty |= begin == end;
      const bool divides = feature.pooling == PoolingMode::kMean && end > begin;
      const T share = divides ? T{1} / static_cast<T>(end - begin) : T{1};
      for (int64_t i = begin; i < end; ++i) place(i, gradient, given != nullptr ? given[i] : share);
    }
    return any_empty;
  }

  Pooling Terms() const {
    return {dtype_, source_.width, terms_.as<const char*>(), weights_.data(),
            bounds_.as<int64_t>()};
  }

  // Only if no sum can pass the limit, since it will be too late to refuse.
  bool CanSumLater() const {
    if (source_.table == nullptr || source_.is_remote || row_bytes_ > kLargestUnsummedRow)
      return false;
    constexpr double kLargestWeight = 1 << 20;
    const double most =
        limit_ / (4 * kLargestWeight * static_cast<double>(1 + terms_.num_elements()));
    return (!weights_.has_value() || IsWithin(weights_, kLargestWeight)) &&
           std::all_of(bundle_.features.begin(), bundle_.features.end(), [&](int index) {
             return plan_.features[index].pools() && IsWithin(gradients_[index], most);
           });
  }

  absl::StatusOr<Tensor> SumByKey() const {
    const int64_t count = bundle_.distinct.size();
    SW_ASSIGN_OR_RETURN(Tensor sums, AllocateSums());
    const Pooling pooling = Terms();
    const int64_t block = 1 + kCheckedBytes / std::max<int64_t>(row_bytes_, 1);
    std::atomic<bool> within = true;
    ParallelFor(count, GrainOfRows(2 * row_bytes_), [&](int64_t begin, int64_t end) {
      for (int64_t rows = 0; (rows = std::min(block, end - begin)) > 0; begin += rows) {
        char* const made = sums.data() + begin * row_bytes_;
        PoolRows(pooling, begin, begin + rows, made);
        if (!AllWithin(dtype_, made, rows * source_.width, limit_)) within = false;
      }
    });
    if (!within) return Refusal();
    return sums;
  }

  absl::StatusOr<Tensor> Occurrences() const {
    const DistinctKeys& distinct = bundle_.distinct;
    SW_ASSIGN_OR_RETURN(Tensor counts, Tensor::Zeros(DType::kInt32, {distinct.size()}));
    const uint32_t* const places = distinct.places.as<uint32_t>();
    for (int64_t i = 0, n = distinct.places.num_elements(); i < n; ++i) {
      ++counts.as<int32_t>()[places[i]];
    }
    return counts;
  }

  // The sum of the gradients for the whole variable, and then of those in `by_rows`, if any.
  absl::StatusOr<Operation> SumWhole(const Operation& by_rows) const {
    Operation step{OpCode::kApplyGradient};
    step.frozen = bundle_.features.size() > 1;
    step.may_narrow = true;
    for (const int index : bundle_.features) {
      if (!plan_.features[index].whole) continue;
      const Tensor& gradient = gradients_[index];
      if (step.value) {
        CombineElements(Combine::kAdd, dtype_, step.value->data(), gradient.data(),
                        gradient.num_elements());
      } else {
        SW_ASSIGN_OR_RETURN(step.value, step.frozen ? Clone(gradient) : gradient);
      }
    }
    if (by_rows.indices) {
      ScatterRows(Combine::kAdd, dtype_, step.value->data(), source_.width,
                  KeysOf(*by_rows.indices), by_rows.value->data(), row_bytes_);
    }
    if (!IsWithin(*step.value, limit_)) return Refusal();
    return step;
  }

  // Finds the feature at fault.
  absl::Status Refusal() const {
    for (const int index : bundle_.features) {
      if (IsWithin(gradients_[index], Optimizer().LargestGradient(dtype_))) continue;
      return InvalidArgument(plan_.features[index].label(),
                             ": the gradient is not finite: it has a NaN or an infinity, which "
                             "would spoil a row for good; nothing was pushed");
    }
    return InvalidArgument(plan_.first(bundle_).label(), ": the gradient, summed by key, is past ",
                           limit_, ", where the optimizer's state would not stay finite; clip it");
  }

  Parcel& parcel_;
  const Plan& plan_;
  const Bundle& bundle_;
  const absl::Span<const Tensor> gradients_;
  const Source& source_;
  const DType dtype_;
  const int64_t row_bytes_;
  const double limit_;
  // The occurrences, sorted by key: where each key's begin, their gradient rows, and any weights.
  Tensor bounds_;
  Tensor terms_;
  Tensor weights_;
};

}  // namespace

absl::StatusOr<Tensor> CheckGradient(const Feature& feature, const Tensor& gradient) {
  const Source& source = feature.source;
  if (!source.optimizer()) {
    return FailedPrecondition(feature.label(),
                              " has no optimizer to apply a gradient; create it with one");
  }
  const DType dtype = SumType(source.dtype);
  if ((gradient.dtype() != source.dtype && gradient.dtype() != dtype) ||
      gradient.shape() != feature.shape) {
    return InvalidArgument(feature.label(), ": the gradient must be ",
                           TensorSpec{source.dtype, feature.shape}.ToString(), ", not ",
                           gradient.spec().ToString());
  }
  SW_ASSIGN_OR_RETURN(const Tensor wide, Cast(gradient, dtype));
  return MakeContiguous(wide);
}

absl::StatusOr<Operation> SumGradients(const Plan& plan, const Bundle& bundle,
                                       absl::Span<const Tensor> gradients, Parcel& parcel,
                                       std::shared_ptr<const Pooling>& unsummed) {
  return Summer(plan, bundle, gradients, parcel).Run(unsummed);
}

}  // namespace shardwise::exchange
