// A weight as a rule sees it: a matrix of features, however it is packed, with the tensors that
// belong to it, such as its bias, scales, zero points and group indices.

#ifndef SHARDWISE_CC_RESHARD_RULES_WEIGHT_H_
#define SHARDWISE_CC_RESHARD_RULES_WEIGHT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/formats/array.h"
#include "cc/reshard/rules/model_config.h"

namespace shardwise {

// How an axis of a stored tensor follows one of the weight's.
struct AxisMap {
  int axis = -1;  // Of the weight. If negative, the tensor is whole along this axis.
  // `elements` stored ones stand for `features` of the weight, and cannot be parted. A last such
  // block may be short.
  int64_t features = 1;
  int64_t elements = 1;
};

struct Weight {
  struct Member {
    size_t index;  // Among the model's arrays.
    // Empty if it is not known how the tensor follows the weight.
    std::optional<std::vector<AxisMap>> axes;
    bool is_quantization;  // If not, a rule of its own may lay it out otherwise.
  };

  Shape shape;
  std::vector<Member> members;  // The first holds the weight's elements.
};

// The name that rules know a tensor by: "up.weight" for "up.qweight", and most often its own.
std::string NameForRules(const std::string& name);

// The indices of the tensors that belong to `arrays[index]`. The arrays are in order of name.
std::vector<size_t> CompanionsOf(absl::Span<const NamedArray> arrays, size_t index);

// Whether a companion of this name holds scales, zero points or the like.
bool IsQuantizationData(absl::string_view name);

// `as_stored` asks for the axes of a qweight, or of stacked experts, in their stored order.
// INVALID_ARGUMENT if it is packed in a way that is not known.
absl::StatusOr<Weight> DescribeWeight(absl::Span<const NamedArray> arrays, size_t index,
                                      const ModelConfig& config, bool as_stored);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_WEIGHT_H_
