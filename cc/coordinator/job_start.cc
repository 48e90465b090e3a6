// A job's coordinator begins in one of three ways: it takes over the servers of the last record, or
// it restores the newest checkpoint that can be read, or it starts a new job.

#include <algorithm>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/checkpoint/tables.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/objects.h"
#include "cc/coordinator/restore.h"
#include "cc/coordinator/takeover.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/job_reader.h"

namespace shardwise::coordinator {
namespace {

struct SavedObject {
  ObjectSpec spec;
  int64_t shard_bytes = 0;
};

// Those with the largest shards first, so that the servers get about the same.
absl::StatusOr<std::vector<SavedObject>> ListObjects(Core& core, const std::string& folder,
                                                     const JobCheckpointFile& file) {
  SW_ASSIGN_OR_RETURN(const Checkpoint tensors, ReadCheckpointOfJob(folder, file.digest));
  std::vector<SavedObject> objects;
  for (const stored::Object& saved : file.contents.objects()) {
    absl::StatusOr<ObjectSpec> spec = ObjectSpec::FromStored(saved);
    if (!spec.ok()) return Damaged(folder, QuoteName(saved.name()), ": ", spec.status().message());
    // Each shard has its share of `max_rows`, so another number of them would evict.
    if (spec->on_every_server && spec->table->max_rows == 0) {
      spec->shards = std::clamp<int64_t>(CountServers(core), 1, kMaxShards);
    }
    std::vector<const NamedArray*> parts;
    if (spec->has_parts()) parts = SavedPartsOfTable(tensors, spec->name);
    if (const NamedArray* value = tensors.Find(spec->name)) parts.push_back(value);
    int64_t bytes = 0;
    for (const NamedArray* part : parts) bytes += std::min(part->num_bytes(), int64_t{1} << 48);
    const int64_t shards = std::max<int64_t>(spec->shards, 1);
    objects.push_back({*std::move(spec), bytes / shards});
  }
  std::stable_sort(objects.begin(), objects.end(), [](const SavedObject& a, const SavedObject& b) {
    return a.shard_bytes > b.shard_bytes;
  });
  return objects;
}

// Makes the checkpoint's objects, and restores them.
absl::Status RestoreCheckpoint(const CorePtr& core, const std::string& folder,
                               const std::string& digest) {
  SW_ASSIGN_OR_RETURN(const JobCheckpointFile file, ReadJobCheckpoint(folder, digest));
  SW_ASSIGN_OR_RETURN(const std::vector<SavedObject> saved, ListObjects(*core, folder, file));
  std::vector<PlacedObject> objects;
  for (const auto& [spec, shard_bytes] : saved) {
    PlaceOptions options;
    options.shard_bytes = spec.table ? shard_bytes : 0;
    SW_ASSIGN_OR_RETURN(objects.emplace_back(), Place(*core, spec, options));
  }
  std::vector<std::pair<std::string, Value>> state;
  for (const PlacedObject& placed : objects) {
    SW_ASSIGN_OR_RETURN(Value object, Open(core, placed));
    SW_RETURN_IF_ERROR(CreateBlank(object));
    state.emplace_back(placed.spec.name, std::move(object));
  }
  SW_RETURN_IF_ERROR(RestoreOn(*core, Scope(), folder, Value::Dict(std::move(state)), {}).status());
  Core& locked = *core;
  const Core::Section section(locked);
  for (PlacedObject& object : objects) locked.job().Add(std::move(object));
  for (const stored::Position& position : file.contents.positions())
    locked.positions().Set(position);
  return absl::OkStatus();
}

absl::Status RestoreNewest(const CorePtr& core, const std::string& folder,
                           const stored::State& state) {
  Core& locked = *core;
  absl::Status first_failure;
  for (auto listed = state.checkpoints().rbegin(); listed != state.checkpoints().rend(); ++listed) {
    const std::string path = CheckpointPath(folder, listed->name());
    const absl::Status restored = RestoreCheckpoint(core, path, listed->digest());
    const Core::Section section(locked);
    if (restored.ok()) {
      if (first_failure.ok()) return absl::OkStatus();
      locked.Warn(absl::StrCat("the job's newest checkpoint is damaged (", first_failure.message(),
                               "), so it goes back to ", path));
      return absl::OkStatus();
    }
    if (!absl::IsDataLoss(restored) && !absl::IsNotFound(restored)) return restored;
    first_failure.Update(restored);
    locked.job().ForgetNewestCheckpoint();
  }
  if (first_failure.ok()) return absl::OkStatus();  // The empty checkpoint.
  return Damaged(folder,
                 "none of the job's checkpoints can be restored: ", first_failure.message());
}

absl::Status MakeAnchor(const CorePtr& core) {
  SW_ASSIGN_OR_RETURN(const PlacedObject anchor, Place(*core, AnchorSpec()));
  SW_ASSIGN_OR_RETURN(const Value variable, Open(core, anchor));
  SW_RETURN_IF_ERROR(CreateBlank(variable));
  Core& locked = *core;
  const Core::Section section(locked);
  locked.catalog().SetAnchor(anchor.shards[0]);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<JobRecords>> ClaimJob(Core& core) {
  SW_ASSIGN_OR_RETURN(std::string folder, ResolvePath(core.options().job));
  SW_ASSIGN_OR_RETURN(JobRecords records, JobRecords::Claim(folder, core.session()));
  const Core::Section section(core);
  core.BeginJob({std::move(folder), records.job(), records.epoch()});
  core.job().Inherit(records.inherited().state());
  return std::make_shared<JobRecords>(std::move(records));
}

absl::Status StartJob(const CorePtr& core, std::shared_ptr<JobRecords> records) {
  Core& locked = *core;
  SW_ASSIGN_OR_RETURN(const bool took_over, TakeOver(locked, *records));
  if (!took_over) {
    SW_RETURN_IF_ERROR(MakeAnchor(core));
    const absl::Status restored =
        RestoreNewest(core, records->folder(), records->inherited().state());
    // A successor may have pruned the checkpoints meanwhile.
    absl::Status displaced = restored.ok() ? restored : records->CheckNotDisplaced();
    SW_RETURN_IF_ERROR(absl::IsAborted(displaced) ? displaced : restored);
  }
  Core::Section section(locked);
  JobState& job = locked.job();
  if (!took_over) {
    job.set_resumed(records->inherited().has_state() ? Resumed::kFromCheckpoint : Resumed::kNo);
    job.OnSaved(job.changes());
    locked.log().StartRecording();
  }
  locked.Spawn(
      [records = std::move(records)](const CorePtr& self) { RunRecorder(*self, *records); });
  SW_RETURN_IF_ERROR(AwaitRecord(locked, section));
  locked.Spawn(RunCheckpoints);
  // Until a server has been adopted, it refuses workers.
  const Peers& servers = locked.membership().servers();
  return section.Await([&, &log = locked.log(), &catalog = locked.catalog()] {
    return std::all_of(servers.begin(), servers.end(), [&](const auto& server) {
      return log.is_adopted(*server) || !catalog.HasCopies(*server) || server->gone();
    });
  });
}

}  // namespace shardwise::coordinator
