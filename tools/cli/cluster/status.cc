#include <unistd.h>

#include <chrono>
#include <iostream>
#include <string>
#include <thread>

#include "shardwise/server.h"
#include "tools/cli/cluster/status_formats.h"
#include "tools/cli/frame/abi.h"
#include "tools/cli/frame/command.h"
#include "tools/cli/frame/credential_flags.h"

namespace shardwise::cli {
namespace {

constexpr char kClearScreen[] = "\033[H\033[2J";

class Status : public Command {
  void Declare(Flags& flags) override {
    flags.Optional("TARGET", &target_,
                   "A job's folder, or the address of any worker or parameter server (default: "
                   "your one local cluster)");
    flags.Optional("--watch", &watch_, "Show it again and again, until Ctrl-C");
    flags.Optional("--interval SECONDS", &interval_, "The pause between two of those");
    flags.Optional("--json", &json_, "Print JSON");
    flags.Optional("--prometheus", &prometheus_, "Print metrics in Prometheus's text format");
    flags.Optional("--timeout SECONDS", &timeout_, "How long to wait for an answer");
    credentials_.Declare(flags);
    flags.Footer("A rate is in functions a second.");
  }

  void Run() override {
    if (json_ && prometheus_) throw UsageError("give --json or --prometheus, not both");
    if (!(interval_ >= 0.01 && interval_ <= 86400)) {
      throw UsageError("--interval must be from 0.01 to 86400 seconds");
    }
    const char* const clear = watch_ && isatty(STDOUT_FILENO) != 0 ? kClearScreen : "";
    std::cout << clear + Report() << std::flush;
    while (watch_ && std::cout) {
      std::this_thread::sleep_for(std::chrono::duration<double>(interval_));
      try {
        std::cout << (*clear != '\0' ? clear : "\n") + Report() << std::flush;
      } catch (const std::runtime_error& failure) {  // What has answered once may come back.
        std::cerr << clear << "shardwise status: " << failure.what() << '\n';
      }
    }
  }

  std::string Report() const {
    const sw_credentials credentials = credentials_.Get();
    OwnedValue status;
    CheckUsage(
        sw_query_status(target_.data(), target_.size(), &credentials, timeout_, status.out()));
    if (json_) return ToJson(status) + "\n";
    if (!prometheus_) return StatusAsText(status);
    const sw_value* running = Entry(status, "running");
    if (running != nullptr && sw_value_get_kind(running) == SW_VALUE_NONE) {
      throw std::runtime_error("cannot tell whether the job is running: " +
                               std::string(TextOf(Entry(status, "error"))));
    }
    return StatusAsPrometheus(status);
  }

  std::string target_;
  bool watch_ = false;
  double interval_ = 1;
  bool json_ = false;
  bool prometheus_ = false;
  double timeout_ = 10;
  CredentialFlags credentials_;
};

const Registration<Status> kStatus("status", "Show a run's workers, queue, retries and rates");

}  // namespace
}  // namespace shardwise::cli
