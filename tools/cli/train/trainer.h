// Step 2: asynchronous gradient descent, by workers against variables on parameter servers.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_TRAINER_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_TRAINER_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tools/cli/train/corpus.h"
#include "tools/cli/train/model.h"

namespace shardwise::cli {

struct TrainingOptions {
  int64_t epochs = 10;
  int64_t batch_size = 64;
  double learning_rate = 0;  // At the first step; it falls to zero. 0 picks one for the data.
  int64_t seed = 0;
  int64_t replicas = 1;
  std::string job;  // A folder, or empty.
  double checkpoint_every = 1;
  bool replace = false;  // Takes servers that hold another job.
};

// What the parameter server has counted. A step adds to it in the same commit as to the model.
struct Tally {
  int64_t steps = 0;
  int64_t rows = 0;
};

class Trainer {
 public:
  // Makes the variables or, if the job has them, carries on with those, and sends the training set
  // to the workers. `corpus` must outlive this.
  Trainer(const sw_cluster* cluster, const Corpus& corpus, const TrainingOptions& options);

  // Runs the steps that are left, at most `window` at a time. After each, it calls `report` with
  // the number that are done, and that step's loss.
  void Run(size_t window, const std::function<void(int64_t steps, double loss)>& report);

  // Only for a job. It may be called during Run.
  void Checkpoint() const;
  // Takes over a checkpoint of release 1.0.
  void Restore(const std::string& path);
  // Takes a job's last checkpoint, and frees the servers.
  void Close() const;

  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  int64_t total_steps() const { return total_steps_; }
  Tally ReadTally() const;

  // The model so far, for examples as they are stored.
  Model ReadModel() const;

 private:
  OwnedVariable Create(std::string_view name, const sw_tensor* initial, bool trained = false) const;
  OwnedValue CreateBatches(const TrainingOptions& options) const;
  void CheckSameData() const;

  const Corpus& corpus_;
  const int64_t steps_per_epoch_;
  int64_t total_steps_ = 0;
  double rate_ = 0;  // For each row.
  Owned<sw_coordinator, sw_coordinator_release> coordinator_;
  OwnedVariable weight_;
  OwnedVariable bias_;
  OwnedVariable tally_;
  OwnedVariable labels_;  // These two tell one run's data from another's.
  OwnedVariable scaling_;
  OwnedValue batches_;  // A per-worker iterator.
  OwnedValue step_args_;
};

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_TRAINER_H_
