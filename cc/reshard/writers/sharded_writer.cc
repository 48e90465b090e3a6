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
#include "cc/formats/shard_table.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

// Where PyTorch should take a shard to be, or nothing if that is not one box. It tells shards apart
// by their offsets, so an empty one goes at the far end, where no other starts.
std::optional<Shape> OffsetForPyTorch(const Layout& layout, ShapeView shape, int64_t position) {
  const Shape local = layout.ShapeAt(shape, position);
  Shape offset(shape.size(), 0);
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    const AxisRanges ranges = layout.Ranges(axis, shape[axis], layout.ShardIndex(position, axis));
    if (NumElements(local) == 0) {
      if (local[axis] == 0) offset[axis] = shape[axis];
    } else if (ranges.size() == 1) {
      offset[axis] = ranges[0].offset;
    } else {
      return std::nullopt;
    }
  }
  return offset;
}

class ShardedWriter final : public FormatWriter {
 public:
  ShardedWriter(ArrayList arrays, absl::Span<const FilePlacement> placements,
                const WriteOptions& options)
      : arrays_(std::move(arrays)), placements_(placements), options_(options) {}

  absl::Status Plan() {
    manifest_.num_arrays = arrays_.size;
    manifest_.files.resize(1);
    for (size_t i = 0; i < arrays_.size; ++i) {
      const NamedArray array = arrays_.at(i);
      SW_RETURN_IF_ERROR(Annotate(PlanArray(array, placements_[i]), QuoteName(array.name)));
    }
    for (int64_t file = 0; file < num_files(); ++file) {
      const std::vector<size_t> held = ArraysIn(file);
      const auto place = [&](size_t entry, int64_t offset) {
        const int64_t position = placements_[held[entry]].PositionIn(file).value_or(0);
        return table_.SetOffset(first_shards_[held[entry]] + position, offset);
      };
      SW_ASSIGN_OR_RETURN(plans_.emplace_back(), PlanSafetensors(ContentsOf(file, held), place));
      manifest_.files[file] = {SeriesFileName("shard-", file + 1, num_files()),
                               plans_.back().file_size, std::string(kChecksumDigits, '0')};
    }
    // It is as long as it will be: is that too long?
    return FormatManifest([](absl::string_view /*text*/) { return absl::OkStatus(); });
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
    const absl::StatusOr<std::string> report = WriteShards(path);
    SW_ASSIGN_OR_RETURN(
        const std::vector<std::string> reports,
        team.AllGather("write the shards of a save", report.value_or(""), report.status()));
    if (team.rank != 0) return absl::OkStatus();
    SW_RETURN_IF_ERROR(MergeReports(reports));
    return WriteInPieces(JoinPath(path, kManifestName),
                         [&](const TextSink& sink) { return FormatManifest(sink); });
  }

 private:
  // What this process does for a shard.
  enum class Task : uint8_t {
    kNone,  // Another process writes it.
    kCopy,
    kCutAll,  // Cuts up the whole array, of which this is the first shard.
    kIsCut,   // The task of the first shard writes it.
  };

