#include "cc/reshard/reshard.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/npy.h"
#include "cc/formats/outline.h"
#include "cc/formats/zip.h"
#include "cc/fs/path.h"
#include "cc/layout/plan/plan.h"
#include "cc/reshard/casts.h"
#include "cc/reshard/output.h"
#include "cc/reshard/renames.h"
#include "cc/reshard/rules/layouts.h"
#include "cc/reshard/writers/companions.h"

namespace shardwise {
namespace {

absl::StatusOr<std::vector<std::string>> FindCompanions(const Checkpoint& input,
                                                        const std::string& path,
                                                        const ReshardOptions& options,
                                                        Warnings& warnings) {
  if (!input.is_folder) {
    // The next reshard will need it too.
    if (!options.rules || !options.rules->needs_config()) return std::vector<std::string>();
    SW_ASSIGN_OR_RETURN(const PathKind config, FindKind(input.config_path()));
    return std::vector<std::string>(config == PathKind::kFile ? 1 : 0, kConfigName);
  }
  if (!input.job.is_none()) return std::vector<std::string>();  // Its records stay with it.
  SW_ASSIGN_OR_RETURN(auto names, ListCompanions(input.path, input.files, warnings));
  // An earlier output, within the input's folder, is not a part of the model.
  SW_ASSIGN_OR_RETURN(const std::string folder, ResolvePath(input.path));
  SW_ASSIGN_OR_RETURN(const std::string target, ResolveOutput(path));
  const auto is_output = [&](const auto& name) { return IsWithin(JoinPath(folder, name), target); };
  names.erase(std::remove_if(names.begin(), names.end(), is_output), names.end());
  return names;
}

class Conversion {
 public:
  Conversion(const Checkpoint& input, const std::string& path, const ReshardOptions& options)
      : input_(input),
        path_(path),
        options_(options),
        write_(options.write),
        warnings_(input.warnings) {}

  // Checks all that can be checked without the elements.
  absl::Status Plan() {
    SW_ASSIGN_OR_RETURN(format_, ChooseFormat(path_, options_.rules.has_value()));
    SW_RETURN_IF_ERROR(CheckOutput(input_, path_, write_.replace));
    SW_ASSIGN_OR_RETURN(renames_, Renames::Parse(options_.renames));
    SW_ASSIGN_OR_RETURN(order_, renames_.Order(input_.arrays));
    Model model = {input_.arrays, ModelConfig::Read(input_.config_path())};
    if (!renames_.empty())
      model.rename = [this](const std::string& name) { return renames_.Apply(name); };
    SW_RETURN_IF_ERROR(PlanCasts(model));
    SW_RETURN_IF_ERROR(Place(model));
    write_.metadata = input_.metadata;
    write_.weights_name = input_.weights_name;
    if (renames_.empty()) write_.outline = input_.outline;
    WarnOfLosses();
    SW_ASSIGN_OR_RETURN(writer_, MakeWriter(format_, arrays(), placements_, write_));
    if (!writer_->files().empty()) {
      SW_ASSIGN_OR_RETURN(companions_, FindCompanions(input_, path_, options_, warnings_));
    }
    const bool copies_config = std::count(companions_.begin(), companions_.end(), kConfigName) > 0;
    if (const std::optional<DType> dtype = casts_->model_dtype(); dtype && copies_config) {
      SW_ASSIGN_OR_RETURN(new_config_, model.config.TextWithDType(*dtype));
    }
    return CheckWarnings();
  }

  absl::Status Write() {
    return WriteAtomically(path_, *writer_, write_, [&](Output& output) {
      WarnOfOverflows();
      SW_RETURN_IF_ERROR(CheckWarnings());
      std::vector<std::string> unchanged = companions_;
      if (new_config_) {
        unchanged.erase(std::find(unchanged.begin(), unchanged.end(), kConfigName));
        SW_RETURN_IF_ERROR(WriteWholeFile(output, kConfigName, *new_config_));
      }
      const int64_t total = arrays().TotalBytes();
      Progress progress(write_.progress, total);
      SW_RETURN_IF_ERROR(progress.Advance(total));
      return CopyCompanions(unchanged, ParentOf(input_.config_path()), output, progress);
    });
  }

  absl::StatusOr<Value> Report() {
    std::vector<std::string> files = std::exchange(writer_, nullptr)->files();  // Frees its tables.
    if (files.empty()) files = {BaseName(path_)};
    int64_t replicated = 0;
    for (size_t i = 0; i < placements_.size(); ++i) {
      const Layout& layout = placements_[i].layout;
      if (layout.num_positions() > 1 && layout.is_fully_replicated())
        replicated += arrays().at(i).num_bytes();
    }
    Fields overflows;
    for (const auto& [index, count] : casts_->overflows()) {
      overflows.emplace_back(renames_.Apply(input_.arrays[index].name), Value::Int(count));
    }
    SW_ASSIGN_OR_RETURN(const Value tensors, DescribeMoves());
    return Value::Dict({{"format", Value::String(FormatName(format_))},
                        {"bytes", Value::Int(arrays().TotalBytes())},
                        {"replicated_bytes", Value::Int(replicated)},
                        {"overflows", Value::Dict(std::move(overflows))},
                        {"files", TextsToValue(files)},
                        {"copied", TextsToValue(companions_)},
                        {"warnings", TextsToValue(warnings_)},
                        {"tensors", tensors}});
  }

