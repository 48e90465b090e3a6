// Every shard's place is planned first, so many threads and processes can write shards at once,
// hashing them as they go. The first process then writes the manifest.
//
// On a file system the first process makes the files, and anyone fills in any of them. In a bucket
// each file is made by the one process that has its shards, and written from front to back.

#include "cc/reshard/writers/sharded_writer.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/reshard/writers/folder_plan.h"

namespace shardwise {
namespace {

class ShardedWriter final : public FormatWriter {
 public:
  ShardedWriter(const ArrayList& arrays, absl::Span<const FilePlacement> placements,
                const WriteOptions& options)
      : arrays_(arrays),
        placements_(placements),
        options_(options),
        plan_(arrays, placements, options) {}

  absl::Status Plan() {
    SW_RETURN_IF_ERROR(plan_.Make());
    for (size_t i = 0; i < arrays_.size; ++i) AddTasks(arrays_.at(i), placements_[i].layout);
    return absl::OkStatus();
  }

  std::vector<std::string> files() const override {
    std::vector<std::string> names;
    for (int64_t file = 0; file < plan_.num_files(); ++file) names.push_back(plan_.file(file).name);
    names.emplace_back(kManifestName);
    return names;
  }

  absl::Status Write(Output& output) override {
    const Team& team = options_.team;
    Progress progress(options_.progress, total_bytes_);
    plan_.TagNames(output.site());
    const absl::Status created = CreateFiles(output, progress);
    SW_RETURN_IF_ERROR(team.AllGather("create the files of a save", "", created).status());
    const absl::StatusOr<std::string> report = WriteShards(output.site(), progress);
    open_.clear();
    SW_ASSIGN_OR_RETURN(
        const std::vector<std::string> reports,
        team.AllGather("write the shards of a save", report.value_or(""), report.status()));
    if (team.rank != 0) return absl::OkStatus();
    SW_RETURN_IF_ERROR(MergeReports(reports));
    return WriteInPieces(output, kManifestName,
                         [&](const TextSink& sink) { return plan_.FormatManifest(sink); });
  }

 private:
  // What this process does for a shard.
  enum class Task : uint8_t {
    kNone,  // Another member of the team writes it.
    kCopy,
    kCutAll,    // Cuts up the whole array, of which this is the first shard.
    kIsCut,     // The task of the first shard writes it.
    kDelegate,  // Has its holder write it.
  };

  void AddTasks(const NamedArray& array, const Layout& layout) {
    const bool cuts = layout != array.layout || !array.trust_layout;
    if (cuts) total_bytes_ += array.num_bytes();
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      if (cuts) {
        tasks_.push_back(position == 0 ? Task::kCutAll : Task::kIsCut);
      } else if (const SourcePtr shard = array.shard(position)) {
        const int holder = options_.holders != nullptr ? options_.holders->HolderOf(*shard) : 0;
        if (holder != 0) delegated_[holder].push_back(static_cast<int64_t>(tasks_.size()));
        tasks_.push_back(holder != 0 ? Task::kDelegate : Task::kCopy);
        total_bytes_ += shard->num_bytes();
      } else {
        tasks_.push_back(Task::kNone);
      }
    }
  }

  bool WritesHere(int64_t shard) const {
    return tasks_[shard] != Task::kNone && tasks_[shard] != Task::kDelegate;
  }

  // By file, whether this process writes any of its shards, and whether another does.
  std::vector<std::pair<bool, bool>> WritersOfFiles() const {
    std::vector<std::pair<bool, bool>> writers(plan_.num_files());
    for (int64_t shard = 0; shard < plan_.num_shards(); ++shard) {
      auto& [here, elsewhere] = writers[plan_.FileOf(shard)];
      (WritesHere(shard) ? here : elsewhere) = true;
    }
    return writers;
  }

