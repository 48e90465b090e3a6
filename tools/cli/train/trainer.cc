// There is no code here for processes that die. A step's batch, its gradients and its count are
// committed together or not at all, and a job keeps them, under their names, for its next run.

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

enum StepArgument : uint8_t { kBatches, kWeight, kBias, kTally, kScaling, kTotalSteps };

// Runs on a worker: draws a batch, and pushes its gradient to the servers. Returns the mean loss.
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
  const auto decay = static_cast<float>(1 - step / total_steps);

  const OwnedVariable weight = VariableAt(args, kWeight);
  const OwnedVariable bias = VariableAt(args, kBias);
  const Model model{Read(weight, scope), Read(bias, scope)};
  const Model gradient = Model::Zeros(RowCount(model.weight), RowLength(model.weight));
  const Scaling scaling = ScalingOf(TensorAt(args, kScaling));
  double loss = 0;
  for (int64_t i = 0; i < RowCount(x); ++i) {
    float* example = Elements<float>(x) + i * scaling.features;
    scaling.Apply(example);
    loss += model.view().AddGradient(example, y[i], decay, gradient.view());
  }
  if (!std::isfinite(loss)) throw Failure("training diverged; lower --learning-rate");

  const int64_t counted[] = {1, RowCount(x)};
  ApplyGradient(weight, scope, gradient.weight);
  ApplyGradient(bias, scope, gradient.bias);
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
  sw_coordinator_options how{};
  how.struct_size = sizeof how;
  how.replicas = static_cast<int32_t>(options.replicas);
  how.job = options.job.data();
  how.job_size = options.job.size();
  if (!options.job.empty()) how.checkpoint_every = std::max(options.checkpoint_every, 0.01);
  how.replace = options.replace ? 1 : 0;
  Check(sw_coordinator_create(cluster, &how, coordinator_.out()));
  const int64_t labels = LabelDigest(corpus);
  labels_ = Create("labels", MakeTensor(SW_DTYPE_INT64, {}, &labels));
  scaling_ = Create("scaling", corpus.scaling);
  CheckSameData();
  const Model zeros = Model::Zeros(corpus.num_classes(), corpus.num_features());
  weight_ = Create("weight", zeros.weight, /*trained=*/true);
  bias_ = Create("bias", zeros.bias, /*trained=*/true);
  tally_ = Create("tally", MakeTensor(SW_DTYPE_INT64, {2}, nullptr));
  batches_ = CreateBatches(options);

  // The length of a scaled example grows with the root of the number of features. And as the rate
  // is per row, the rows of an epoch's short last batch weigh no more than others.
  const double rate = options.learning_rate > 0
                          ? options.learning_rate
                          : 4 / std::sqrt(std::max<int64_t>(corpus.num_features(), 16));
  const auto rows = static_cast<double>(std::min(options.batch_size, corpus.train.count()));
  rate_ = rate / rows;
  step_args_ = TupleValue({batches_, ToValue(weight_), ToValue(bias_), ToValue(tally_),
                           ToValue(corpus.scaling), IntValue(total_steps_)});
}

OwnedVariable Trainer::Create(std::string_view name, const sw_tensor* initial, bool trained) const {
  OwnedValue sgd;  // Run sets its rate, which a later run may change.
  if (trained) Check(sw_optimizer_sgd(/*lr=*/1, /*momentum=*/0, /*weight_decay=*/0, sgd.out()));
  sw_placement_options options{};
  options.struct_size = sizeof options;
  options.name = name.data();
  options.name_size = name.size();
  options.optimizer = sgd;
  OwnedVariable variable;
  Check(sw_coordinator_create_variable(coordinator_, nullptr, sw_tensor_dtype(initial),
                                       sw_tensor_shape(initial), sw_tensor_rank(initial),
                                       ToValue(initial), &options, variable.out()));
  return variable;
}

void Trainer::CheckSameData() const {
  const OwnedTensor scaling = Read(scaling_, nullptr);
  if (*Elements<int64_t>(Read(labels_, nullptr)) != LabelDigest(corpus_) ||
      std::memcmp(sw_tensor_data(scaling), sw_tensor_data(corpus_.scaling),
                  sw_tensor_byte_size(scaling)) != 0) {
    throw LibraryFailure(SW_CODE_FAILED_PRECONDITION, "it was trained on other data");
  }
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
  constexpr std::string_view kName = "batches";
  Check(sw_per_worker_values_iterate_named(per_worker, nullptr, kName.data(), kName.size(),
                                           iterator.out()));
  Check(sw_iterator_to_value(iterator, batches.out()));
  return batches;
}

void Trainer::Run(size_t window, const std::function<void(int64_t steps, double loss)>& report) {
  Check(sw_variable_set_learning_rate(weight_, nullptr, rate_));
  Check(sw_variable_set_learning_rate(bias_, nullptr, rate_));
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
    report(++done, sw_value_float(loss));
  }
}

void Trainer::Checkpoint() const {
  OwnedValue folder;
  Check(sw_coordinator_checkpoint(coordinator_, folder.out()));
}

void Trainer::Restore(const std::string& path) {
  const OwnedValue state = DictValue({{"weight", ToValue(weight_)},
                                      {"bias", ToValue(bias_)},
                                      {"tally", ToValue(tally_)},
                                      {"batches", batches_},
                                      {"labels", ToValue(labels_)},
                                      {"scaling", ToValue(scaling_)}});
  OwnedValue restored;
  Check(sw_coordinator_restore(coordinator_, nullptr, path.data(), path.size(), state, nullptr,
                               restored.out()));
  CheckSameData();
}

void Trainer::Close() const { Check(sw_coordinator_close(coordinator_)); }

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
