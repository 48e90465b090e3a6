#include <iostream>
#include <string>

#include "tools/cli/checkpoint/common.h"
#include "tools/cli/frame/size.h"

namespace shardwise::cli {
namespace {

Row Move(const sw_value* tensor) {
  return {std::string(TextOf(Entry(tensor, "from"))), std::string(TextOf(Entry(tensor, "to"))),
          std::to_string(sw_value_int(Entry(tensor, "transfers")))};
}

class Reshard : public Command {
  void Declare(Flags& flags) override {
    flags.Required("IN", &in_, "A .safetensors, .npy or .npz file, or a folder");
    flags.Required("OUT", &out_, "The file or folder to write");
    flags.Optional("--mesh MESH", &rules_.mesh,
                   "Write a file per position of a mesh, such as tp=4");
    flags.Optional("--layout GLOB=SPEC", &rules_.layouts, "How to split the tensors that match");
    flags.Optional("--rules FILE", &rules_.file, "A GLOB=SPEC per line; or gpt2 or llama");
    input_.Declare(flags);
    flags.Optional("--max-file-size SIZE", &max_file_size_, "Of a Hugging Face folder's files");
    flags.Optional("--memory SIZE", &memory_, "For buffers");
    flags.Optional("--compress", &compress_, "Deflate a .npz");
    flags.Optional("--dry-run", &dry_run_, "Print the plan, and write nothing");
    flags.Optional("--no-sync", &no_sync_, "Do not wait for the disk");
    flags.Optional("--force", &force_, "Replace OUT if it exists");
    flags.Optional("--json", &json_, "Print the plan as JSON");
    flags.Footer(
        "A SPEC has an entry per axis: tp, dp+tp, or - for unsharded, then @2:1:1 for fused\n"
        "segments, /128 for units and ~ceil for a split rule. The first glob that matches wins,\n"
        "and other tensors are replicated. Without --mesh tensors come out whole: in one file if\n"
        "OUT ends in .safetensors, .npz or .npy, and else in a Hugging Face folder.\n\n"
        "  shardwise reshard gpt2 gpt2-tp4 --mesh tp=4 --rules gpt2\n"
        "  shardwise reshard gpt2-tp4 whole.safetensors");
  }

  void Run() override {
    sw_reshard_options options = {};
    options.struct_size = sizeof options;
    options.memory = ParseSize("--memory", memory_);
    options.max_file_size = ParseSize("--max-file-size", max_file_size_);
    options.force = force_ ? 1 : 0;
    options.no_sync = no_sync_ ? 1 : 0;
    options.dry_run = dry_run_ ? 1 : 0;
    options.compress = compress_ ? 1 : 0;
    const OwnedRules rules = rules_.Parse("--", input_.split());
    options.rules = rules;

    const OwnedCheckpoint checkpoint = input_.Open(in_);
    const int64_t shown_warnings = CheckInput(checkpoint);
    OwnedValue plan;
    {
      const Watcher watcher;
      options.progress = watcher.function();
      Check(sw_checkpoint_reshard(checkpoint, out_.data(), out_.size(), &options, plan.out()));
    }
    PrintWarnings(plan, shown_warnings);
    Print(plan);
  }

  // Returns how many warnings opening it gave. Its description can be large, so it is not kept.
  int64_t CheckInput(const sw_checkpoint* checkpoint) const {
    OwnedValue facts;
    Check(sw_checkpoint_describe(checkpoint, facts.out()));
    if (input_.states_dtype() && sw_value_bool(Entry(facts, "untyped")) == 0) {
      std::cerr
          << "shardwise: warning: --dtype converts nothing: it says what untyped NumPy arrays "
          << "hold, and " << in_ << " has none\n";
    }
    return CountOf(facts, "warnings");
  }

  void Print(const sw_value* plan) const {
    if (json_) {
      std::cout << ToJson(plan) << '\n';
      return;
    }
    if (dry_run_) PrintTensors(plan, {"from", "to", "transfers"}, Move);
    std::cout << (dry_run_ ? "would write " : "wrote ") << out_ << ": "
              << Plural(CountOf(plan, "tensors"), "tensor") << ", "
              << FormatBytes(sw_value_int(Entry(plan, "bytes"))) << ", in "
              << Plural(CountOf(plan, "files"), "file");
    if (const int64_t copied = CountOf(plan, "copied"); copied > 0) {
      std::cout << ", with " << Plural(copied, "other file");
    }
    std::cout << '\n';
  }

  std::string in_;
  std::string out_;
  RulesFlags rules_;
  InputFlags input_;
  std::string max_file_size_ = "5G";
  std::string memory_ = "64M";
  bool compress_ = false;
  bool dry_run_ = false;
  bool no_sync_ = false;
  bool force_ = false;
  bool json_ = false;
};

const Registration<Reshard> kReshard("reshard", "Write a checkpoint in another layout or format");

}  // namespace
}  // namespace shardwise::cli
