// `shardwise train`: softmax regression on a cluster, through the C ABI alone.
//
//   1. corpus.cc reads the data.
//   2. cluster.cc starts workers and parameter servers, and trainer.cc schedules steps on them.
//   3. scorer.cc scores the test set on a mesh.
//   4. output.cc saves the weights.
//
// No signal is handled. A local cluster's processes end with this one, however it ends, and the
// job in --out carries on in the next run.

#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "cc/base/progress_bar.h"
#include "tools/cli/frame/credential_flags.h"
#include "tools/cli/train/cluster.h"
#include "tools/cli/train/corpus.h"
#include "tools/cli/train/digits.h"
#include "tools/cli/train/output.h"
#include "tools/cli/train/scorer.h"
#include "tools/cli/train/trainer.h"

namespace shardwise::cli {
namespace {

constexpr int64_t kMaxWorkers = 256;
constexpr int64_t kMaxReplicas = 8;
// How often in a row it goes back to the same checkpoint, after a server has died.
constexpr int kMaxSetbacks = 8;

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
    flags.Optional("--replicas N", &options_.replicas,
                   "Copies of the model, each on a parameter server");
    flags.Optional("--epochs N", &options_.epochs, "Passes over the training set");
    flags.Optional("--batch-size N", &options_.batch_size, "Rows in a step");
    flags.Optional("--learning-rate RATE", &options_.learning_rate,
                   "At the first step; 0 picks one by the number of features");
    flags.Optional("--seed N", &options_.seed, "Fixes the order of the rows");
    flags.Optional("--out DIR", &out_, "Keep the job there, and at the end model.safetensors");
    flags.Optional("--save-every SECONDS", &options_.checkpoint_every,
                   "The time between checkpoints");
    flags.Optional("--resume", &resume_, "Go on with the run in DIR, if there is one");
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
    Coordinate(FindOrStartCluster(workers_, options_.replicas, credentials_.Get()));
  }

  void CheckFlags() const {
    if (workers_ < 1 || workers_ > kMaxWorkers) {
      throw UsageError("--workers must be from 1 to " + std::to_string(kMaxWorkers));
    }
    if (options_.replicas < 1 || options_.replicas > kMaxReplicas) {
      throw UsageError("--replicas must be from 1 to " + std::to_string(kMaxReplicas));
    }
    if (options_.epochs < 1) throw UsageError("--epochs must be at least 1");
    if (options_.batch_size < 1) throw UsageError("--batch-size must be at least 1");
    if (!std::isfinite(options_.learning_rate) || options_.learning_rate < 0) {
      throw UsageError("--learning-rate must be positive, or 0 for the default");
    }
    if (!(options_.checkpoint_every >= 0)) throw UsageError("--save-every must be 0 or more");
    if (resume_ && force_) throw UsageError("give --resume or --force, not both");
    if (resume_ && !Output::IsFolder(out_)) throw UsageError("--resume needs --out DIR");
  }

  void Coordinate(const sw_cluster* cluster) {
    const Stopwatch stopwatch;
    const Corpus corpus = LoadCorpus(data_);
    const Output output = Output::Prepare(out_);
    const bool has_earlier_run = output.HasEarlierRun();
    if (has_earlier_run && !resume_ && !force_) {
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

    if (resume_ && !has_earlier_run) {
      std::cerr << "There is no checkpoint in " << out_ << " yet: starting from the beginning.\n";
    }
    if (force_) output.RemoveEarlierRun();
    options_.job = output.job;
    options_.replace = force_;
    std::optional<Trainer> running;
    Start(running, cluster, corpus, output);
    const Tally before = running->ReadTally();
    if (before.steps > 0) Say("Resumed", "after " + Count(before.steps, "step"));
    FitThroughDeaths(running, cluster, corpus, output);
    const Trainer& trainer = *running;
    const Tally tally = trainer.ReadTally();
    Say("Trained", Count(tally.steps / trainer.steps_per_epoch(), "epoch") + ", " +
                       Count(tally.steps, "step") + ", " + Count(tally.rows, "row") + " in " +
                       Fixed(stopwatch.Seconds(), 1) + " s");

    const Model model = trainer.ReadModel();
    trainer.Close();
    if (!output.job.empty()) output.LinkCheckpoint();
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

  void Start(std::optional<Trainer>& trainer, const sw_cluster* cluster, const Corpus& corpus,
             const Output& output) const {
    bool imports = false;
    try {
      trainer.emplace(cluster, corpus, options_);
      imports = output.HasOldCheckpoint() && trainer->ReadTally().steps == 0;
      if (imports) trainer->Restore(output.checkpoint);
    } catch (const LibraryFailure& failure) {
      if (!resume_) throw;
      if (imports) {  // The new job has nothing but the data that did not fit.
        trainer->Close();
        output.RemoveJob();
      }
      std::string why = failure.what();
      if (why.find("another dataset") != std::string::npos) {
        why = "it is of another dataset; give the same data, --seed and --batch-size as before";
      }
      throw Failure("cannot resume from " + (imports ? output.checkpoint : output.job) + ": " +
                    why);
    }
  }

  // If the only copy of the model is lost, a new coordinator goes back to the job's last
  // checkpoint, or without a job to the beginning.
  void FitThroughDeaths(std::optional<Trainer>& trainer, const sw_cluster* cluster,
                        const Corpus& corpus, const Output& output) const {
    int64_t start = 0;
    for (int setbacks = 1;; ++setbacks) {
      try {
        if (const int64_t now = trainer->ReadTally().steps; std::exchange(start, now) < now)
          setbacks = 1;
        return Fit(*trainer, CountMembers(cluster, "worker"), output);
      } catch (const LibraryFailure& failure) {
        const bool lost_a_server =
            failure.code() == SW_CODE_UNAVAILABLE &&
            std::string_view(failure.what()).find("parameter server") != std::string_view::npos;
        if (!lost_a_server || setbacks > kMaxSetbacks) throw;
        std::cerr << "A parameter server has died: going back to "
                  << (output.job.empty() ? "the beginning.\n" : "the last checkpoint.\n");
      }
      trainer.reset();
      Start(trainer, cluster, corpus, output);
    }
  }

  static void Fit(Trainer& trainer, int64_t workers, const Output& output) {
    ProgressBar bar;
    bool linked = output.job.empty();
    trainer.Run(kStepsPerWorker * workers, [&](int64_t steps, double loss) {
      const int64_t epoch = (steps - 1) / trainer.steps_per_epoch() + 1;
      bar.Show(static_cast<double>(steps) / static_cast<double>(trainer.total_steps()),
               "epoch " + std::to_string(epoch) + ", loss " + Fixed(loss, 3));
      if (std::exchange(linked, true)) return;
      trainer.Checkpoint();
      output.LinkCheckpoint();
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
  bool resume_ = false;
  bool force_ = false;
  bool json_ = false;
  CredentialFlags credentials_;
};

const Registration<Train> kTrain("train", "Train softmax regression on a cluster");

}  // namespace
}  // namespace shardwise::cli
