// From the gradients of features' values to one gradient for their table or variable.

#ifndef SHARDWISE_CC_EXCHANGE_GRADIENTS_H_
#define SHARDWISE_CC_EXCHANGE_GRADIENTS_H_

#include "absl/status/statusor.h"
#include "cc/base/segment_pool.h"
#include "cc/device/operation.h"
#include "cc/exchange/plan.h"
#include "cc/kernels/update/pool.h"

namespace shardwise::exchange {

// The gradient, contiguous and of SumType. An error names the feature, and says if its source has
// no optimizer, or the dtype or shape is wrong.
absl::StatusOr<Tensor> CheckGradient(const Feature& feature, const Tensor& gradient);

// The write that takes one step on the bundle's source, with a row for each distinct key; or for
// the whole variable, if any feature is. `gradients` are checked ones, by feature. INVALID_ARGUMENT
// if the result is not finite. Sums for servers are put in `parcel`.
//
// A local table sums the gradients of bags as it applies them, which spares a large array. The
// write then has no value, and `unsummed` is set.
absl::StatusOr<Operation> SumGradients(const Plan& plan, const Bundle& bundle,
                                       absl::Span<const Tensor> gradients, Parcel& parcel,
                                       std::shared_ptr<const Pooling>& unsummed);

}  // namespace shardwise::exchange

#endif  // SHARDWISE_CC_EXCHANGE_GRADIENTS_H_
