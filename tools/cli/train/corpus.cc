#include "tools/cli/train/corpus.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <set>
#include <string_view>
#include <vector>

#include "tools/cli/train/digits.h"

namespace shardwise::cli {
namespace {

using OwnedCheckpoint = Owned<sw_checkpoint, sw_checkpoint_release>;

// Every step reads and writes the whole model.
constexpr int64_t kMaxWeights = int64_t{1} << 26;

// Below this, a double holds every whole number.
constexpr double kMaxLabel = 0x1p53;

std::string Text(int64_t number) { return std::to_string(number); }

OwnedCheckpoint Open(const std::string& path) {
  constexpr std::string_view kName = "digits.npz";
  sw_checkpoint_options options = {};
  options.struct_size = sizeof options;
  options.skip_unsupported = 1;  // Such as the names of the classes.
  OwnedCheckpoint file;
  Check(path.empty() ? sw_checkpoint_open_memory(kDigits, kDigitsSize, kName.data(), kName.size(),
                                                 &options, file.out())
                     : sw_checkpoint_open(path.data(), path.size(), &options, file.out()));
  return file;
}

OwnedTensor ReadArray(const sw_checkpoint* file, const std::string& key) {
  OwnedTensor array;
  Check(sw_checkpoint_read(file, key.data(), key.size(), nullptr, array.out()));
  const sw_dtype dtype = sw_tensor_dtype(array);
  if (dtype == SW_DTYPE_COMPLEX64 || dtype == SW_DTYPE_COMPLEX128) {
    throw Failure(key + " is complex, but must be real");
  }
  if (sw_tensor_rank(array) == 0) throw Failure(key + " is a scalar, but must have rows");
  if (sw_tensor_byte_size(array) == 0) throw Failure(key + " is empty");
  return array;
}

// Shows `visit` each row as floats, converting a few at a time, and refuses any that is not finite.
void ForEachRow(const sw_tensor* x, const std::string& key,
                const std::function<void(const float*)>& visit) {
  const int64_t length = RowLength(x);
  const int64_t rows_at_once = std::max<int64_t>(1, 65536 / length);
  for (int64_t first = 0; first < RowCount(x); first += rows_at_once) {
    const int64_t count = std::min(rows_at_once, RowCount(x) - first);
    const OwnedTensor floats = Cast(Rows(x, first, count), SW_DTYPE_FLOAT32);
    for (int64_t i = 0; i < count; ++i) {
      const float* row = Elements<float>(floats) + i * length;
      if (!std::all_of(row, row + length, [](float value) { return std::isfinite(value); })) {
        throw Failure(key + "[" + Text(first + i) + "] has a NaN, or a value beyond float32");
      }
      visit(row);
    }
  }
}

// Centers each feature on its mean, and scales it by its standard deviation. A feature that is
// seldom off its mean would then have huge values, so none may exceed 4.
OwnedTensor FitScaling(const sw_tensor* x) {
  const int64_t features = RowLength(x);
  std::vector<double> mean(features);
  std::vector<double> squares(features);
  std::vector<float> low(features, std::numeric_limits<float>::max());
  std::vector<float> high(features, std::numeric_limits<float>::lowest());
  double rows = 0;
  ForEachRow(x, "x_train", [&](const float* row) {
    const double share = 1 / ++rows;
    for (int64_t f = 0; f < features; ++f) {  // Welford's running mean and variance.
      const double offset = row[f] - mean[f];
      mean[f] += offset * share;
      squares[f] += offset * (row[f] - mean[f]);
      low[f] = std::min(low[f], row[f]);
      high[f] = std::max(high[f], row[f]);
    }
  });

  OwnedTensor scaling = MakeTensor(SW_DTYPE_FLOAT32, {2, features}, nullptr);
  float* center = Elements<float>(scaling);
  float* scale = center + features;
  for (int64_t f = 0; f < features; ++f) {
    const double spread = std::max(std::sqrt(squares[f] / rows), (double{high[f]} - low[f]) / 4);
    center[f] = static_cast<float>(mean[f]);
    scale[f] = spread < std::numeric_limits<float>::min() ? 0 : static_cast<float>(1 / spread);
  }
  return scaling;
}

std::vector<int64_t> ReadLabels(const sw_checkpoint* file, const std::string& part, int64_t rows) {
  const std::string key = "y_" + part;
  const OwnedTensor y = Cast(ReadArray(file, key), SW_DTYPE_FLOAT64);
  if (RowCount(y) != rows) {
    throw Failure("x_" + part + " has " + Text(rows) + " rows, but " + key + " has " +
                  Text(RowCount(y)));
  }
  if (RowLength(y) != 1) {
    throw Failure(key + " has " + Text(RowLength(y)) +
                  " numbers in a row, but must have one label");
  }
  std::vector<int64_t> labels(rows);
  for (int64_t i = 0; i < rows; ++i) {
    const double label = Elements<double>(y)[i];
    if (label != std::floor(label) || std::abs(label) >= kMaxLabel) {
      throw Failure(key + "[" + Text(i) + "] is " + std::to_string(label) +
                    ", but a label must be a whole number below 2^53");
    }
    labels[i] = static_cast<int64_t>(label);
  }
  return labels;
}

OwnedTensor Positions(const std::vector<int64_t>& labels, const std::vector<int64_t>& classes) {
  OwnedTensor positions =
      MakeTensor(SW_DTYPE_INT32, {static_cast<int64_t>(labels.size())}, nullptr);
  std::transform(labels.begin(), labels.end(), Elements<int32_t>(positions), [&](int64_t label) {
    const auto found = std::lower_bound(classes.begin(), classes.end(), label);
    return found != classes.end() && *found == label ? found - classes.begin() : -1;
  });
  return positions;
}

}  // namespace

Corpus LoadCorpus(const std::string& path) {
  const OwnedCheckpoint file = Open(path);
  Corpus corpus;
  corpus.train.x = ReadArray(file, "x_train");
  corpus.test.x = ReadArray(file, "x_test");
  const std::vector<int64_t> train_labels = ReadLabels(file, "train", corpus.train.count());
  const std::vector<int64_t> test_labels = ReadLabels(file, "test", corpus.test.count());
  const int64_t features = corpus.num_features();
  if (RowLength(corpus.test.x) != features) {
    throw Failure("x_train has " + Text(features) + " features in a row, but x_test has " +
                  Text(RowLength(corpus.test.x)));
  }

  const std::set<int64_t> distinct(train_labels.begin(), train_labels.end());
  const std::vector<int64_t> classes(distinct.begin(), distinct.end());
  const auto num_classes = static_cast<int64_t>(classes.size());
  if (num_classes > kMaxWeights / features) {
    throw Failure(Text(num_classes) + " classes of " + Text(features) +
                  " features need more than the limit of " + Text(kMaxWeights) + " weights");
  }
  corpus.classes = MakeTensor(SW_DTYPE_INT64, {num_classes}, classes.data());
  corpus.train.y = Positions(train_labels, classes);
  corpus.test.y = Positions(test_labels, classes);
  corpus.scaling = FitScaling(corpus.train.x);
  ForEachRow(corpus.test.x, "x_test", [](const float* /*row*/) {});
  return corpus;
}

}  // namespace shardwise::cli
