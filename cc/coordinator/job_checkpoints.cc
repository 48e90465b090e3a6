// A job's checkpoint is a save of all its objects, with a file that has their descriptions and the
// positions at the cut. In an increment, an object of which little has changed has patches in place
// of its arrays.

#include <algorithm>
#include <cstdio>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/checkpoint/prepared_save.h"
#include "cc/coordinator/cluster_snapshot.h"
#include "cc/coordinator/increment.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/objects.h"
#include "cc/coordinator/turn.h"
#include "cc/formats/checksum.h"
#include "cc/fs/store.h"
#include "cc/reshard/readers/job_reader.h"
#include "cc/reshard/readers/sharded_reader.h"

namespace shardwise::coordinator {
namespace {

using Listed = JobState::Listed;

// The newest checkpoint, unless it is time for a whole one: a restore would read more in increments
// than in their base.
const Listed* BaseFor(const std::vector<Listed>& checkpoints) {
  int increments = 0;
  int64_t bytes = 0;
  for (auto listed = checkpoints.rbegin(); listed != checkpoints.rend(); ++listed) {
    if (listed->base().empty()) {
      return increments < kMaxIncrements && bytes < listed->bytes() ? &checkpoints.back() : nullptr;
    }
    ++increments;
    bytes += listed->bytes();
  }
  return nullptr;
}

class CheckpointWriter {
 public:
  CheckpointWriter(CorePtr core, bool whole) : core_(std::move(core)), whole_(whole) {}

  // The caller has the checkpointer's turn. `hold` is as for a ClusterSnapshot.
  absl::Status Write(bool hold) {
    SW_RETURN_IF_ERROR(Cut(hold));
    std::vector<std::pair<std::string, Value>> state = handles_;
    for (const stored::Position& position : file_.positions()) {
      if (position.kind() != stored::Position::ITERATOR) continue;
      state.emplace_back(position.name(), Value::Bytes(position.cursors()));
    }
    SW_ASSIGN_OR_RETURN(const auto save,
                        PreparedSave::Create(Scope(), folder_, Value::Dict(std::move(state)), {},
                                             PreparedSave::Writing::kNow, snapshot_.get()));
    const std::vector<NamedArray> whole =
        save->arrays();  // The snapshot knows their sources by address.
    if (base_) {
      SW_ASSIGN_OR_RETURN(save->arrays(), ReplaceWithPatches(whole, handles_, *snapshot_, file_));
    }
    if (base_ && !file_.patches().empty()) {
      listed_.set_base(base_->name());
      file_.set_base(base_->name());
      file_.set_base_digest(base_->digest());
    }
    listed_.set_bytes(ArrayList::Of(save->arrays()).TotalBytes());
    SW_RETURN_IF_ERROR(save->Write());

    SW_ASSIGN_OR_RETURN(const Checkpoint written, ReadShardedFolder(folder_));
    file_.set_identity(written.identity);
    SW_ASSIGN_OR_RETURN(const std::string bytes, Seal(file_));
    SW_RETURN_IF_ERROR(Put(JoinPath(folder_, kJobCheckpointName), bytes));
    listed_.set_digest(Checksum(bytes));
    Core& core = *core_;
    const Core::Section section(core);
    core.job().AddCheckpoint(listed_, core.options().keep_checkpoints);
    core.job().OnSaved(changes_);
    core.job().RequestRecord();
    return absl::OkStatus();
  }

 private:
  absl::Status Cut(bool hold) {
    Core& core = *core_;
    ClusterSnapshot::Options options{hold};
    // An object that is added between listing them and the cut might have commits before the cut.
    for (bool missed_one = true; missed_one;) {
      std::vector<PlacedObject> objects;
      {
        const Core::Section section(core);
        JobState& job = core.job();
        for (const auto& [name, object] : job.objects()) objects.push_back(object);
        if (const Listed* base = whole_ ? nullptr : BaseFor(job.checkpoints())) base_ = *base;
        listed_.set_name(CheckpointName(job.NewCheckpointNumber(), job.identity().epoch));
        folder_ = CheckpointPath(job.identity().folder, listed_.name());
        file_.set_job(job.identity().id);
      }
      handles_.clear();
      file_.clear_objects();
      for (const PlacedObject& object : objects) {
        SW_ASSIGN_OR_RETURN(Value handle, Open(core_, object));
        handles_.emplace_back(object.spec.name, std::move(handle));
        *file_.add_objects() = object.spec.ToStored();
      }
      listed_.set_mark(options.mark = NewNonce());
      options.since = base_ ? base_->mark() : 0;
      missed_one = false;
      options.at_cut = [&] {
        core.AssumeLocked();
        missed_one = core.job().objects().size() != objects.size();
        if (missed_one) return absl::AbortedError("");
        core.positions().GetAll(*file_.mutable_positions());
        changes_ = core.job().changes();
        listed_.set_unix_nanos(absl::ToUnixNanos(core.clock().WallTime()));
        return absl::OkStatus();
      };
      auto snapshot = ClusterSnapshot::Take(core, Value::Dict(handles_), options);
      if (missed_one) continue;
      SW_ASSIGN_OR_RETURN(snapshot_, std::move(snapshot));
    }
    return absl::OkStatus();
  }

