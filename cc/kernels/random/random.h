// Stateless random arrays. An element's value depends only on the seed and on its index in the
// whole array, so any box can be generated alone, and every instruction set gives the same bits.
//
//   SW_ASSIGN_OR_RETURN(const RandomGenerator generator,
//                       RandomGenerator::Create({Distribution::kNormal, DType::kFloat32, {1, 2}}));
//   // Rows 500 to 509 of a 1000 x 64 array, into a tensor of shape {10, 64}.
//   SW_RETURN_IF_ERROR(generator.Fill({1000, 64}, {500, 0}, rows));

#ifndef SHARDWISE_CC_KERNELS_RANDOM_RANDOM_H_
#define SHARDWISE_CC_KERNELS_RANDOM_RANDOM_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/kernels/copy/copy_plan.h"
#include "cc/kernels/random/philox.h"

namespace shardwise {

class Sampler;

// The numbers are part of the C ABI.
enum class Distribution : int32_t {
  kUniform = 1,          // Floats of 16 to 64 bits, and integers of 32 or 64.
  kNormal = 2,           // Floats of 16 to 64 bits.
  kTruncatedNormal = 3,  // Likewise; draws past two standard deviations are drawn again.
};

struct RandomSpec {
  Distribution distribution = Distribution::kUniform;
  DType dtype = DType::kFloat32;
  std::array<int64_t, 2> seed = {};
  // A uniform's minval and maxval, or a normal's mean and stddev: each a number, a scalar tensor,
  // or none. Floats default to 0 and 1. Signed integers take both bounds or neither (every bit is
  // then random), and unsigned ones neither.
  Value first = Value();
  Value second = Value();
};

// Immutable, cheap to copy, and safe to use from any thread. Every error is INVALID_ARGUMENT.
class RandomGenerator {
 public:
  static absl::StatusOr<RandomGenerator> Create(const RandomSpec& spec);

  DType dtype() const;

  // Whether an array of `shape` can be generated. An empty range of integers suits only an empty
  // array.
  absl::Status CheckShape(ShapeView shape) const;

  // Writes the box at `offset` of an array of `shape` to `out`, which gives the box's extents and
  // may have any strides. Blocks, and uses the thread pool when `out` is large.
  absl::Status Fill(ShapeView shape, ShapeView offset, const Tensor& out,
                    CopyOptions options = {}) const;

  // Gives each of `rows` `width` elements that depend only on the seed and on its key: they are the
  // stream from the block Mix(key) on. It runs on this thread, and allocates nothing.
  void FillRows(absl::Span<const int64_t> keys, int64_t width, char* const* rows) const;

  // The whole array, in new memory.
  absl::StatusOr<Tensor> Generate(ShapeView shape) const;

  // The separate stream that TensorFlow's DTensor gives to shard number `shard`.
  RandomGenerator ForShard(int64_t shard) const;

  // Equal for generators that give equal values.
  std::string ToString() const;

 private:
  RandomGenerator(PhiloxStream stream, std::shared_ptr<const Sampler> sampler)
      : stream_(stream), sampler_(std::move(sampler)) {}

  PhiloxStream stream_;
  std::shared_ptr<const Sampler> sampler_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_RANDOM_RANDOM_H_
