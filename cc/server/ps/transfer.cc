#include "cc/server/ps/transfer.h"

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "cc/base/arena_message.h"
#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/formats/checksum.h"
#include "cc/fs/output.h"
#include "cc/remote/transfer.h"
#include "cc/server/ps/jobs.h"
#include "cc/server/ps/table_jobs.h"
#include "cc/table/table.h"

namespace shardwise::server {
namespace {

// Runs `work` as a job of `shard`, and waits for it.
absl::Status RunOnShard(TransferContext& context, const ShardPtr& shard, int64_t cost,
                        absl::FunctionRef<absl::Status()> work) {
  struct Call final : Executor::Job {
    Call(int64_t cost_in_bytes, absl::FunctionRef<absl::Status()> function)
        : bytes(cost_in_bytes), work(function) {}
    ~Call() override { ended.set_value(std::move(status)); }  // Also if it was dropped.

    int64_t cost() const override { return bytes; }
    void Run() noexcept override { status = CatchAll(work); }

    const int64_t bytes;
    const absl::FunctionRef<absl::Status()> work;
    absl::Status status{absl::StatusCode::kCancelled, ""};
    std::promise<absl::Status> ended;
  };
  auto call = std::make_unique<Call>(cost, work);
  std::future<absl::Status> ended = call->ended.get_future();
  context.executor.Submit(shard, std::move(call));
  context.executor.RunQuickJobs();
  context.after_jobs();
  return ended.get();
}

class RunningTransfer final : public Transfer {
 public:
  explicit RunningTransfer(TransferContext& context) : context_(context) {}

  // Finds all that the work will use, since the server's lock is held only now.
  absl::Status Prepare(const remote::Packed& body, const Snapshots& snapshots,
                       const ShardStore& shards, const RunningTransfer* before) {
    SW_RETURN_IF_ERROR(remote::UnpackMessage(body, *request_));
    if (before != nullptr) {
      const MutexLock lock(before->mutex_);
      checkpoint_ = before->opened_;
    }
    if (request_->kind() == wire::Transfer::WRITE) snapshots_ = snapshots;
    for (const wire::Transfer::Load& load : request_->loads()) {
      if (checkpoint_ == nullptr) return UnknownCheckpoint();
      if (request_->kind() != wire::Transfer::LOAD) continue;
      SW_ASSIGN_OR_RETURN(targets_.emplace_back(), shards.Find(load.shard()));
    }
    return absl::OkStatus();
  }

  void Run() noexcept {
    const ScopedInterruptCheck stoppable(
        {[](void* self) -> uint8_t { return static_cast<RunningTransfer*>(self)->stopped_; },
         this});
    absl::Status outcome = CatchAll([&] {
      Progress progress([this](int64_t done, int64_t /*total*/) {
        done_bytes_ = done;
        return stopped_ ? absl::CancelledError("stopped") : absl::OkStatus();
      });
      absl::Status status = Work(progress);
      done_bytes_ = progress.done();
      return status;
    });
    snapshots_.clear();
    targets_.clear();
    const MutexLock lock(mutex_);
    opened_ = std::move(checkpoint_);
    outcome_ = std::move(outcome);
  }

  absl::StatusOr<remote::Packed> State() const override {
    const ArenaMessage<wire::TransferState> state;
    const MutexLock lock(mutex_);
    state->set_done_bytes(done_bytes_);
    if (outcome_) {
      state->set_ended(true);
      state->set_error_code(outcome_->raw_code());
      state->set_error_message(std::string(outcome_->message()));
      for (const std::string& digits : checksums_) state->add_checksums(digits);
      for (const int64_t count : foreign_keys_) state->add_foreign_keys(count);
    }
    return remote::PackMessage(*state);
  }

  void Stop() noexcept override { stopped_ = true; }

 private:
  absl::Status Work(Progress& progress) {
    const wire::Transfer::Kind kind = request_->kind();
    if (kind == wire::Transfer::OPEN) return Open();
    if (kind == wire::Transfer::CHECK || kind == wire::Transfer::LOAD) return Read(progress);
    SW_ASSIGN_OR_RETURN(const OutputSite site, OutputSite::Parse(request_->site()));
    if (kind == wire::Transfer::PROBE) return site.Probe();
    if (kind != wire::Transfer::WRITE || request_->block_bytes() < kChecksumDigits) {
      return absl::UnimplementedError("a transfer is of an unknown kind");
    }
    for (const wire::Transfer::File& file : request_->files())
      SW_RETURN_IF_ERROR(Write(site, file, progress));
    return absl::OkStatus();
  }

