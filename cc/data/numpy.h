// Arrays that go into variables, and datasets over such variables.

#ifndef SHARDWISE_CC_DATA_NUMPY_H_
#define SHARDWISE_CC_DATA_NUMPY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"
#include "cc/data/dataset.h"

namespace shardwise {

class AbstractVariable;

inline constexpr int64_t kInitSliceBytes = int64_t{64} << 20;

// Assigns `array` to `variable`, ceil(slice_bytes / bytes in a row) rows at a time, so that no
// layer on the way holds a second copy of it all. Another dtype or shape is INVALID_ARGUMENT and
// writes nothing. Each slice is atomic, but not the whole.
absl::Status InitVarFromNumpy(const Scope& scope, AbstractVariable& variable, const Tensor& array,
                              int64_t slice_bytes = kInitSliceBytes);

// Dataset::FromTensors over a copy of each array, held by a non-trainable variable on `device`,
// which is laid over the scope's. A batch is gathered on that device.
absl::StatusOr<Dataset> OneHostNumpyDataset(const Scope& scope, const Value& nest,
                                            absl::string_view device = "");

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_NUMPY_H_
