#ifndef SHARDWISE_TOOLS_CLI_TRAIN_MODEL_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_MODEL_H_

#include "tools/cli/train/handles.h"
#include "tools/cli/train/softmax.h"

namespace shardwise::cli {

// A softmax model's numbers, in this process.
struct Model {
  static Model Zeros(int64_t classes, int64_t features) {
    return {MakeTensor(SW_DTYPE_FLOAT32, {classes, features}, nullptr),
            MakeTensor(SW_DTYPE_FLOAT32, {classes}, nullptr)};
  }

  Softmax view() const {
    return {RowCount(weight), RowLength(weight), Elements<float>(weight), Elements<float>(bias)};
  }

  OwnedTensor weight;
  OwnedTensor bias;
};

// A view of Corpus::scaling.
inline Scaling ScalingOf(const sw_tensor* scaling) {
  const float* center = Elements<float>(scaling);
  return {RowLength(scaling), center, center + RowLength(scaling)};
}

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_MODEL_H_
