#include "shardwise/random.h"

#include <cstddef>
#include <cstdint>

#include "c_api/dtensor/handles.h"
#include "c_api/layout/handles.h"
#include "cc/dtensor/random.h"

namespace shardwise::c_api {

extern "C" {

sw_error* sw_random_create(sw_distribution distribution, sw_dtype dtype, const int64_t* seed,
                           size_t seed_size, const sw_value* first, const sw_value* second,
                           sw_random** out) {
  return Guard([&]() -> absl::Status {
    if (seed_size != 2) return InvalidArgument("a seed is two integers, not ", seed_size);
    SW_REQUIRE(seed, out);
    RandomSpec spec;
    spec.distribution = static_cast<Distribution>(distribution);
    SW_ASSIGN_OR_RETURN(spec.dtype, DTypeFromNumber(dtype));
    spec.seed = {seed[0], seed[1]};
    if (first != nullptr) spec.first = Unwrap(first);
    if (second != nullptr) spec.second = Unwrap(second);
    return Give(RandomGenerator::Create(spec), out);
  });
}

void sw_random_release(sw_random* random) { Release(random); }

sw_error* sw_random_tensor(const sw_random* random, const int64_t* shape, size_t rank,
                           sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(random, out);
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    return Give(Unwrap(random).Generate(extents), out);
  });
}

sw_error* sw_random_fill(const sw_random* random, const int64_t* shape, size_t rank,
                         const int64_t* offset, size_t offset_rank, const sw_tensor* box) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(random, box);
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    SW_ASSIGN_OR_RETURN(const ShapeView first, ArrayArg(offset, offset_rank, "offset"));
    return Unwrap(random).Fill(extents, first, Unwrap(box));
  });
}

sw_error* sw_random_dtensor(const sw_random* random, const int64_t* shape, size_t rank,
                            const sw_layout* layout, uint8_t per_shard_streams, sw_dtensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(random, layout, out);
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    return Give(RandomDTensor(Unwrap(random), extents, Unwrap(layout), per_shard_streams != 0),
                out);
  });
}

}  // extern "C"

}  // namespace shardwise::c_api
