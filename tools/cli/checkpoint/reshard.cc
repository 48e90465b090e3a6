#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "tools/cli/checkpoint/common.h"
#include "tools/cli/frame/size.h"

namespace shardwise::cli {
namespace {

Row Move(const sw_value* tensor) {
  return {std::string(TextOf(Entry(tensor, "from"))), std::string(TextOf(Entry(tensor, "to"))),
          std::to_string(sw_value_int(Entry(tensor, "transfers")))};
}

void PrintReplicated(const sw_value* plan) {
  const int64_t replicated = sw_value_int(Entry(plan, "replicated_bytes"));
  if (replicated == 0) return;
  const double share =
      static_cast<double>(replicated) / static_cast<double>(sw_value_int(Entry(plan, "bytes")));
  std::cout << "replicated: " << FormatBytes(replicated) << ", " << std::fixed
            << std::setprecision(1) << 100 * share << "% of the bytes\n";
}

class Reshard : public Command {
  void Declare(Flags& flags) override {
    flags.Required("IN", &in_, "A .safetensors, .pt, .pth, .bin, .npy or .npz file, or a folder");
    flags.Required("OUT", &out_, "The file or folder to write");
    flags.Optional("--mesh MESH", &rules_.mesh,
                   "Write a file per position of a mesh, such as tp=4");
    flags.Optional("--layout GLOB=SPEC", &rules_.layouts, "How to split the tensors that match");
    flags.Optional("--rules FILE", &rules_.file,
                   "auto, a name from `shardwise rules`, or a file of rules");
    flags.Optional("--stages DIM", &stages_,
                   "Deal whole layers out along this dimension of the mesh");
    flags.Optional("--experts DIM", &experts_, "Deal whole experts out along this one");
    flags.Optional("--cast DTYPE", &casts_,
                   "Convert floats: all, or with GLOB=DTYPE those that match");
    flags.Optional("--rename OLD=NEW", &renames_, "Change parts of names, or with * whole names");
    flags.Optional("--strict", &strict_, "Make every warning an error");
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
        "  shardwise reshard gpt2 gpt2-tp4 --mesh tp=4 --rules auto\n"
        "  shardwise reshard model.bin model.safetensors --cast bfloat16 --rename module.=\n"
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
    options.strict = strict_ ? 1 : 0;
    const std::vector<const char*> casts = CStrings(casts_);
    options.casts = casts.data();
    options.casts_count = casts.size();
    const std::vector<const char*> renames = CStrings(renames_);
    options.renames = renames.data();
    options.renames_count = renames.size();
    options.stages = stages_.data();
    options.stages_size = stages_.size();
    options.experts = experts_.data();
    options.experts_size = experts_.size();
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
      const std::string text =
          "--dtype converts nothing: it says what untyped NumPy arrays hold, and " + in_ +
          " has none; to convert, use --cast";
      if (strict_) throw UsageError(text);
      std::cerr << "shardwise: warning: " << text << '\n';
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
    if (!rules_.mesh.empty()) PrintReplicated(plan);
  }

  std::string in_;
  std::string out_;
  RulesFlags rules_;
  std::string stages_;
  std::string experts_;
  std::vector<std::string> casts_;
  std::vector<std::string> renames_;
  InputFlags input_;
  std::string max_file_size_ = "5G";
  std::string memory_ = "64M";
  bool strict_ = false;
  bool compress_ = false;
  bool dry_run_ = false;
  bool no_sync_ = false;
  bool force_ = false;
  bool json_ = false;
};

const Registration<Reshard> kReshard("reshard", "Write a checkpoint in another layout or format");

}  // namespace
}  // namespace shardwise::cli
