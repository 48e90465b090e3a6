#include "cc/reshard/writers/writer.h"

#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/manifest.h"
#include "cc/formats/outline.h"
#include "cc/formats/safetensors.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/single_file.h"
#include "cc/reshard/writers/sharded_writer.h"
#include "cc/reshard/writers/whole_writers.h"

namespace shardwise {
namespace {

bool IsShardFile(absl::string_view name) {
  return absl::StartsWith(name, "shard-") && FormatOfName(name).has_value();
}

bool IsInSeries(absl::string_view name) {
  return absl::StrContains(name, "-of-") && absl::EndsWith(name, kSafetensorsEnding);
}

// An output as the members of a team after the first see it.
class JoinedOutput final : public Output {
 public:
  explicit JoinedOutput(OutputSite site) : site_(std::move(site)) {}

  const OutputSite& site() const override { return site_; }
  absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& name, int64_t size,
                                                     File::Handle handle) override {
    return site_.Open(name, size, handle);
  }
  absl::Status Commit() override { return absl::OkStatus(); }

 private:
  const OutputSite site_;
};

absl::StatusOr<std::unique_ptr<Output>> Lead(const std::string& path,
                                             const std::string& commit_file,
                                             const WriteOptions& write, const OutputCheck& check) {
  OutputOptions options;
  options.commit_file = commit_file;
  options.always_tag = commit_file == kManifestName;
  options.is_part = commit_file == kManifestName ? IsShardFile : IsInSeries;
  options.replace = write.replace;
  options.sync = write.sync;
  SW_ASSIGN_OR_RETURN(const std::string target, ResolveOutput(path));
  if (check) SW_RETURN_IF_ERROR(check(target, options));
  return Output::Begin(target, options);
}

}  // namespace

Metadata WriteOptions::MetadataOfFile(int64_t number) const {
  Metadata all = metadata;
  all.erase(kOutlineKey);
  all.erase(kWeightsNameKey);
  if (number == 0 && !outline.empty()) all[kOutlineKey] = outline;
  return all;
}

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeWriter(Format format, const ArrayList& arrays,
                                                         absl::Span<const FilePlacement> placements,
                                                         const WriteOptions& options) {
  if (options.memory <= 0 || options.max_file_size <= 0) {
    return InvalidArgument("the memory and the file size must be positive");
  }
  if (options.compress && format != Format::kNpz) {
    return InvalidArgument("only a .npz file can be compressed");
  }
  if (format == Format::kShardwise) return MakeShardedWriter(arrays, placements, options);
  if (options.team.all_gather) {
    return InvalidArgument("several processes cannot write one file; save to a folder");
  }
  return MakeWholeWriter(format, arrays, options);
}

absl::StatusOr<std::unique_ptr<Output>> BeginOutput(const std::string& path,
                                                    const std::string& commit_file,
                                                    const WriteOptions& options,
                                                    const OutputCheck& check) {
  const Team& team = options.team;
  if (team.rank == 0) {
    absl::StatusOr<std::unique_ptr<Output>> output = Lead(path, commit_file, options, check);
    const std::string site = output.ok() ? (*output)->site().Serialize() : "";
    SW_RETURN_IF_ERROR(team.AllGather("begin a save", site, output.status()).status());
    return output;
  }
  SW_ASSIGN_OR_RETURN(const auto sites, team.AllGather("begin a save", "", absl::OkStatus()));
  SW_ASSIGN_OR_RETURN(OutputSite site, OutputSite::Parse(sites.front()));
  return std::make_unique<JoinedOutput>(std::move(site));
}

absl::Status CommitOutput(Output& output, const Team& team, absl::Status written) {
  if (written.ok()) written = output.Commit();
  return team.AllGather("commit a save", "", written).status();
}

absl::Status WriteAtomically(const std::string& path, FormatWriter& writer,
                             const WriteOptions& options, const Completion& complete) {
  const std::vector<std::string> files = writer.files();
  SW_ASSIGN_OR_RETURN(const auto output,
                      BeginOutput(path, files.empty() ? "" : files.back(), options));
  SW_RETURN_IF_ERROR(writer.Write(*output));
  if (complete) SW_RETURN_IF_ERROR(complete(*output));
  return output->Commit();
}

absl::StatusOr<std::string> ResolveOutput(const std::string& path) {
  if (IsUrl(path)) return ResolvePath(path);
  const PathKind kind = KindOfPath(path);
  if (kind == PathKind::kOther) return InvalidArgument(path, ": neither a file nor a folder");
  if (kind == PathKind::kFolder || !IsLink(path)) return ResolvePath(path);
  SW_ASSIGN_OR_RETURN(const std::string parent, ResolvePath(ParentOf(path)));
  return JoinPath(parent, BaseName(path));
}

}  // namespace shardwise