  absl::Status Write(const OutputSite& site, const wire::Transfer::File& file, Progress& progress) {
    if (!IsSafeRelativePath(file.name()))
      return InvalidArgument(QuoteName(file.name()), " is no name for a shard's file");
    SW_ASSIGN_OR_RETURN(const auto output,
                        site.Open(file.name(), file.size(), File::Handle::kKeep));
    SW_RETURN_IF_ERROR(output->Write(0, file.header()));
    ScratchBuffer scratch;
    for (const wire::Transfer::Piece& piece : file.pieces()) {
      const wire::SnapshotRead& range = piece.bytes();
      const auto found = snapshots_.find(range.shard());
      if (found == snapshots_.end()) return UnknownCheckpoint();
      ShardSnapshot& snapshot = *found->second;
      BlockHasher hasher(request_->block_bytes());
      for (int64_t at = 0, size = 0;
           (size = std::min(Executor::kQuickBytes, range.size() - at)) > 0; at += size) {
        char* const buffer = scratch.Reserve(size);
        SW_RETURN_IF_ERROR(RunOnShard(context_, snapshot.shard(), size, [&] {
          return snapshot.Read(range.slot(), at, size, range.release(), buffer);
        }));
        const absl::string_view bytes(buffer, size);
        hasher.Update(bytes);
        SW_RETURN_IF_ERROR(output->Write(piece.file_offset() + at, bytes));
        context_.saved_bytes += size;
        SW_RETURN_IF_ERROR(progress.Advance(size));
      }
      hasher.EndBlock();
      checksums_.push_back(hasher.Take());
    }
    return output->Finish();
  }

  absl::Status Open() {
    SW_ASSIGN_OR_RETURN(Checkpoint found, OpenCheckpoint(request_->path()));
    if (found.identity != request_->identity())
      return FailedPrecondition("it has another checkpoint at that path");
    checkpoint_ = std::make_shared<const Checkpoint>(std::move(found));
    return absl::OkStatus();
  }

  absl::Status Read(Progress& progress) {
    for (int i = 0; i < request_->loads_size(); ++i) {
      SW_ASSIGN_OR_RETURN(const ShardLoad load, remote::FromWire(request_->loads(i)));
      const auto write = [&](const Operation& operation) {
        return targets_.empty() ? absl::OkStatus() : Apply(targets_[i], load, operation);
      };
      SW_ASSIGN_OR_RETURN(foreign_keys_.emplace_back(),
                          RunShardLoad(*checkpoint_, load, progress, write));
    }
    if (!targets_.empty()) context_.restored_bytes += progress.done();
    return absl::OkStatus();
  }

  absl::Status Apply(const ShardPtr& shard, const ShardLoad& load, const Operation& write) {
    if ((shard->table != nullptr) != load.is_table())
      return InvalidArgument("a table and a variable were confused");
    const auto run = [&](absl::StatusOr<JobPtr> job) {
      SW_RETURN_IF_ERROR(job.status());
      return RunOnShard(context_, shard, (*job)->cost(),
                        [&] { return (*job)->Perform().status(); });
    };
    if (!load.is_table()) return run(NewWriteJob(context_.memory, shard, write));
    SW_ASSIGN_OR_RETURN(const std::vector<Table::Task> tasks,
                        Table::DealByKey(write, load.table_shards));
    for (const Table::Task& task : tasks) {
      if (task.shard == load.table_shard) return run(NewTableWriteJob(shard, task.operation));
    }
    return absl::OkStatus();
  }

  TransferContext& context_;
  std::atomic<bool> stopped_{false};
  std::atomic<int64_t> done_bytes_{0};

  // Only its thread touches these, until it has an outcome.
  ArenaMessage<wire::Transfer> request_;
  Snapshots snapshots_;
  std::vector<ShardPtr> targets_;  // By load, unless they are only checked.
  std::shared_ptr<const Checkpoint> checkpoint_;
  std::vector<std::string> checksums_;
  std::vector<int64_t> foreign_keys_;

  mutable Mutex mutex_;
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Checkpoint> opened_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status UnknownCheckpoint() {
  return absl::UnavailableError("has restarted, and knows nothing of this save or restore");
}

absl::StatusOr<std::shared_ptr<Transfer>> Transfer::Start(
    const remote::Packed& body, const Snapshots& snapshots, const ShardStore& shards,
    const Transfer* before, TransferContext& context, std::shared_ptr<const void> server) {
  auto transfer = std::make_shared<RunningTransfer>(context);
  SW_RETURN_IF_ERROR(
      transfer->Prepare(body, snapshots, shards, static_cast<const RunningTransfer*>(before)));
  context.clock.Spawn([server = std::move(server), transfer] { transfer->Run(); });
  return transfer;
}

}  // namespace shardwise::server
