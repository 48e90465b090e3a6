// There is no code here for workers that die. The coordinator runs their steps again elsewhere, and
// a step's batch, its updates and its count are committed together or not at all.

#include "tools/cli/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <string_view>

namespace shardwise::cli {
namespace {

using OwnedIterator = Owned<sw_iterator, sw_iterator_release>;
using OwnedRemoteValue = Owned<sw_remote_value, sw_remote_value_release>;

enum StepArgument : uint8_t { kBatches, kWeight, kBias, kTally, kScaling, kRate, kTotalSteps };

// Runs on a worker: draws a batch, and moves the model down its gradient. Returns the mean loss.
OwnedValue Step(const sw_scope* scope, const sw_value* args) {
  OwnedIterator batches;
  OwnedValue numbered;  // (step, (x, y))
  Check(sw_iterator_from_value(sw_value_item(args, kBatches), batches.out()));
  Check(sw_iterator_next(batches, scope, numbered.out()));
  const sw_value* batch = sw_value_item(numbered, 1);
  const OwnedTensor x = Cast(TensorAt(batch, 0), SW_DTYPE_FLOAT32);
  const int32_t* y = Elements<int32_t>(TensorAt(batch, 1));

  const auto step = static_cast<double>(*Elements<int64_t>(TensorAt(numbered, 0)));
  const auto total_steps = static_cast<double>(sw_value_int(sw_value_item(args, kTotalSteps)));
  const double rate = sw_value_float(sw_value_item(args, kRate)) * (1 - step / total_steps);

  const OwnedVariable weight = VariableAt(args, kWeight);
  const OwnedVariable bias = VariableAt(args, kBias);
  const Model model{Read(weight, scope), Read(bias, scope)};
  const Model change = Model::Zeros(RowCount(model.weight), RowLength(model.weight));
  const Scaling scaling = ScalingOf(TensorAt(args, kScaling));
  double loss = 0;
  for (int64_t i = 0; i < RowCount(x); ++i) {
    float* example = Elements<float>(x) + i * scaling.features;
    scaling.Apply(example);
    loss += model.view().Descend(example, y[i], static_cast<float>(rate), change.view());
  }

  const int64_t counted[] = {1, RowCount(x)};
  AssignAdd(weight, scope, change.weight);
  AssignAdd(bias, scope, change.bias);
  AssignAdd(VariableAt(args, kTally), scope, MakeTensor(SW_DTYPE_INT64, {2}, counted));
  return FloatValue(loss / static_cast<double>(RowCount(x)));
}

// Workers are this same program, so registering at start-up lets every one of them find the step.
constexpr std::string_view kStepName = "shardwise/train/step";
const struct StepRegistration {
  StepRegistration() noexcept {
    Check(sw_register_function(kStepName.data(), kStepName.size(), MakeFunction(kStepName, Step)));
  }
} kStepRegistration;

// Tells one run's labels from another's. The scaling does the same for the features.
int64_t LabelDigest(const Corpus& corpus) {
  uint64_t digest = 0;
  for (int64_t i = 0; i < corpus.train.count(); ++i) {
    const int64_t label = Elements<int64_t>(corpus.classes)[Elements<int32_t>(corpus.train.y)[i]];
    digest = digest * 1'000'003 + static_cast<uint64_t>(label);
  }
  return static_cast<int64_t>(digest);
}

}  // namespace

Trainer::Trainer(const sw_cluster* cluster, const Corpus& corpus, const TrainingOptions& options)
    : corpus_(corpus), steps_per_epoch_((corpus.train.count() - 1) / options.batch_size + 1) {
  if (__builtin_mul_overflow(steps_per_epoch_, options.epochs, &total_steps_)) {
    throw UsageError("--epochs is too large");
  }
  Check(sw_coordinator_create(cluster, nullptr, coordinator_.out()));
  weight_ = CreateZeros(SW_DTYPE_FLOAT32, {corpus.num_classes(), corpus.num_features()});
  bias_ = CreateZeros(SW_DTYPE_FLOAT32, {corpus.num_classes()});
  tally_ = CreateZeros(SW_DTYPE_INT64, {2});
  batches_ = CreateBatches(options);

  // The length of a scaled example grows with the root of the number of features. And as the rate
  // is per row, the rows of an epoch's short last batch weigh no more than others.
  const double rate = options.learning_rate > 0
                          ? options.learning_rate
                          : 4 / std::sqrt(std::max<int64_t>(corpus.num_features(), 16));
  const auto rows = static_cast<double>(std::min(options.batch_size, corpus.train.count()));
  step_args_ =
      TupleValue({batches_, ToValue(weight_), ToValue(bias_), ToValue(tally_),
                  ToValue(corpus.scaling), FloatValue(rate / rows), IntValue(total_steps_)});
}

OwnedVariable Trainer::CreateZeros(sw_dtype dtype, std::initializer_list<int64_t> shape) const {
  OwnedVariable variable;
  Check(sw_coordinator_create_variable(coordinator_, nullptr, dtype, shape.begin(), shape.size(),
                                       /*initializer=*/nullptr, nullptr, variable.out()));
  return variable;
}

// The dataset repeats for ever, so that a saved place in it serves a run of any length.
OwnedValue Trainer::CreateBatches(const TrainingOptions& options) const {
  OwnedDataset rows, shuffled, epoch, epochs, numbered;
  Check(sw_dataset_from_numpy(TupleValue({ToValue(corpus_.train.x), ToValue(corpus_.train.y)}),
                              rows.out()));
  Check(sw_dataset_shuffle(rows, options.seed, /*buffer_size=*/0, shuffled.out()));
  Check(sw_dataset_batch(shuffled, options.batch_size, /*drop_remainder=*/0, epoch.out()));
  Check(sw_dataset_repeat(epoch, -1, epochs.out()));
  Check(sw_dataset_enumerate(epochs, 0, numbered.out()));

  sw_per_worker_dataset_options sharded{};
  sharded.struct_size = sizeof sharded;
  sharded.shard = 1;
  Owned<sw_per_worker_values, sw_per_worker_values_release> per_worker;
  OwnedIterator iterator;
  OwnedValue batches;
  Check(
      sw_coordinator_create_per_worker_dataset(coordinator_, numbered, &sharded, per_worker.out()));
  Check(sw_per_worker_values_iterate(per_worker, nullptr, iterator.out()));
  Check(sw_iterator_to_value(iterator, batches.out()));
  return batches;
}

void Trainer::Run(size_t window, const std::function<void(int64_t steps, double loss)>& report) {
  OwnedFunction step;
  Check(sw_function_from_name(kStepName.data(), kStepName.size(), step.out()));
  std::deque<OwnedRemoteValue> running;
  for (int64_t done = ReadTally().steps; done < total_steps_; running.pop_front()) {
    while (running.size() < std::min<size_t>(window, total_steps_ - done)) {
      Check(sw_coordinator_schedule(coordinator_, step, step_args_, nullptr, kForever,
                                    running.emplace_back().out()));
    }
    OwnedValue loss;
    Check(sw_remote_value_get(running.front(), kForever, loss.out()));
    if (!std::isfinite(sw_value_float(loss))) {
      throw Failure("training diverged; lower --learning-rate");
    }
    report(++done, sw_value_float(loss));
  }
}

OwnedValue Trainer::State() const {
  return DictValue({{"weight", ToValue(weight_)},
                    {"bias", ToValue(bias_)},
                    {"tally", ToValue(tally_)},
                    {"batches", batches_},
                    {"labels", IntValue(LabelDigest(corpus_))},
                    {"scaling", ToValue(corpus_.scaling)}});
}

void Trainer::Save(const std::string& path) const {
  Check(sw_coordinator_save(coordinator_, nullptr, path.data(), path.size(), State(), nullptr));
}

void Trainer::Restore(const std::string& path) {
  OwnedValue restored;
  Check(sw_coordinator_restore(coordinator_, nullptr, path.data(), path.size(), State(), nullptr,
                               restored.out()));
  const sw_tensor* scaling = sw_value_tensor(Entry(restored, "scaling"));
  if (sw_value_int(Entry(restored, "labels")) != LabelDigest(corpus_) ||
      std::memcmp(sw_tensor_data(scaling), sw_tensor_data(corpus_.scaling),
                  sw_tensor_byte_size(scaling)) != 0) {
    throw Failure("it was trained on other data");
  }
}

Tally Trainer::ReadTally() const {
  const OwnedTensor tally = Read(tally_, nullptr);
  return {Elements<int64_t>(tally)[0], Elements<int64_t>(tally)[1]};
}

Model Trainer::ReadModel() const {
  Model model{Read(weight_, nullptr), Read(bias_, nullptr)};
  ScalingOf(corpus_.scaling).FoldInto(model.view());
  return model;
}

}  // namespace shardwise::cli
