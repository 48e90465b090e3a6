/* Stateless random arrays. An element depends only on the generator and on its index in the whole
 * array: not on the layout, the number of threads or the instruction set.
 *
 *   const int64_t seed[] = {1, 2};
 *   const int64_t shape[] = {1024, 64};
 *   sw_random* random;
 *   sw_tensor* weights;
 *   sw_error* error =
 *       sw_random_create(SW_DISTRIBUTION_NORMAL, SW_DTYPE_FLOAT32, seed, 2, NULL, NULL, &random);
 *   if (!error) error = sw_random_tensor(random, shape, 2, &weights); */

#ifndef SHARDWISE_RANDOM_H_
#define SHARDWISE_RANDOM_H_

#include "shardwise/base.h"
#include "shardwise/dtensor.h"
#include "shardwise/layout.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each takes floats of 16 to 64 bits. Uniform also takes integers of 32 or 64 bits. */
typedef int32_t sw_distribution;
enum {
  SW_DISTRIBUTION_UNIFORM = 1,
  SW_DISTRIBUTION_NORMAL = 2,
  SW_DISTRIBUTION_TRUNCATED_NORMAL = 3 /* Draws past two standard deviations are drawn again. */
};

/* A distribution, a dtype and a seed. Immutable. */
typedef struct sw_random sw_random;

/* Makes a generator from a seed of exactly two integers. `first` and `second` are a uniform's
 * minval and maxval, or a normal's mean and stddev: each a finite number, a scalar tensor, none or
 * NULL. Floats default to 0 and 1. Signed integers take both bounds or neither (every bit is then
 * random), and unsigned ones neither. Anything else is INVALID_ARGUMENT. Free `*out` with
 * sw_random_release. */
SW_API sw_error* sw_random_create(sw_distribution distribution, sw_dtype dtype, const int64_t* seed,
                                  size_t seed_size, const sw_value* first, const sw_value* second,
                                  sw_random** out);

/* Frees a generator. */
SW_API void sw_random_release(sw_random* random);

/* Makes the whole array. INVALID_ARGUMENT for a bad shape, or if it is not empty and a range of
 * integers is. Free `*out` with sw_tensor_release. */
SW_API sw_error* sw_random_tensor(const sw_random* random, const int64_t* shape, size_t rank,
                                  sw_tensor** out);

/* Writes one box of that array to `box`, which gives its extents and may have any strides. `offset`
 * is its first index. INVALID_ARGUMENT, as above, or if `box` is read-only, has another dtype or
 * does not lie in the array. */
SW_API sw_error* sw_random_fill(const sw_random* random, const int64_t* shape, size_t rank,
                                const int64_t* offset, size_t offset_rank, const sw_tensor* box);

/* Makes that array on a layout, computing only the local shards. With `per_shard_streams`, each
 * shard instead draws from a stream of its own, as in TensorFlow's DTensor; a layout that is
 * partial or uses the replicate rule is then INVALID_ARGUMENT. Collective, as in dtensor.h. Free
 * `*out` with sw_dtensor_release. */
SW_API sw_error* sw_random_dtensor(const sw_random* random, const int64_t* shape, size_t rank,
                                   const sw_layout* layout, uint8_t per_shard_streams,
                                   sw_dtensor** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_RANDOM_H_ */
