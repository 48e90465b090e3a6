// Headers depend only on shapes, so every shard's place in its file is known before any element is
// read, and shards can be written by many threads and processes at once. The first process makes
// the files; each fills in its shards, hashing them as it goes; the first then writes the manifest.

#include "cc/reshard/writers/sharded_writer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"
#include "cc/formats/manifest.h"
#include "cc/formats/safetensors.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

// Where PyTorch should take a shard to be, or nothing if that is not one box. It tells shards apart
// by their offsets, so an empty one goes at the far end, where no other starts.
absl::StatusOr<std::optional<Shape>> OffsetForPyTorch(const Manifest::Array& array,
                                                      int64_t position, ShapeView local) {
  SW_ASSIGN_OR_RETURN(const std::vector<Box> boxes, array.layout.Boxes(array.spec.shape, position));
  if (boxes.size() > 1) return std::optional<Shape>();
  if (boxes.size() == 1) return std::optional(boxes[0].offset);
  Shape offset(local.size(), 0);
  for (size_t axis = 0; axis < local.size(); ++axis) {
    if (local[axis] == 0) offset[axis] = array.spec.shape[axis];
  }
  return std::optional(offset);
}

class ShardedWriter final : public FormatWriter {
 public:
  ShardedWriter(absl::Span<const NamedArray> arrays, const WriteOptions& options)
      : arrays_(arrays), options_(options), starts_(arrays.size()) {}

  absl::Status Plan(std::vector<Layout> layouts) {
    int64_t num_files = 1;
    manifest_.arrays.reserve(arrays_.size());
    for (size_t i = 0; i < arrays_.size(); ++i) {
      SW_RETURN_IF_ERROR(Annotate(PlanArray(i, layouts[i]), QuoteName(arrays_[i].name)));
      num_files = std::max(num_files, layouts[i].num_positions());
    }
    for (int64_t position = 0; position < num_files; ++position) {
      SW_ASSIGN_OR_RETURN(const SafetensorsHeader header, PlanFile(position, num_files));
      manifest_.files.push_back({SeriesFileName("shard-", position + 1, num_files),
                                 header.file_size, Checksum(header.bytes)});
      auto entry = header.entries.begin();
      for (size_t i = 0; i < arrays_.size(); ++i) {
        if (position >= layouts[i].num_positions()) continue;
        starts_[i].push_back(entry->start);
        manifest_.arrays[i].checksums.emplace_back(
            ChecksumLength(entry->size, manifest_.block_bytes), '0');
        ++entry;
      }
    }
    return FormatManifest(manifest_).status();  // It is as long as it will be: is that too long?
  }

  std::vector<std::string> files() const override {
    std::vector<std::string> names;
    for (const Manifest::ShardFile& file : manifest_.files) names.push_back(file.name);
    names.emplace_back(kManifestName);
    return names;
  }

  absl::Status Write(const std::string& path) override {
    const Team& team = options_.team;
    const absl::Status created = team.rank == 0 ? CreateFiles(path) : absl::OkStatus();
    SW_RETURN_IF_ERROR(team.AllGather("create the files of a save", "", created).status());
    const absl::Status written = WriteShards(path);
    SW_ASSIGN_OR_RETURN(std::vector<std::string> reports,
                        team.AllGather("write the shards of a save", Report(), written));
    if (team.rank != 0) return absl::OkStatus();
    SW_RETURN_IF_ERROR(MergeReports(reports));
    reports.clear();  // Formatting the manifest is where memory peaks.
    tasks_.clear();
    SW_ASSIGN_OR_RETURN(const std::string text, FormatManifest(manifest_));
    return WriteWholeFile(JoinPath(path, kManifestName), text);
  }

 private:
  // Streams one array to `count` of its shards, from position `first` on.
  struct Task {
    size_t array;
    int64_t first;
    int64_t count;
    bool cuts;  // Whether it cuts up the whole array. If not, it copies one shard.
  };

