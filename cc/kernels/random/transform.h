// Turns random words into floating-point values, in place. A block becomes four floats or two
// doubles, and `count`, which counts blocks, is a multiple of kBlocksPerStep.

#ifndef SHARDWISE_CC_KERNELS_RANDOM_TRANSFORM_H_
#define SHARDWISE_CC_KERNELS_RANDOM_TRANSFORM_H_

#include <cstddef>

#include "cc/base/dtype.h"
#include "cc/kernels/random/philox.h"

namespace shardwise {

// Each value x becomes x * scale + shift, rounded after both steps.
template <typename T>
struct Affine {
  T scale = 1;
  T shift = 0;
};

// From [0, 1), in steps of the type's epsilon.
void ToUniform(PhiloxBlock* blocks, size_t count, Affine<float> affine);
void ToUniform(PhiloxBlock* blocks, size_t count, Affine<double> affine);

// From the standard normal distribution.
void ToNormal(PhiloxBlock* blocks, size_t count, Affine<float> affine);
void ToNormal(PhiloxBlock* blocks, size_t count, Affine<double> affine);

// Narrows each block to four elements of `dtype`, float16 or bfloat16, packed at the front. The
// blocks hold floats, or, if `from_words`, words whose low bits make uniform values. Every step
// rounds to 16 bits.
void ToHalves(PhiloxBlock* blocks, size_t count, DType dtype, bool from_words,
              Affine<float> affine);

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_RANDOM_TRANSFORM_H_
