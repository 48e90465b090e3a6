#include "cc/server/ps/jobs.h"

#include <limits>
#include <optional>

#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/device/planned_write.h"
#include "cc/kernels/copy/copy.h"
#include "cc/remote/narrowing.h"

namespace shardwise::server {
namespace {

using Result = absl::StatusOr<remote::Packed>;

// A coordinator hands out no variable whose creation failed, so only a faulty client sees this.
absl::Status CheckInitialized(const Shard& shard) {
  return shard.array.has_value() ? absl::OkStatus()
                                 : absl::UnavailableError("could not create this variable");
}

class FunctionJob final : public ShardJob {
 public:
  FunctionJob(ShardPtr shard, int64_t cost, std::function<Result()> work)
      : ShardJob(std::move(shard)), cost_(cost), work_(std::move(work)) {}

  int64_t cost() const override { return cost_; }

 private:
  Result Work(Shard& /*shard*/) override { return work_(); }

  const int64_t cost_;
  const std::function<Result()> work_;
};

class CreateJob final : public ShardJob {
 public:
  CreateJob(ShardPtr shard, remote::ShardRecipe recipe)
      : ShardJob(std::move(shard)), recipe_(std::move(recipe)) {}

  int64_t cost() const override {
    const bool calls_user = recipe_.initializer.kind() == Initializer::Kind::kFunction;
    return calls_user ? std::numeric_limits<int64_t>::max() : shard()->memory.bytes();
  }

 private:
  Result Work(Shard& shard) override {
    const auto& [whole, offset, extents, initializer, optimizer] = recipe_;
    if (optimizer) {
      SW_ASSIGN_OR_RETURN(shard.state, OptimizerState::Create(*optimizer, shard.spec));
    }
    SW_ASSIGN_OR_RETURN(shard.array,
                        initializer.MakeBox(Scope(), whole.dtype, whole.shape, offset, extents));
    return remote::Packed();
  }

  const remote::ShardRecipe recipe_;
};

class ReadJob final : public ShardJob {
 public:
  ReadJob(Memory& memory, ShardPtr shard, std::shared_ptr<StagedWrites> staged)
      : ShardJob(std::move(shard)),
        memory_(memory),
        staged_(std::move(staged)),
        num_staged_(staged_ != nullptr ? staged_->size() : 0) {}

  absl::Status Prepare(const Operation& read) {
    SW_ASSIGN_OR_RETURN(const TensorSpec spec,
                        SpecOfTarget(shard()->spec, shard()->optimizer, read));
    slot_ = read.slot;
    SW_RETURN_IF_ERROR(PrepareOperation(spec.dtype, spec.shape, read, read_));
    const Addressing addressing = read_.info->addressing;
    Shape touched = addressing == Addressing::kWhole ? spec.shape : read_.shape;
    SW_ASSIGN_OR_RETURN(bytes_, CheckedByteSize(touched, DTypeSize(spec.dtype)));
    if (addressing == Addressing::kBags) {
      touched = spec.shape;
      touched[0] = read_.row_numbers.num_elements();
    }
    SW_ASSIGN_OR_RETURN(cost_, CheckedByteSize(touched, DTypeSize(spec.dtype)));
    if (staged_ != nullptr) cost_ = std::max(cost_, staged_->cost_to_read(*shard()));
    return absl::OkStatus();
  }

  int64_t cost() const override { return cost_; }

 private:
  Result Work(Shard& shard) override {
    SW_RETURN_IF_ERROR(CheckInitialized(shard));
    SW_ASSIGN_OR_RETURN(Memory::Reservation room, memory_.Reserve(bytes_, "a read's result"));
    std::optional<Tensor> result;
    if (staged_ != nullptr) {
      SW_ASSIGN_OR_RETURN(result, staged_->Read(shard, num_staged_, read_, bytes_, slot_));
    } else if (read_.info->addressing == Addressing::kWhole) {
      SW_ASSIGN_OR_RETURN(result, remote::CloneToSend(shard.array_at(slot_)));
    } else {
      SW_ASSIGN_OR_RETURN(result, ApplyPrepared(shard.array_at(slot_), read_));
    }
    return PackReply(result.value_or(Tensor()), std::move(room), requester().narrow_to);
  }