 private:
  // As they are written.
  ArrayList arrays() const {
    return {order_.size(), [this](size_t index) {
              NamedArray array = casts_->Apply(order_[index]);
              if (renames_.empty()) return array;
              // A shard is found by what the input calls it.
              array.make_shard = [this, index](const NamedArray& /*renamed*/, int64_t position) {
                return casts_->Apply(order_[index]).shard(position);
              };
              array.name = renames_.Apply(array.name);
              return array;
            }};
  }

  absl::Status PlanCasts(const Model& model) {
    Value outline;
    if (!options_.casts.empty() && !input_.outline.empty() && input_.outline != kOmittedOutline) {
      SW_ASSIGN_OR_RETURN(outline, ParseOutline(input_.outline, input_.path));
    }
    const bool is_state = !input_.outline.empty() || input_.format == Format::kPyTorch;
    SW_ASSIGN_OR_RETURN(casts_, Casts::Plan(options_.casts, model, outline, is_state, warnings_));
    return absl::OkStatus();
  }

  absl::Status Place(const Model& model) {
    if (!options_.rules) {
      if (options_.dealing.stages.empty() && options_.dealing.experts.empty())
        return absl::OkStatus();
      return InvalidArgument(
          "--stages and --experts name dimensions of a --mesh, such as pp=2,ep=4");
    }
    SW_ASSIGN_OR_RETURN(std::vector<FilePlacement> by_input,
                        ApplyRules(*options_.rules, model, options_.dealing, warnings_));
    placements_.reserve(order_.size());
    for (const uint32_t index : order_) placements_.push_back(std::move(by_input[index]));
    return absl::OkStatus();
  }

  void WarnOfLosses() {
    const bool is_numpy = format_ == Format::kNpy || format_ == Format::kNpz;
    if (write_.outline != input_.outline) {
      warnings_.emplace_back(
          "once renamed, the tensors are no longer nested: load_state gives a flat dict");
    } else if (format_ == Format::kNpz && write_.outline.size() > kLongestZipComment) {
      warnings_.emplace_back(
          "a .npz has no room for how so many tensors are nested, so load_state cannot read it");
    }
    if (!is_numpy) return;
    if (input_.metadata.size() > input_.metadata.count("format")) {
      warnings_.emplace_back("NumPy files have no place for the input's metadata");
    }
    for (size_t i = 0; i < order_.size(); ++i) {
      const DType dtype = arrays().at(i).spec.dtype;
      if (!IsUntypedInNpy(dtype)) continue;
      warnings_.push_back(
          absl::StrCat("NumPy stores ", DTypeName(dtype),
                       " as untyped bytes; state it with --dtype when reading them"));
      return;
    }
  }

  void WarnOfOverflows() {
    std::vector<std::string> tensors;
    for (const auto& [index, count] : casts_->overflows()) {
      tensors.push_back(absl::StrCat(count, " of ", QuoteName(input_.arrays[index].name)));
    }
    if (tensors.empty()) return;
    warnings_.push_back(absl::StrCat(
        "the cast overflows, so that finite values become infinite or NaN: ", ListSome(tensors),
        "; keep a wider dtype with --cast 'GLOB=DTYPE'"));
  }

  absl::Status CheckWarnings() const {
    if (!options_.strict || warnings_.empty()) return absl::OkStatus();
    return FailedPrecondition("with --strict a warning is an error, so nothing is written: ",
                              absl::StrJoin(warnings_, ". Also, "));
  }

  absl::StatusOr<Value> DescribeMoves() const {
    const auto layout = [&](size_t i) {
      return placements_.empty() ? Layout::Whole() : placements_[i].layout;
    };
    std::vector<int64_t> transfers(order_.size());
    for (size_t i = 0; i < order_.size(); ++i) {
      const NamedArray& array = input_.arrays[order_[i]];
      SW_ASSIGN_OR_RETURN(const ReshardPlan plan,
                          ReshardPlan::Create(array.spec.shape, array.layout, layout(i)));
      transfers[i] = plan.num_transfers();
    }
    return DescribeArrays(arrays(), [&](size_t i) {
      const NamedArray& array = input_.arrays[order_[i]];
      const int64_t parts = array.shard(0)->num_parts();
      Fields fields = {{"from", Value::String(parts > 1 ? absl::StrCat(parts, " boxes")
                                                        : DescribeLayout(array.layout))},
                       {"to", Value::String(DescribeLayout(layout(i)))},
                       {"transfers", Value::Int(transfers[i])}};
      if (!placements_.empty() && placements_[i].files)
        fields.emplace_back("files", CountsToValue(placements_[i].files->by_position()));
      return fields;
    });
  }

  const Checkpoint& input_;
  const std::string& path_;
  const ReshardOptions& options_;
  WriteOptions write_;
  Warnings warnings_;
  Format format_ = Format::kHuggingFace;
  Renames renames_;
  std::vector<uint32_t> order_;  // By array of the output, its index in the input.
  std::unique_ptr<Casts> casts_;
  std::vector<FilePlacement> placements_;  // By array of the output. Empty without rules.
  std::unique_ptr<FormatWriter> writer_;
  std::vector<std::string> companions_;
  std::optional<std::string> new_config_;
};

}  // namespace

absl::StatusOr<Value> ReshardCheckpoint(const Checkpoint& input, const std::string& path,
                                        const ReshardOptions& options) {
  Conversion conversion(input, path, options);
  SW_RETURN_IF_ERROR(conversion.Plan());
  if (!options.dry_run) SW_RETURN_IF_ERROR(conversion.Write());
  return conversion.Report();
}

}  // namespace shardwise