  absl::Status PlanArray(const NamedArray& array, const FilePlacement& placement) {
    const Layout& layout = placement.layout;
    if (layout.num_positions() > kMaxShardFiles) {
      return InvalidArgument("a checkpoint's mesh has at most ", kMaxShardFiles, " positions");
    }
    SW_RETURN_IF_ERROR(layout.CheckShape(array.spec.shape));
    manifest_.files.resize(std::max(num_files(), placement.FileOf(layout.num_positions() - 1) + 1));
    first_shards_.push_back(table_.size());
    const bool cuts = layout != array.layout || !array.trust_layout;
    if (cuts) total_bytes_ += array.num_bytes();
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      const int64_t size =
          NumElements(layout.ShapeAt(array.spec.shape, position)) * DTypeSize(array.spec.dtype);
      const int64_t digits = ChecksumLength(size, manifest_.block_bytes);
      if (digits > kMaxJsonBytes) return InvalidArgument("it is too large for a sharded folder");
      SW_RETURN_IF_ERROR(table_.Add(std::string(digits, '0')));
      if (cuts) {
        tasks_.push_back(position == 0 ? Task::kCutAll : Task::kIsCut);
      } else {
        tasks_.push_back(array.shard(position) != nullptr ? Task::kCopy : Task::kNone);
        if (tasks_.back() == Task::kCopy) total_bytes_ += size;
      }
    }
    return absl::OkStatus();
  }

  int64_t num_files() const { return static_cast<int64_t>(manifest_.files.size()); }

  size_t ArrayOf(int64_t shard) const {
    return std::upper_bound(first_shards_.begin(), first_shards_.end(), shard) -
           first_shards_.begin() - 1;
  }

  int64_t FileOf(int64_t shard) const {
    const size_t array = ArrayOf(shard);
    return placements_[array].FileOf(shard - first_shards_[array]);
  }

  std::vector<size_t> ArraysIn(int64_t file) const {
    std::vector<size_t> held;
    for (size_t i = 0; i < arrays_.size; ++i) {
      if (placements_[i].PositionIn(file)) held.push_back(i);
    }
    return held;
  }

  absl::Status WriteOffsets(int64_t file, const std::vector<size_t>& held,
                            const TextSink& sink) const {
    JsonWriter json(sink);
    for (const size_t i : held) {
      const NamedArray array = arrays_.at(i);
      const std::optional<Shape> offset = OffsetForPyTorch(
          placements_[i].layout, array.spec.shape, placements_[i].PositionIn(file).value_or(0));
      // Without one, PyTorch fails on this name, where an offset would mislead it.
      if (offset) json.Add(array.name, Value::Dict({{kDcpOffsetsKey, CountsToValue(*offset)}}));
    }
    return json.Finish();
  }

  // `held` must outlive the result.
  SafetensorsContents ContentsOf(int64_t file, const std::vector<size_t>& held) const {
    SafetensorsContents contents;
    contents.count = held.size();
    contents.entry = [this, file, &held](size_t entry) -> SafetensorsEntry {
      NamedArray array = arrays_.at(held[entry]);
      const FilePlacement& placement = placements_[held[entry]];
      const int64_t position = placement.PositionIn(file).value_or(0);
      return {std::move(array.name),
              {array.spec.dtype, placement.layout.ShapeAt(array.spec.shape, position)}};
    };
    contents.metadata = options_.MetadataOfFile(file);
    DropShardMetadata(contents.metadata);
    if (const std::string name = options_.weights_name.File(); name != WeightsName().File()) {
      contents.metadata[kWeightsNameKey] = name;
    }
    contents.metadata[kPositionKey] = absl::StrCat(file, "/", num_files());
    contents.metadata[kDcpVersionKey] = "1.0";
    contents.add_metadata = [this, file, &held](JsonWriter& json) {
      json.AddString(kDcpShardingKey,
                     [&](const TextSink& sink) { return WriteOffsets(file, held, sink); });
    };
    return contents;
  }

  absl::Status FormatManifest(const TextSink& sink) const {
    const auto describe = [&](size_t i) -> absl::StatusOr<Manifest::Array> {
      NamedArray from = arrays_.at(i);
      Manifest::Array array = {std::move(from.name), std::move(from.spec), placements_[i], {}};
      for (int64_t position = 0; position < placements_[i].layout.num_positions(); ++position) {
        SW_ASSIGN_OR_RETURN(ShardTable::Shard shard, table_.Get(first_shards_[i] + position));
        array.checksums.push_back(std::move(shard.checksums));
      }
      return array;
    };
    return WriteManifest(manifest_, describe, sink);
  }

  absl::Status CreateFiles(const std::string& path) {
    SW_RETURN_IF_ERROR(MakeFolders(path));
    Progress progress(options_.progress, total_bytes_);
    for (int64_t file = 0; file < num_files(); ++file) {
      const std::vector<size_t> held = ArraysIn(file);
      Manifest::ShardFile& made = manifest_.files[file];
      SW_ASSIGN_OR_RETURN(
          made.header_checksum,
          CreateSafetensors(JoinPath(path, made.name), ContentsOf(file, held), plans_[file]));
      SW_RETURN_IF_ERROR(progress.Advance(0));
    }
    return absl::OkStatus();
  }

  absl::Status OpenFiles(const std::string& path) {
    for (int64_t shard = 0; shard < table_.size(); ++shard) {
      const int64_t number = FileOf(shard);
      if (tasks_[shard] == Task::kNone || open_.count(number) > 0) continue;
      auto file = File::OpenForWriting(JoinPath(path, manifest_.files[number].name),
                                       File::HandleFor(num_files()));
      if (absl::IsNotFound(file.status()) && options_.team.rank != 0) {
        return Annotate(file.status(), "all ranks must save to one shared file system");
      }
      SW_ASSIGN_OR_RETURN(open_[number], std::move(file));
    }
    return absl::OkStatus();
  }

  // Gives a line "SHARD CHECKSUMS" for each shard that this process wrote, unless it is the first,
  // which has its own in its table.
  absl::StatusOr<std::string> WriteShards(const std::string& path) {
    SW_RETURN_IF_ERROR(OpenFiles(path));
    const StreamBudget budget(options_.memory, std::max(num_files(), arrays_.MostShards()));
    Progress progress(options_.progress, total_bytes_);
    SW_RETURN_IF_ERROR(progress.Run(table_.size(), budget.threads,
                                    [&](int64_t shard) { return Run(shard, budget, progress); }));
    const auto files = std::exchange(open_, {});
    std::string report;
    if (options_.team.rank == 0) return report;
    // The first process syncs everything later, but cannot reach another machine's cache.
    for (const auto& [number, file] : files) {
      if (options_.sync) SW_RETURN_IF_ERROR(file->Sync());
    }
    for (int64_t shard = 0; shard < table_.size(); ++shard) {
      if (tasks_[shard] == Task::kNone) continue;
      SW_ASSIGN_OR_RETURN(const ShardTable::Shard written, table_.Get(shard));
      absl::StrAppend(&report, shard, " ", written.checksums, "\n");
    }
    return report;
  }

  // Also puts the shards' checksums in the table. No two tasks have a shard in common.
  absl::Status Run(int64_t first, const StreamBudget& budget, Progress& progress) {
    const bool cuts = tasks_[first] == Task::kCutAll;
    if (!cuts && tasks_[first] != Task::kCopy) return absl::OkStatus();
    const size_t index = ArrayOf(first);
    const NamedArray from = arrays_.at(index);
    const Layout& layout = cuts ? placements_[index].layout : Layout::Whole();
    SW_ASSIGN_OR_RETURN(const SourcePtr source,
                        cuts ? from.Join() : from.shard(first - first_shards_[index]));
    struct Output {
      const File* file;
      int64_t next;
      BlockHasher hasher;
    };
    std::vector<Output> outputs;
    for (int64_t shard = first; shard < first + layout.num_positions(); ++shard) {
      SW_ASSIGN_OR_RETURN(const ShardTable::Shard place, table_.Get(shard));
      const int64_t file = FileOf(shard);
      outputs.push_back(
          {open_.at(file).get(), plans_[file].header_size + place.offset, BlockHasher()});
    }
    const auto append = [&](int64_t position, const Region& /*local*/, absl::string_view bytes) {
      Output& output = outputs[position];
      output.hasher.Update(bytes);
      return output.file->Write(std::exchange(output.next, output.next + bytes.size()), bytes);
    };
    SW_RETURN_IF_ERROR(ScatterShards(*source, layout, budget.chunk_bytes, progress, append));
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      outputs[position].hasher.EndBlock();
      SW_RETURN_IF_ERROR(table_.SetChecksums(first + position, outputs[position].hasher.Take()));
    }
    return absl::OkStatus();
  }

  absl::Status MergeReports(const std::vector<std::string>& reports) {
    for (const std::string& report : reports) {
      for (const absl::string_view line : absl::StrSplit(report, '\n', absl::SkipEmpty())) {
        const std::vector<absl::string_view> words = absl::StrSplit(line, ' ');
        uint32_t shard = 0;
        if (words.size() != 2 || !absl::SimpleAtoi(words[0], &shard) || shard >= tasks_.size()) {
          return FailedPrecondition("the processes are not saving the same tensors");
        }
        SW_RETURN_IF_ERROR(table_.SetChecksums(shard, words[1]));
        tasks_[shard] = Task::kCopy;
      }
    }
    const int64_t missing = std::find(tasks_.begin(), tasks_.end(), Task::kNone) - tasks_.begin();
    if (missing == table_.size()) return absl::OkStatus();
    const size_t array = ArrayOf(missing);
    return FailedPrecondition("no process that is saving holds position ",
                              missing - first_shards_[array], " of ",
                              QuoteName(arrays_.at(array).name), "; its mesh needs a group");
  }

  const ArrayList arrays_;
  const absl::Span<const FilePlacement> placements_;
  const WriteOptions& options_;
  Manifest manifest_;
  std::vector<SafetensorsPlan> plans_;  // By file.
  ShardTable table_;
  std::vector<int64_t> first_shards_;  // By array, in the table.
  std::vector<Task> tasks_;            // By shard.
  int64_t total_bytes_ = 0;
  std::map<int64_t, std::shared_ptr<File>> open_;  // By number.
};

}  // namespace

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeShardedWriter(
    ArrayList arrays, absl::Span<const FilePlacement> placements, const WriteOptions& options) {
  auto writer = std::make_unique<ShardedWriter>(std::move(arrays), placements, options);
  SW_RETURN_IF_ERROR(writer->Plan());
  return std::unique_ptr<FormatWriter>(std::move(writer));
}

}  // namespace shardwise