  Memory& memory_;
  const std::shared_ptr<StagedWrites> staged_;
  const size_t num_staged_;
  PreparedOperation read_;
  int32_t slot_ = 0;
  int64_t bytes_ = 0;
  int64_t cost_ = 0;
};

class WriteJob final : public ShardJob {
 public:
  WriteJob(Memory& memory, ShardPtr shard, PlannedWrite write, int32_t slot, bool read_back)
      : ShardJob(std::move(shard)),
        memory_(memory),
        write_(std::move(write)),
        slot_(slot),
        read_back_(read_back) {}

  int64_t cost() const override {
    return std::max(write_.bytes_written(), read_back_ ? shard()->memory.bytes() : 0);
  }

 private:
  Result Work(Shard& shard) override {
    SW_RETURN_IF_ERROR(CheckInitialized(shard));
    Result reply = remote::Packed();
    if (read_back_) {  // Worked out on a copy first, so that an error means that nothing changed.
      SW_ASSIGN_OR_RETURN(Memory::Reservation room,
                          memory_.Reserve(shard.memory.bytes(), "a read's result"));
      SW_ASSIGN_OR_RETURN(const Tensor after, Clone(shard.array));
      write_.ApplyTo(after);
      SW_ASSIGN_OR_RETURN(reply, PackReply(after, std::move(room)));
    }
    shard.Apply(write_, slot_);
    return reply;
  }

  Memory& memory_;
  const PlannedWrite write_;
  const int32_t slot_;
  const bool read_back_;
};

class CommitJob final : public ShardJob {
 public:
  CommitJob(ShardPtr shard, std::shared_ptr<const StagedWrites> staged)
      : ShardJob(std::move(shard)), staged_(std::move(staged)) {}

  int64_t cost() const override { return staged_->cost_to_apply(); }
  bool commits() const override { return true; }

 private:
  Result Work(Shard& shard) override {
    SW_RETURN_IF_ERROR(CheckInitialized(shard));
    staged_->ApplyTo(shard);
    return remote::Packed();
  }

  const std::shared_ptr<const StagedWrites> staged_;
};

}  // namespace

absl::StatusOr<remote::Packed> PackReply(const Tensor& result, Memory::Reservation memory,
                                         std::optional<DType> narrow_to) {
  SW_ASSIGN_OR_RETURN(const Tensor sent, remote::Narrow(result, narrow_to));
  SW_ASSIGN_OR_RETURN(Tensor counted, Attach(sent, std::move(memory)));
  return remote::Pack(Value(std::move(counted)), remote::Tensors::kShare);
}

absl::StatusOr<PlannedWrite> PlanWrite(const Shard& shard, const Operation& write) {
  SW_ASSIGN_OR_RETURN(const TensorSpec spec, SpecOfTarget(shard.spec, shard.optimizer, write));
  return PlannedWrite::Create(spec, write);
}

void ShardJob::ReportTo(Listener& listener, Requester requester) noexcept {
  listener_ = &listener;
  requester_ = std::move(requester);
}

void ShardJob::Run() noexcept { listener_->OnJobDone(*this, Perform()); }

absl::StatusOr<remote::Packed> ShardJob::Perform() noexcept {
  return CatchAll([&] { return Work(*shard_); });
}

JobPtr NewJob(ShardPtr shard, int64_t cost, std::function<Result()> work) {
  return std::make_unique<FunctionJob>(std::move(shard), cost, std::move(work));
}

void Submit(Executor& executor, JobPtr job) noexcept {
  ShardPtr strand = job->shard();
  executor.Submit(std::move(strand), std::move(job));
}

JobPtr NewCreateJob(ShardPtr shard, remote::ShardRecipe recipe) {
  return std::make_unique<CreateJob>(std::move(shard), std::move(recipe));
}

absl::StatusOr<JobPtr> NewReadJob(Memory& memory, ShardPtr shard, const Operation& read,
                                  std::shared_ptr<StagedWrites> staged) {
  auto job = std::make_unique<ReadJob>(memory, std::move(shard), std::move(staged));
  SW_RETURN_IF_ERROR(job->Prepare(read));
  return job;
}

absl::StatusOr<JobPtr> NewWriteJob(Memory& memory, ShardPtr shard, const Operation& write) {
  SW_ASSIGN_OR_RETURN(PlannedWrite plan, PlanWrite(*shard, write));
  return std::make_unique<WriteJob>(memory, std::move(shard), std::move(plan), write.slot,
                                    write.read_back);
}

JobPtr NewCommitJob(ShardPtr shard, std::shared_ptr<const StagedWrites> staged) {
  return std::make_unique<CommitJob>(std::move(shard), std::move(staged));
}

}  // namespace shardwise::server
