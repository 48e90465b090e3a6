#include "cc/checkpoint/prepared_save.h"

#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/checkpoint/collector.h"
#include "cc/checkpoint/state_outline.h"
#include "cc/formats/manifest.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/single_file.h"
#include "cc/reshard/writers/folder_plan.h"

namespace shardwise {
namespace {

WriteOptions OptionsFor(const SaveOptions& options, const std::shared_ptr<Group>& group) {
  WriteOptions write;
  write.metadata = options.metadata;
  write.sync = options.sync;
  write.replace = true;
  write.progress = options.progress;
  if (group == nullptr) return write;
  write.team.rank = group->rank();
  write.team.all_gather = [group](auto step, auto message, const absl::Status& local) {
    return group->AllGather(step, message, local);
  };
  return write;
}

// By array and position, the rank that has the shard. Collective.
absl::StatusOr<std::map<std::pair<size_t, int64_t>, int64_t>> RanksOfShards(
    const Team& team, absl::Span<const NamedArray> arrays) {
  std::string own;
  for (const NamedArray& array : arrays) {
    for (int64_t position = 0; position < array.layout.num_positions(); ++position) {
      if (array.shard(position) != nullptr) absl::StrAppend(&own, position, " ");
    }
    own += ',';
  }
  SW_ASSIGN_OR_RETURN(const auto all,
                      team.AllGather("place the shards of a save", own, absl::OkStatus()));
  std::map<std::pair<size_t, int64_t>, int64_t> ranks;
  for (size_t rank = 0; rank < all.size(); ++rank) {
    size_t array = 0;
    for (const absl::string_view positions : absl::StrSplit(all[rank], ',')) {
      for (const absl::string_view word : absl::StrSplit(positions, ' ')) {
        if (int64_t position = 0; absl::SimpleAtoi(word, &position))
          ranks[{array, position}] = static_cast<int64_t>(rank);
      }
      ++array;
    }
  }
  return ranks;
}

}  // namespace

PreparedSave::PreparedSave() = default;
PreparedSave::~PreparedSave() = default;

absl::StatusOr<std::unique_ptr<PreparedSave>> PreparedSave::Create(
    const Scope& scope, const std::string& path, const Value& state, const SaveOptions& options,
    Writing writing, ServerSnapshot* servers, absl::Status ready) {
  const std::vector<NamedLeaf> leaves = NameLeaves(state);
  SW_ASSIGN_OR_RETURN(const std::shared_ptr<Group> group, GroupOfLeaves(leaves));
  std::unique_ptr<PreparedSave> save(new PreparedSave());
  save->path_ = path;
  save->format_ = FormatOfName(path).value_or(Format::kShardwise);
  save->force_ = options.force;
  save->servers_ = servers;
  save->collector_ = std::make_unique<Collector>(scope, group, servers);
  if (ready.ok()) ready = ResolvePath(path).status();
  if (ready.ok()) ready = save->collector_->AddAll(leaves);
  const absl::StatusOr<Value> outline = OutlineOfState(state, options.outline);
  ready.Update(outline.status());
  std::string operation =
      absl::StrCat("save ", save->collector_->Summary(), " to ", BaseName(path));
  for (const auto& [key, text] : options.metadata)
    absl::StrAppend(&operation, ", ", key, "=", text);
  SW_RETURN_IF_ERROR(AgreeIfGrouped(group, operation, ready));

  SW_ASSIGN_OR_RETURN(save->arrays_, save->collector_->Finish());
  save->write_ = OptionsFor(options, group);
  // Other libraries expect a model's file to have only their own metadata, so its order is let go.
  const bool is_plain =
      save->arrays_.size() == leaves.size() &&
      IsPlainOutline(*outline, /*in_any_order=*/save->format_ == Format::kSafetensors);
  if (!is_plain) {
    SW_ASSIGN_OR_RETURN(save->write_.outline, FormatOutline(*outline));
  }
  if (writing == Writing::kLater) {
    SW_RETURN_IF_ERROR(std::exchange(save->collector_, nullptr)->Detach(save->arrays_));
    // The current folder may change too.
    if (!IsUrl(path) && !path.empty() && path[0] != '/') {
      SW_ASSIGN_OR_RETURN(const std::string here, ResolvePath("."));
      save->path_ = JoinPath(here, path);
    }
  }
  return save;
}

absl::Status PreparedSave::CheckTarget(const std::string& target, OutputOptions& options) const {
  const bool is_folder = format_ == Format::kShardwise;
  SW_ASSIGN_OR_RETURN(const PathKind earlier,
                      FindKind(is_folder ? JoinPath(target, kManifestName) : target));
  options.keep_others = is_folder;
  if (earlier == PathKind::kFile) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const bool occupied, IsOccupied(target));
  if (!occupied) return absl::OkStatus();
  options.keep_others = false;
  if (force_) return absl::OkStatus();
  return Error(absl::StatusCode::kAlreadyExists, path_,
               " exists and is not an earlier save; choose another path, or force it");
}

absl::StatusOr<std::vector<FilePlacement>> PreparedSave::Place(const OutputSite& site) const {
  if (site.streamed && write_.team.all_gather) {
    SW_ASSIGN_OR_RETURN(auto ranks, RanksOfShards(write_.team, arrays_));
    return PlaceByWriter(arrays_,
                         [&](size_t array, int64_t position) { return ranks[{array, position}]; });
  }
  return PlaceByWriter(arrays_, [&](size_t array, int64_t position) {
    const SourcePtr shard =
        site.streamed && write_.holders != nullptr ? arrays_[array].shard(position) : nullptr;
    return shard != nullptr ? write_.holders->HolderOf(*shard) : 0;
  });
}

absl::Status PreparedSave::WriteTo(Output& output) {
  if (servers_ != nullptr && format_ == Format::kShardwise) {
    output.ExpectLateFiles();
    SW_RETURN_IF_ERROR(servers_->FindHolders(output.site()));
    write_.holders = servers_;
  }
  SW_ASSIGN_OR_RETURN(const std::vector<FilePlacement> placements, Place(output.site()));
  SW_ASSIGN_OR_RETURN(const auto writer,
                      MakeWriter(format_, ArrayList::Of(arrays_), placements, write_));
  return writer->Write(output);
}

absl::Status PreparedSave::Write() {
  const auto check = [this](const std::string& target, OutputOptions& options) {
    return CheckTarget(target, options);
  };
  SW_ASSIGN_OR_RETURN(
      const auto output,
      BeginOutput(path_, format_ == Format::kShardwise ? kManifestName : "", write_, check));
  const absl::Status written = WriteTo(*output);
  if (servers_ != nullptr) servers_->Release();  // Before a failed save's files are removed.
  return CommitOutput(*output, write_.team, written);
}

bool IsOnGroup(const Value& state) {
  return GroupOfLeaves(NameLeaves(state)).value_or(nullptr) != nullptr;
}

}  // namespace shardwise