  const CorePtr core_;
  const bool whole_;
  std::string folder_;
  std::optional<Listed> base_;
  std::vector<std::pair<std::string, Value>> handles_;
  std::unique_ptr<ClusterSnapshot> snapshot_;
  uint64_t changes_ = 0;
  stored::JobCheckpoint file_;
  Listed listed_;
};

// Whether files of the newest checkpoint, or of its bases, have been deleted or cut short.
bool NewestIsBroken(Core& core) {
  std::string folder;
  std::string digest;
  {
    const Core::Section section(core);
    const std::vector<Listed>& listed = core.job().checkpoints();
    if (listed.empty()) return false;
    folder = CheckpointPath(core.job().identity().folder, listed.back().name());
    digest = listed.back().digest();
  }
  const absl::Status opened = ReadCheckpointOfJob(folder, digest).status();
  return absl::IsNotFound(opened) || absl::IsDataLoss(opened);
}

// What killed or failed writers have left could fill the disk, and no checkpoint would then succeed
// to prune it. The caller has the checkpointer's turn.
void DeleteUnfinished(Core& core) {
  JobState::Identity job;
  std::set<std::string> listed;
  {
    const Core::Section section(core);
    job = core.job().identity();
    for (const Listed& one : core.job().checkpoints()) listed.insert(one.name());
  }
  PruneUnfinishedCheckpoints(job.folder, job.epoch, listed).IgnoreError();
}

absl::Status WriteUnlessSaved(const CorePtr& core) {
  Core& locked = *core;
  Turn turn(locked);
  SW_RETURN_IF_ERROR(turn.TakeToSave());
  const bool whole = NewestIsBroken(locked);
  if (const Core::Section section(locked); locked.job().all_saved() && !whole)
    return absl::OkStatus();
  return RepeatIfCopiesAreLost(locked, [&] {
    return HoldCommitsIfNoRoom([&](bool hold) {
      DeleteUnfinished(locked);
      return CheckpointWriter(core, whole).Write(hold);
    });
  });
}

}  // namespace

absl::StatusOr<std::string> TakeCheckpoint(const CorePtr& core) {
  const absl::Status written = WriteUnlessSaved(core);
  Core& locked = *core;
  std::string folder;
  std::vector<Listed> kept;
  {
    Core::Section section(locked);
    SW_RETURN_IF_ERROR(locked.ended());
    locked.job().set_checkpoint_failure(written);
    SW_RETURN_IF_ERROR(written);
    folder = locked.job().identity().folder;
    kept = locked.job().checkpoints();
    SW_RETURN_IF_ERROR(AwaitRequestedRecords(locked, section));
  }
  if (const absl::Status pruned = PruneCheckpoints(folder, kept.front().name()); !pruned.ok()) {
    const Core::Section section(locked);
    locked.Warn(absl::StrCat("an old checkpoint could not be deleted: ", pruned.message()));
  }
  return CheckpointPath(folder, kept.back().name());
}

void RunCheckpoints(const CorePtr& core) {
  Core& locked = *core;
  for (absl::StatusCode last = absl::StatusCode::kOk;;) {
    {
      Core::Section section(locked);
      if (!section.Sleep(locked.options().checkpoint_every).ok()) return;
      if (locked.job().all_saved()) continue;
    }
    const absl::Status taken = TakeCheckpoint(core).status();
    if (const Core::Section section(locked); !locked.ended().ok()) return;
    if (std::exchange(last, taken.code()) == taken.code() || taken.ok()) continue;
    // No call of the program's would return this before it closes the job.
    (void)std::fprintf(stderr, "shardwise: a checkpoint of the job has failed: %s\n",
                       std::string(taken.message()).c_str());
  }
}

}  // namespace shardwise::coordinator
