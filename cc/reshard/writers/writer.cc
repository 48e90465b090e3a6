#include "cc/reshard/writers/writer.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/formats/outline.h"
#include "cc/fs/path.h"
#include "cc/fs/staging.h"
#include "cc/reshard/writers/sharded_writer.h"
#include "cc/reshard/writers/whole_writers.h"

namespace shardwise {
namespace {

absl::StatusOr<std::unique_ptr<Staging>> BeginStaging(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const std::string target, ResolveOutput(path));
  return Staging::Begin(target);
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

absl::Status WriteAtomically(const std::string& path, FormatWriter& writer,
                             const WriteOptions& options, const Completion& complete) {
  const Team& team = options.team;
  const bool leads = team.rank == 0;
  const absl::StatusOr<std::unique_ptr<Staging>> staging =
      leads ? BeginStaging(path) : std::unique_ptr<Staging>();
  SW_ASSIGN_OR_RETURN(
      const std::vector<std::string> staged,
      team.AllGather("begin a save", leads && staging.ok() ? (*staging)->path() : "",
                     staging.status()));
  absl::Status status = writer.Write(staged.front());
  if (leads && status.ok() && complete) status = complete(staged.front());
  if (leads && status.ok()) status = (*staging)->Commit(options.replace, options.sync);
  return team.AllGather("commit a save", "", status).status();
}

absl::StatusOr<std::string> ResolveOutput(const std::string& path) {
  const PathKind kind = KindOfPath(path);
  if (kind == PathKind::kOther) return InvalidArgument(path, ": neither a file nor a folder");
  if (kind == PathKind::kFolder || !IsLink(path)) return ResolvePath(path);
  SW_ASSIGN_OR_RETURN(const std::string parent, ResolvePath(ParentOf(path)));
  return JoinPath(parent, BaseName(path));
}

bool IsOccupied(const std::string& path) {
  if (KindOfPath(path) != PathKind::kFolder) {
    return KindOfPath(path) != PathKind::kMissing || IsLink(path);
  }
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(path);
  return !names.ok() || !names->empty();
}

}  // namespace shardwise
