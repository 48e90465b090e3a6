// Changes the dtypes of a checkpoint's floats as they stream by.

#ifndef SHARDWISE_CC_RESHARD_CASTS_H_
#define SHARDWISE_CC_RESHARD_CASTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/mutex.h"
#include "cc/formats/array.h"
#include "cc/fs/messages.h"
#include "cc/reshard/rules/model.h"

namespace shardwise {

// Thread-safe.
class Casts {
 public:
  // Each line is GLOB=DTYPE, of which the first that matches wins, or the DTYPE of all other floats
  // but quantized weights, their scales, and the tensors without axes of a program's state. The
  // plain numbers of `outline` are never cast. The model's arrays must outlive the result.
  static absl::StatusOr<std::unique_ptr<Casts>> Plan(absl::Span<const std::string> lines,
                                                     const Model& model, const Value& outline,
                                                     bool is_state, Warnings& warnings);

  // The array `index`, cast if it is to be. It must not outlive this object.
  NamedArray Apply(size_t index);

  // What config.json is to say: the dtype of most floats of 16 bits or more, if there are casts.
  std::optional<DType> model_dtype() const { return model_dtype_; }

  // By index, how many finite elements have become infinite or NaN so far.
  std::map<size_t, int64_t> overflows() const;

 private:
  class Source;

  explicit Casts(absl::Span<const NamedArray> arrays) : arrays_(arrays) {}

  const absl::Span<const NamedArray> arrays_;
  std::vector<DType> dtypes_;  // By array. Empty if there are no casts.
  std::optional<DType> model_dtype_;
  mutable Mutex mutex_;
  std::map<size_t, int64_t> overflows_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_CASTS_H_
