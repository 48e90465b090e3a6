#include <iostream>
#include <string>

#include "tools/cli/checkpoint/common.h"

namespace shardwise::cli {
namespace {

class Verify : public Command {
  void Declare(Flags& flags) override {
    flags.Required("PATH", &path_, "A checkpoint of any format");
    flags.Optional("--against PATH", &against_, "Another, which must be the same bit for bit");
    input_.Declare(flags);
    flags.Optional("--json", &json_, "Print the result as JSON");
  }

  void Run() override {
    const OwnedCheckpoint checkpoint = input_.Open(path_);
    const OwnedCheckpoint against =
        against_.empty() ? OwnedCheckpoint() : input_.Open(against_, /*as_ranks=*/false);
    OwnedValue report;
    Check(sw_checkpoint_verify(checkpoint, against, Watcher().function(), report.out()));
    if (json_) {
      std::cout << ToJson(report) << '\n';
      return;
    }
    std::cout << path_ << ": ok: " << Plural(sw_value_int(Entry(report, "tensors")), "tensor")
              << ", " << FormatBytes(sw_value_int(Entry(report, "bytes")));
    const bool checksummed = sw_value_bool(Entry(report, "checksummed")) != 0;
    if (checksummed) std::cout << ", checksums match";
    if (!against_.empty()) std::cout << ", bit-identical to " << against_;
    if (!checksummed && against_.empty())
      std::cout << ", well formed (its format has no checksums)";
    std::cout << '\n';
  }

  std::string path_;
  std::string against_;
  InputFlags input_;
  bool json_ = false;
};

const Registration<Verify> kVerify("verify", "Check every byte of a checkpoint, or compare two");

}  // namespace
}  // namespace shardwise::cli