  absl::Status CreateFiles(Output& output, Progress& progress) {
    const bool leads = options_.team.rank == 0;
    const bool streamed = output.site().streamed;
    if (!leads && streamed) SW_RETURN_IF_ERROR(MustShare(output.site().Probe()));
    const std::vector<std::pair<bool, bool>> writers = WritersOfFiles();
    for (int64_t number = 0; number < plan_.num_files(); ++number) {
      const auto [here, elsewhere] = writers[number];
      const bool creates = streamed ? here || (leads && !elsewhere) : leads;
      std::unique_ptr<OutputFile> file;
      if (creates) {
        SW_ASSIGN_OR_RETURN(file, output.Create(plan_.file(number).name, plan_.file(number).size,
                                                File::HandleFor(plan_.num_files())));
      }
      if (creates || leads) SW_RETURN_IF_ERROR(plan_.WriteHeader(number, file.get()));
      if (creates) open_[number] = std::move(file);
      SW_RETURN_IF_ERROR(progress.Advance(0));
    }
    return absl::OkStatus();
  }

  static absl::Status MustShare(const absl::Status& status) {
    return absl::IsNotFound(status)
               ? Annotate(status, "all ranks must save to one shared file system")
               : status;
  }

  absl::Status OpenFiles(const OutputSite& site) {
    for (int64_t shard = 0; shard < plan_.num_shards(); ++shard) {
      const int64_t number = plan_.FileOf(shard);
      if (!WritesHere(shard) || open_.count(number) > 0) continue;
      auto file = site.Open(plan_.file(number).name, plan_.file(number).size,
                            File::HandleFor(plan_.num_files()));
      if (!file.ok()) return MustShare(file.status());
      open_[number] = *std::move(file);
    }
    return absl::OkStatus();
  }

  // Puts shards in the order that their files have them: those of wider dtypes first. Unless
  // `by_file`, the files take turns.
  void SortAsStored(std::vector<int64_t>& shards, bool by_file) const {
    std::vector<int8_t> widths(arrays_.size);
    for (size_t i = 0; i < arrays_.size; ++i)
      widths[i] = static_cast<int8_t>(DTypeSize(arrays_.at(i).spec.dtype));
    const auto key = [&](int64_t shard) {
      return std::tuple(by_file ? plan_.FileOf(shard) : 0, -widths[plan_.ArrayOf(shard)], shard);
    };
    std::sort(shards.begin(), shards.end(), [&](int64_t a, int64_t b) { return key(a) < key(b); });
  }

  absl::Status StartHolders(const OutputSite& site) {
    for (auto& [holder, shards] : delegated_) {
      SortAsStored(shards, /*by_file=*/true);
      std::vector<ShardHolders::FileJob> jobs;
      for (const int64_t shard : shards) {
        const int64_t number = plan_.FileOf(shard);
        const Manifest::ShardFile& file = plan_.file(number);
        if (jobs.empty() || jobs.back().name != file.name) {
          SW_ASSIGN_OR_RETURN(std::string header, site.streamed ? plan_.HeaderOf(number) : "");
          jobs.push_back({file.name, file.size, std::move(header), {}});
        }
        SW_ASSIGN_OR_RETURN(const int64_t offset, plan_.OffsetOf(shard));
        jobs.back().pieces.push_back(
            {arrays_.at(plan_.ArrayOf(shard)).shard(plan_.PositionOf(shard)), offset});
      }
      SW_RETURN_IF_ERROR(options_.holders->Start(holder, jobs, plan_.block_bytes()));
    }
    return absl::OkStatus();
  }

  absl::Status AwaitHolders(Progress& progress) {
    if (delegated_.empty()) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(ShardHolders::Checksums checksums, options_.holders->Finish(progress));
    for (const auto& [holder, shards] : delegated_) {
      const std::vector<std::string>& written = checksums[holder];
      if (written.size() != shards.size())
        return absl::DataLossError("a server has not written all of its shards");
      for (size_t i = 0; i < shards.size(); ++i)
        SW_RETURN_IF_ERROR(plan_.SetChecksums(shards[i], written[i]));
    }
    return absl::OkStatus();
  }

  absl::Status WriteOwnShards(const OutputSite& site, Progress& progress) {
    const StreamBudget budget(options_.memory, std::max(plan_.num_files(), arrays_.MostShards()));
    if (!site.streamed) {
      return progress.Run(plan_.num_shards(), budget.threads,
                          [&](int64_t shard) { return Run(shard, budget, progress); });
    }
    std::vector<int64_t> order;
    for (int64_t shard = 0; shard < plan_.num_shards(); ++shard) {
      if (tasks_[shard] == Task::kCopy || tasks_[shard] == Task::kCutAll) order.push_back(shard);
    }
    SortAsStored(order, /*by_file=*/std::count(tasks_.begin(), tasks_.end(), Task::kCutAll) == 0);
    return progress.Run(static_cast<int64_t>(order.size()), 1,
                        [&](int64_t turn) { return Run(order[turn], budget, progress); });
  }