  absl::Status PlanArray(size_t index, const Layout& layout) {
    const NamedArray& array = arrays_[index];
    if (layout.num_positions() > kMaxShardFiles) {
      return InvalidArgument("a checkpoint's mesh has at most ", kMaxShardFiles, " positions");
    }
    SW_RETURN_IF_ERROR(layout.CheckShape(array.spec.shape));
    manifest_.arrays.push_back({array.name, array.spec, layout, {}});
    if (layout != array.layout || !array.trust_layout) {
      tasks_.push_back({index, 0, layout.num_positions(), true});
      total_bytes_ += array.num_bytes();
      return absl::OkStatus();
    }
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      const SourcePtr shard = array.shard(position);
      if (shard == nullptr) continue;
      tasks_.push_back({index, position, 1, false});
      total_bytes_ += shard->num_bytes();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<SafetensorsHeader> PlanFile(int64_t position, int64_t num_files) const {
    std::vector<SafetensorsEntry> entries;
    JsonTree offsets;
    for (const Manifest::Array& array : manifest_.arrays) {
      if (position >= array.layout.num_positions()) continue;
      SW_ASSIGN_OR_RETURN(const Shape local, array.layout.LocalShape(array.spec.shape, position));
      entries.push_back({array.name, {array.spec.dtype, local}});
      SW_ASSIGN_OR_RETURN(const auto offset, OffsetForPyTorch(array, position, local));
      if (!offset) continue;  // PyTorch then fails on this name, where an offset would mislead it.
      offsets.Set(array.name, JsonTree(Value::Dict({{kDcpOffsetsKey, CountsToValue(*offset)}})));
    }
    Metadata metadata = options_.metadata;
    metadata[kPositionKey] = absl::StrCat(position, "/", num_files);
    metadata[kDcpVersionKey] = "1.0";
    SW_ASSIGN_OR_RETURN(metadata[kDcpShardingKey], std::exchange(offsets, JsonTree()).Format());
    return PlanSafetensors(std::move(entries), metadata);
  }

  int64_t num_files() const { return static_cast<int64_t>(manifest_.files.size()); }

  absl::Status CreateFiles(const std::string& path) const {
    SW_RETURN_IF_ERROR(MakeFolders(path));
    for (int64_t position = 0; position < num_files(); ++position) {
      // Planned again, because all the headers together could be large.
      SW_ASSIGN_OR_RETURN(const SafetensorsHeader header, PlanFile(position, num_files()));
      SW_RETURN_IF_ERROR(CreateSafetensors(JoinPath(path, manifest_.files[position].name), header));
    }
    return absl::OkStatus();
  }

  absl::Status OpenFiles(const std::string& path) {
    for (const Task& task : tasks_) {
      for (int64_t at = task.first; at < task.first + task.count; ++at) {
        if (open_.count(at) > 0) continue;
        auto file = File::OpenForWriting(JoinPath(path, manifest_.files[at].name),
                                         File::HandleFor(num_files()));
        if (absl::IsNotFound(file.status()) && options_.team.rank != 0) {
          return Annotate(file.status(), "all ranks must save to one shared file system");
        }
        SW_ASSIGN_OR_RETURN(open_[at], std::move(file));
      }
    }
    return absl::OkStatus();
  }

  absl::Status WriteShards(const std::string& path) {
    SW_RETURN_IF_ERROR(OpenFiles(path));
    const StreamBudget budget(options_.memory, std::max(num_files(), MostShards(arrays_)));
    Progress progress(options_.progress, total_bytes_);
    SW_RETURN_IF_ERROR(progress.Run(static_cast<int64_t>(tasks_.size()), budget.threads,
                                    [&](int64_t i) { return Run(tasks_[i], budget, progress); }));
    // The first process syncs everything later, but cannot reach another machine's cache.
    if (options_.sync && options_.team.rank != 0) {
      for (const auto& [position, file] : open_) SW_RETURN_IF_ERROR(file->Sync());
    }
    open_.clear();
    return absl::OkStatus();
  }

  // Also puts the shards' checksums in the manifest. No two tasks have a shard in common.
  absl::Status Run(const Task& task, const StreamBudget& budget, Progress& progress) {
    const NamedArray& from = arrays_[task.array];
    Manifest::Array& to = manifest_.arrays[task.array];
    SW_ASSIGN_OR_RETURN(const SourcePtr source, task.cuts ? from.Join() : from.shard(task.first));
    std::vector<BlockHasher> hashers(task.count);
    std::vector<int64_t> written(hashers.size(), 0);
    const auto append = [&](int64_t shard, const Region& /*local*/, absl::string_view bytes) {
      const int64_t position = task.first + shard;
      const int64_t offset = starts_[task.array][position] + written[shard];
      written[shard] += static_cast<int64_t>(bytes.size());
      hashers[shard].Update(bytes);
      return open_.at(position)->Write(offset, bytes);
    };
    SW_RETURN_IF_ERROR(ScatterShards(*source, task.cuts ? to.layout : Layout::Whole(),
                                     budget.chunk_bytes, progress, append));
    for (int64_t shard = 0; shard < task.count; ++shard) {
      hashers[shard].EndBlock();
      to.checksums[task.first + shard] = hashers[shard].Take();
    }
    return absl::OkStatus();
  }

  // A line "ARRAY POSITION CHECKSUMS" for each shard that this process wrote. The first process
  // has its own in its manifest already.
  std::string Report() const {
    std::string report;
    if (options_.team.rank == 0) return report;
    for (const Task& task : tasks_) {
      for (int64_t at = task.first; at < task.first + task.count; ++at) {
        absl::StrAppend(&report, task.array, " ", at, " ",
                        manifest_.arrays[task.array].checksums[at], "\n");
      }
    }
    return report;
  }

  absl::Status MergeReports(const std::vector<std::string>& reports) {
    std::vector<std::vector<bool>> written;  // By array and position.
    written.reserve(manifest_.arrays.size());
    for (const Manifest::Array& array : manifest_.arrays) {
      written.emplace_back(array.checksums.size());
    }
    for (const Task& task : tasks_) {
      std::fill_n(written[task.array].begin() + task.first, task.count, true);
    }
    for (const std::string& report : reports) {
      for (const absl::string_view line : absl::StrSplit(report, '\n', absl::SkipEmpty())) {
        const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
        size_t array = 0;
        size_t position = 0;
        if (words.size() != 3 || !absl::SimpleAtoi(words[0], &array) || array >= written.size() ||
            !absl::SimpleAtoi(words[1], &position) || position >= written[array].size()) {
          return FailedPrecondition("the processes are not saving the same tensors");
        }
        manifest_.arrays[array].checksums[position] = std::string(words[2]);
        written[array][position] = true;
      }
    }
    for (size_t i = 0; i < written.size(); ++i) {
      const auto missing = std::find(written[i].begin(), written[i].end(), false);
      if (missing == written[i].end()) continue;
      return FailedPrecondition("no process that is saving holds position ",
                                missing - written[i].begin(), " of ", QuoteName(arrays_[i].name),
                                "; its mesh needs a group");
    }
    return absl::OkStatus();
  }

  const absl::Span<const NamedArray> arrays_;
  const WriteOptions& options_;
  Manifest manifest_;
  std::vector<std::vector<int64_t>> starts_;  // By array and position, the byte in the file.
  std::vector<Task> tasks_;
  int64_t total_bytes_ = 0;
  std::map<int64_t, std::shared_ptr<File>> open_;  // By position.
};

}  // namespace

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeShardedWriter(absl::Span<const NamedArray> arrays,
                                                                std::vector<Layout> layouts,
                                                                const WriteOptions& options) {
  auto writer = std::make_unique<ShardedWriter>(arrays, options);
  SW_RETURN_IF_ERROR(writer->Plan(std::move(layouts)));
  return std::unique_ptr<FormatWriter>(std::move(writer));
}

}  // namespace shardwise
