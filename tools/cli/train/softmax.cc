#include "tools/cli/train/softmax.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace shardwise::cli {
namespace {

// Independent partial sums, which the compiler may keep in vector registers.
float Dot(const float* a, const float* b, int64_t count) {
  constexpr int64_t kLanes = 16;
  std::array<float, kLanes> sums{};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

std::vector<float> Scores(const Softmax& model, const float* x) {
  std::vector<float> scores(model.classes);
  for (int64_t c = 0; c < model.classes; ++c) {
    scores[c] = Dot(model.weight + c * model.features, x, model.features) + model.bias[c];
  }
  return scores;
}

}  // namespace

int64_t Softmax::Predict(const float* x) const {
  const std::vector<float> scores = Scores(*this, x);
  return std::max_element(scores.begin(), scores.end()) - scores.begin();
}

float Softmax::AddGradient(const float* x, int64_t label, float factor,
                           const Softmax& gradient) const {
  const std::vector<float> scores = Scores(*this, x);
  const float highest = *std::max_element(scores.begin(), scores.end());
  float sum = 0;
  for (const float score : scores) sum += std::exp(score - highest);
  const float log_sum = highest + std::log(sum);

  for (int64_t c = 0; c < classes; ++c) {
    const float error = std::exp(scores[c] - log_sum) - (c == label ? 1.0F : 0.0F);
    if (std::abs(error) < 1e-12F) continue;  // It would change nothing, in slow subnormal numbers.
    const float step = factor * error;
    float* row = gradient.weight + c * features;
    for (int64_t f = 0; f < features; ++f) row[f] += step * x[f];
    gradient.bias[c] += step;
  }
  return log_sum - scores[label];
}

void Scaling::Apply(float* x) const {
  for (int64_t f = 0; f < features; ++f) x[f] = (x[f] - center[f]) * scale[f];
}

void Scaling::FoldInto(const Softmax& model) const {
  for (int64_t c = 0; c < model.classes; ++c) {
    float* row = model.weight + c * features;
    for (int64_t f = 0; f < features; ++f) row[f] *= scale[f];
    model.bias[c] -= Dot(row, center, features);
  }
}

}  // namespace shardwise::cli
