// `shardwise train`: softmax regression on a cluster, through the C ABI alone.
//
//   1. corpus.cc reads the data.
//   2. cluster.cc starts workers and a parameter server, and trainer.cc schedules steps on them.
//   3. scorer.cc scores the test set on a mesh.
//   4. output.cc saves the weights.
//
// No signal is handled. A local cluster's processes end with this one, however it ends, and a
// checkpoint is replaced whole or not at all.

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>

#include "tools/cli/frame/credential_flags.h"
#include "tools/cli/frame/progress.h"
#include "tools/cli/train/cluster.h"
#include "tools/cli/train/corpus.h"
#include "tools/cli/train/digits.h"
#include "tools/cli/train/output.h"
#include "tools/cli/train/scorer.h"
#include "tools/cli/train/trainer.h"

namespace shardwise::cli {
namespace {

constexpr int64_t kMaxWorkers = 256;

// Enough to keep a worker busy. More would only make the weights that a step reads older.
constexpr int64_t kStepsPerWorker = 2;

class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

std::string Fixed(double number, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << number;
  return text.str();
}

std::string Count(int64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

class Train : public Command {
  void Declare(Flags& flags) override {
    flags.Optional("DATA.npz", &data_,
                   "x_train, y_train, x_test and y_test (default: the embedded digits)");
    flags.Optional("--workers N", &workers_, "Worker processes to start, without a launcher");
    flags.Optional("--epochs N", &options_.epochs, "Passes over the training set");
    flags.Optional("--batch-size N", &options_.batch_size, "Rows in a step");
    flags.Optional("--learning-rate RATE", &options_.learning_rate,
                   "At the first step; 0 picks one by the number of features");
    flags.Optional("--seed N", &options_.seed, "Fixes the order of the rows");
    flags.Optional("--out DIR", &out_, "Save checkpoints there, and at the end model.safetensors");
    flags.Optional("--save-every SECONDS", &save_every_, "The time between checkpoints");
    flags.Optional("--resume", &resume_, "Go on from the checkpoint in DIR, if there is one");
    flags.Optional("--force", &force_, "Start again, replacing what is in DIR");
    flags.Optional("--json", &json_, "Print only a report, as JSON");
    credentials_.Declare(flags);
    flags.Footer(
        std::string("Under TF_CONFIG, srun or mpiexec, run the same command in every process.\n"
                    "The digits: ") +
        kDigitsCredit + ".");
  }

  void Run() override {
    CheckFlags();
    Coordinate(FindOrStartCluster(workers_, credentials_.Get()));
  }

  void CheckFlags() const {
    if (workers_ < 1 || workers_ > kMaxWorkers) {
      throw UsageError("--workers must be from 1 to " + std::to_string(kMaxWorkers));
    }
    if (options_.epochs < 1) throw UsageError("--epochs must be at least 1");
    if (options_.batch_size < 1) throw UsageError("--batch-size must be at least 1");
    if (!std::isfinite(options_.learning_rate) || options_.learning_rate < 0) {
      throw UsageError("--learning-rate must be positive, or 0 for the default");
    }
    if (!(save_every_ >= 0)) throw UsageError("--save-every must be 0 or more");
    if (resume_ && force_) throw UsageError("give --resume or --force, not both");
    if (resume_ && !Output::IsFolder(out_)) throw UsageError("--resume needs --out DIR");
  }

  void Coordinate(const sw_cluster* cluster) const {
    const Stopwatch stopwatch;
    const Corpus corpus = LoadCorpus(data_);
    const Output output = Output::Prepare(out_);
    if (!resume_ && !force_ && (output.HasCheckpoint() || output.HasModel())) {
      throw Failure(out_ + " has an earlier run: give --resume to go on, or --force to replace it");
    }
    const int64_t workers = CountMembers(cluster, "worker");
    Say("Data", data_.empty() ? kDigitsCredit : data_);
    Say("", Count(corpus.train.count(), "row") + " to train on and " +
                std::to_string(corpus.test.count()) + " to test, " +
                Count(corpus.num_features(), "feature") + ", " +
                std::to_string(corpus.num_classes()) + " classes");
    Say("Cluster", Count(workers, "worker") + " and " +
                       Count(CountMembers(cluster, "ps"), "parameter server"));

    Trainer trainer(cluster, corpus, options_);
    if (resume_) Resume(trainer, output);
    const Tally before = trainer.ReadTally();
    Fit(trainer, workers, output);
    const Tally tally = trainer.ReadTally();
    Say("Trained", Count(tally.steps / trainer.steps_per_epoch(), "epoch") + ", " +
                       Count(tally.steps, "step") + ", " + Count(tally.rows, "row") + " in " +
                       Fixed(stopwatch.Seconds(), 1) + " s");

    const Model model = trainer.ReadModel();
    if (!output.model.empty()) {
      output.SaveModel(model, corpus);
      Say("Saved", output.model);
    }
    const Score score = ScoreOnMesh(model, corpus.test);
    const double accuracy =
        static_cast<double>(score.correct) / static_cast<double>(corpus.test.count());
    Say("Scored", "the test set, laid out over a mesh:\n\n" + score.picture);
    Say("Accuracy", Fixed(100 * accuracy, 2) + "% (" + std::to_string(score.correct) + " of " +
                        std::to_string(corpus.test.count()) + ")");
    if (!json_) return;
    std::cout << ToJson(DictValue({{"test_accuracy", FloatValue(accuracy)},
                                   {"test_rows", IntValue(corpus.test.count())},
                                   {"train_rows", IntValue(corpus.train.count())},
                                   {"features", IntValue(corpus.num_features())},
                                   {"classes", IntValue(corpus.num_classes())},
                                   {"workers", IntValue(workers)},
                                   {"epochs", IntValue(tally.steps / trainer.steps_per_epoch())},
                                   {"steps", IntValue(tally.steps)},
                                   {"rows_trained", IntValue(tally.rows)},
                                   {"resumed_from_step", IntValue(before.steps)},
                                   {"seconds", FloatValue(stopwatch.Seconds())}}))
              << '\n';
  }

  void Resume(Trainer& trainer, const Output& output) const {
    if (!output.HasCheckpoint()) {
      std::cerr << "There is no checkpoint in " << out_ << " yet: starting from the beginning.\n";
      return;
    }
    try {
      trainer.Restore(output.checkpoint);
    } catch (const Failure& failure) {
      throw Failure("cannot resume from " + output.checkpoint + ": " + failure.what());
    }
    Say("Resumed", "after " + Count(trainer.ReadTally().steps, "step"));
  }

  void Fit(Trainer& trainer, int64_t workers, const Output& output) const {
    const bool saves = !output.checkpoint.empty();
    ProgressBar bar;
    Stopwatch since_save;
    trainer.Run(kStepsPerWorker * workers, [&](int64_t steps, double loss) {
      const int64_t epoch = (steps - 1) / trainer.steps_per_epoch() + 1;
      bar.Show(static_cast<double>(steps) / static_cast<double>(trainer.total_steps()),
               "epoch " + std::to_string(epoch) + ", loss " + Fixed(loss, 3));
      if (saves && (steps == trainer.total_steps() || since_save.Seconds() >= save_every_)) {
        trainer.Save(output.checkpoint);
        since_save = Stopwatch();
      }
    });
  }

  // Prints a line of the report for people.
  void Say(const char* topic, const std::string& text) const {
    if (!json_) std::cout << std::left << std::setw(10) << topic << text << '\n' << std::flush;
  }

  std::string data_;
  int64_t workers_ = 2;
  TrainingOptions options_;
  std::string out_;
  double save_every_ = 1;
  bool resume_ = false;
  bool force_ = false;
  bool json_ = false;
  CredentialFlags credentials_;
};

const Registration<Train> kTrain("train", "Train softmax regression on a cluster");

}  // namespace
}  // namespace shardwise::cli
