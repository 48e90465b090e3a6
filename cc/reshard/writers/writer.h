// Writes named arrays in any format, in bounded memory, so that they appear whole or not at all.
//
//   SW_ASSIGN_OR_RETURN(auto writer, MakeWriter(Format::kNpz, ArrayList::Of(arrays), {}, options));
//   SW_RETURN_IF_ERROR(WriteAtomically("weights.npz", *writer, options));

#ifndef SHARDWISE_CC_RESHARD_WRITERS_WRITER_H_
#define SHARDWISE_CC_RESHARD_WRITERS_WRITER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/fs/output.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

// The processes that write one sharded folder together. By default there is one.
struct Team {
  // Gives every member each one's message, in rank order. If `local` is an error for any, it is an
  // error for all. Collective.
  absl::StatusOr<std::vector<std::string>> AllGather(absl::string_view step,
                                                     absl::string_view message,
                                                     const absl::Status& local) const {
    if (all_gather) return all_gather(step, message, local);
    if (!local.ok()) return local;
    return std::vector<std::string>{std::string(message)};
  }

  int rank = 0;
  std::function<absl::StatusOr<std::vector<std::string>>(absl::string_view, absl::string_view,
                                                         const absl::Status&)>
      all_gather;
};

// Other processes, which hold shards of the arrays and write those into a sharded folder
// themselves. They are numbered from 1.
class ShardHolders {
 public:
  struct Piece {
    SourcePtr source;
    int64_t offset;  // In its file.
  };

  struct FileJob {
    std::string name;
    int64_t size = 0;
    std::string header;         // Empty if the file has been made already.
    std::vector<Piece> pieces;  // In order of offset.
  };

  // By holder, the checksums of each piece's blocks, in the order of its jobs.
  using Checksums = std::map<int, std::vector<std::string>>;

  virtual ~ShardHolders() = default;

  // Who writes this shard. With 0, this process must read it and do so.
  virtual int HolderOf(const ArraySource& shard) const = 0;
  // Once for each holder. It does not wait.
  virtual absl::Status Start(int holder, const std::vector<FileJob>& jobs, int64_t block_bytes) = 0;
  virtual absl::StatusOr<Checksums> Finish(Progress& progress) = 0;
};

struct WriteOptions {
  // That of the safetensors file `number`. The first also holds the outline.
  Metadata MetadataOfFile(int64_t number) const;

  Metadata metadata;
  std::string outline;  // As it is stored, or empty.
  WeightsName weights_name;
  int64_t memory = kDefaultStreamMemory;
  int64_t max_file_size = int64_t{5} << 30;  // In a Hugging Face folder.
  bool compress = false;                     // A .npz.
  bool sync = true;
  bool replace = false;
  ProgressCallback progress;
  Team team;
  ShardHolders* holders = nullptr;
};

// One format's way to write. Making one checks all that can be checked, and writes nothing.
class FormatWriter {
 public:
  virtual ~FormatWriter() = default;

  // The names of the files in the folder, the one that commits it last. Empty if the output is one
  // file. Write may change them.
  virtual std::vector<std::string> files() const { return {}; }

  // If there is a team, all of it calls this.
  virtual absl::Status Write(Output& output) = 0;
};

// The arguments must outlive the writer. `placements` has one for each array, and is only for
// Format::kShardwise, the one format that a team can write. There an array that keeps its layout
// may lack the shards that others write.
absl::StatusOr<std::unique_ptr<FormatWriter>> MakeWriter(Format format, const ArrayList& arrays,
                                                         absl::Span<const FilePlacement> placements,
                                                         const WriteOptions& options);

// Collective; only the first member's `path` counts. `commit_file` is as in OutputOptions, and
// `check` may refuse the resolved path, or change the options for it.
using OutputCheck = std::function<absl::Status(const std::string& target, OutputOptions& options)>;
absl::StatusOr<std::unique_ptr<Output>> BeginOutput(const std::string& path,
                                                    const std::string& commit_file,
                                                    const WriteOptions& options,
                                                    const OutputCheck& check = nullptr);
// Collective. Commits, unless `written` is an error for any member.
absl::Status CommitOutput(Output& output, const Team& team, absl::Status written);

using Completion = std::function<absl::Status(Output& output)>;

// Begins an output, has `writer` and then `complete` write it, and commits it. For one process.
absl::Status WriteAtomically(const std::string& path, FormatWriter& writer,
                             const WriteOptions& options, const Completion& complete = nullptr);

// Where output for `path` would land: a link to a folder is followed, and any other is replaced.
absl::StatusOr<std::string> ResolveOutput(const std::string& path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_WRITERS_WRITER_H_
