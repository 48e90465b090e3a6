// The mathematics: softmax regression on plain float arrays. Nothing here knows of the library.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_SOFTMAX_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_SOFTMAX_H_

#include <cstdint>

namespace shardwise::cli {

// A view of a model that scores class c of an example x as weight[c] . x + bias[c].
struct Softmax {
  // The class with the highest score.
  int64_t Predict(const float* x) const;

  // Adds `factor` times the gradient of one example's cross-entropy to `gradient`, and returns that
  // loss.
  float AddGradient(const float* x, int64_t label, float factor, const Softmax& gradient) const;

  int64_t classes;
  int64_t features;
  float* weight;  // [classes, features]
  float* bias;    // [classes]
};

// A view of the map (x - center) * scale, which gives every feature about the same spread, so that
// one learning rate suits data in any units.
struct Scaling {
  void Apply(float* x) const;

  // Turns a model of scaled examples into the same model of raw ones.
  void FoldInto(const Softmax& model) const;

  int64_t features;
  const float* center;
  const float* scale;
};

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_SOFTMAX_H_
