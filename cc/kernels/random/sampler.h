// A distribution over one dtype, with its parameters checked.

#ifndef SHARDWISE_CC_KERNELS_RANDOM_SAMPLER_H_
#define SHARDWISE_CC_KERNELS_RANDOM_SAMPLER_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/dtype.h"
#include "cc/kernels/random/philox.h"
#include "cc/kernels/random/random.h"

namespace shardwise {

// Elements are made in numbered groups, each worth one block of the stream.
class Sampler {
 public:
  static constexpr size_t kMaxGroups = 256;

  // Scratch space whose `blocks` end up holding the elements, group after group.
  struct Batch {
    alignas(64) PhiloxBlock blocks[kMaxGroups];
    alignas(64) uint64_t groups[kMaxGroups];
  };

  static absl::StatusOr<Sampler> Create(const RandomSpec& spec);

  DType dtype() const { return dtype_; }
  int64_t group_size() const { return DTypeSize(dtype_) == 8 ? 2 : 4; }

  // An error if the parameters allow no value at all.
  absl::Status CheckNotEmpty() const;

  // Makes the first `count` groups that `batch` lists.
  void Generate(const PhiloxStream& stream, size_t count, Batch& batch) const;

  std::string ToString() const;

 private:
  Sampler(Distribution distribution, DType dtype) : distribution_(distribution), dtype_(dtype) {}

  absl::Status SetFloatParameters(const RandomSpec& spec);
  absl::Status SetIntegerParameters(const RandomSpec& spec);

  template <typename T>
  void GenerateFloats(const PhiloxStream& stream, size_t count, Batch& batch) const;
  void GenerateHalves(const PhiloxStream& stream, size_t count, Batch& batch) const;
  template <typename T>
  void BoundIntegers(size_t count, Batch& batch) const;

  Distribution distribution_;
  DType dtype_;
  double scale_ = 1;  // Both are values of the dtype.
  double shift_ = 0;
  bool bounded_ = false;
  int64_t min_ = 0;
  int64_t max_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_RANDOM_SAMPLER_H_