  // Gives a line "SHARD CHECKSUMS" for each shard that this process wrote, unless it is the first,
  // which has its own in its plan.
  absl::StatusOr<std::string> WriteShards(const OutputSite& site, Progress& progress) {
    SW_RETURN_IF_ERROR(OpenFiles(site));
    SW_RETURN_IF_ERROR(StartHolders(site));
    SW_RETURN_IF_ERROR(WriteOwnShards(site, progress));
    for (const auto& [number, file] : open_) SW_RETURN_IF_ERROR(file->Finish());
    SW_RETURN_IF_ERROR(AwaitHolders(progress));
    std::string report;
    for (int64_t shard = 0; options_.team.rank != 0 && shard < plan_.num_shards(); ++shard) {
      if (tasks_[shard] == Task::kNone) continue;
      SW_ASSIGN_OR_RETURN(const std::string checksums, plan_.ChecksumsOf(shard));
      absl::StrAppend(&report, shard, " ", checksums, "\n");
    }
    return report;
  }

  // Also puts the shards' checksums in the plan. No two tasks have a shard in common.
  absl::Status Run(int64_t first, const StreamBudget& budget, Progress& progress) {
    const bool cuts = tasks_[first] == Task::kCutAll;
    if (!cuts && tasks_[first] != Task::kCopy) return absl::OkStatus();
    const size_t index = plan_.ArrayOf(first);
    const NamedArray from = arrays_.at(index);
    const Layout& layout = cuts ? placements_[index].layout : Layout::Whole();
    SW_ASSIGN_OR_RETURN(const SourcePtr source,
                        cuts ? from.Join() : from.shard(plan_.PositionOf(first)));
    struct Cursor {
      OutputFile* file;
      int64_t next;
      BlockHasher hasher;
    };
    std::vector<Cursor> cursors;
    for (int64_t shard = first; shard < first + layout.num_positions(); ++shard) {
      SW_ASSIGN_OR_RETURN(const int64_t offset, plan_.OffsetOf(shard));
      cursors.push_back(
          {open_.at(plan_.FileOf(shard)).get(), offset, BlockHasher(plan_.block_bytes())});
    }
    const auto append = [&](int64_t position, const Region& /*local*/, absl::string_view bytes) {
      Cursor& cursor = cursors[position];
      cursor.hasher.Update(bytes);
      return cursor.file->Write(std::exchange(cursor.next, cursor.next + bytes.size()), bytes);
    };
    SW_RETURN_IF_ERROR(ScatterShards(*source, layout, budget.chunk_bytes, progress, append));
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      cursors[position].hasher.EndBlock();
      SW_RETURN_IF_ERROR(plan_.SetChecksums(first + position, cursors[position].hasher.Take()));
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
        SW_RETURN_IF_ERROR(plan_.SetChecksums(shard, words[1]));
        tasks_[shard] = Task::kCopy;
      }
    }
    const int64_t missing = std::find(tasks_.begin(), tasks_.end(), Task::kNone) - tasks_.begin();
    if (missing == plan_.num_shards()) return absl::OkStatus();
    return FailedPrecondition(
        "no process that is saving holds position ", plan_.PositionOf(missing), " of ",
        QuoteName(arrays_.at(plan_.ArrayOf(missing)).name), "; its mesh needs a group");
  }

  const ArrayList arrays_;
  const absl::Span<const FilePlacement> placements_;
  const WriteOptions& options_;
  FolderPlan plan_;
  std::vector<Task> tasks_;                        // By shard.
  std::map<int, std::vector<int64_t>> delegated_;  // By holder, its shards.
  int64_t total_bytes_ = 0;
  std::map<int64_t, std::unique_ptr<OutputFile>> open_;  // By number.
};

}  // namespace

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeShardedWriter(
    const ArrayList& arrays, absl::Span<const FilePlacement> placements,
    const WriteOptions& options) {
  auto writer = std::make_unique<ShardedWriter>(arrays, placements, options);
  SW_RETURN_IF_ERROR(writer->Plan());
  return std::unique_ptr<FormatWriter>(std::move(writer));
}

}  // namespace shardwise
