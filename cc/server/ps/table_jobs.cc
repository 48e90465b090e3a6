#include "cc/server/ps/table_jobs.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::server {
namespace {

using Result = absl::StatusOr<remote::Packed>;

constexpr int64_t kOverlayBytesPerKey = 64;

class TableReadJob final : public ShardJob {
 public:
  TableReadJob(Memory& memory, ShardPtr shard, Operation read, int64_t cost,
               std::shared_ptr<StagedTableWrites> staged, std::shared_ptr<Parcel> parcel)
      : ShardJob(std::move(shard)),
        memory_(memory),
        read_(std::move(read)),
        cost_(std::max(cost, staged != nullptr ? staged->cost() : 0)),
        staged_(std::move(staged)),
        num_staged_(staged_ != nullptr ? staged_->size() : 0),
        parcel_(std::move(parcel)) {}

  int64_t cost() const override { return cost_; }

 private:
  Result Work(Shard& shard) override {
    const TableShard& table = *shard.table;
    SW_ASSIGN_OR_RETURN(const int64_t bytes, SizeOfRead(table.options(), table.state(), read_));
    absl::StatusOr<Memory::Reservation> room = memory_.Reserve(bytes, "a read's result");
    if (!room.ok()) return Annotate(room.status(), table.options().label());
    const TableOverlay* overlay = nullptr;
    if (staged_ != nullptr) {
      SW_ASSIGN_OR_RETURN(overlay, staged_->OverlayAfter(num_staged_, table.options(), memory_));
    }
    const auto allocate = [&](DType dtype, ShapeView shape) {
      return parcel_->Allocate(dtype, shape);
    };
    SW_ASSIGN_OR_RETURN(const Tensor result, ReadShard(table, read_, overlay, allocate));
    return PackReply(result, *std::move(room), requester().narrow_to);
  }

  Memory& memory_;
  const Operation read_;
  const int64_t cost_;
  const std::shared_ptr<StagedTableWrites> staged_;
  const size_t num_staged_;
  const std::shared_ptr<Parcel> parcel_;
};

class ReserveJob final : public ShardJob {
 public:
  ReserveJob(ShardPtr shard, std::shared_ptr<StagedTableWrites::Write> write)
      : ShardJob(std::move(shard)), write_(std::move(write)) {}

  // It may search for every key, but touches no row.
  int64_t cost() const override { return write_->plan.extra_bytes(); }
  bool only_stages() const override { return true; }

 private:
  Result Work(Shard& shard) override {
    SW_RETURN_IF_ERROR(write_->plan.Reserve(*shard.table));
    return remote::Packed();
  }

  const std::shared_ptr<StagedTableWrites::Write> write_;
};

class TableWriteJob final : public ShardJob {
 public:
  TableWriteJob(ShardPtr shard, TableWrite write)
      : ShardJob(std::move(shard)), write_(std::move(write)) {}

  int64_t cost() const override { return write_.cost(); }

 private:
  Result Work(Shard& shard) override {
    SW_RETURN_IF_ERROR(write_.Reserve(*shard.table));
    write_.ApplyTo(*shard.table);
    return remote::Packed();
  }

  TableWrite write_;
};

class TableCommitJob final : public ShardJob {
 public:
  TableCommitJob(ShardPtr shard, std::shared_ptr<const StagedTableWrites> staged)
      : ShardJob(std::move(shard)), staged_(std::move(staged)) {}

  int64_t cost() const override { return staged_->cost(); }
  bool commits() const override { return true; }

 private:
  Result Work(Shard& shard) override {
    SW_RETURN_IF_ERROR(staged_->ApplyTo(*shard.table));
    return remote::Packed();
  }

  const std::shared_ptr<const StagedTableWrites> staged_;
};

}  // namespace

void StagedTableWrites::Add(std::shared_ptr<Write> write) {
  const MutexLock lock(mutex_);
  cost_ += writes_.emplace_back(std::move(write))->plan.cost();
}

size_t StagedTableWrites::size() const {
  const MutexLock lock(mutex_);
  return writes_.size();
}

int64_t StagedTableWrites::cost() const {
  const MutexLock lock(mutex_);
  return cost_;
}

StagedTableWrites::Write& StagedTableWrites::at(size_t index) const {
  const MutexLock lock(mutex_);
  return *writes_[index];
}

absl::Status StagedTableWrites::ApplyTo(TableShard& table) const noexcept {
  const size_t count = size();
  for (size_t i = 0; i < count; ++i) {
    TableWrite& plan = at(i).plan;
    if (at(i).unreserved) SW_RETURN_IF_ERROR(CatchAll([&] { return plan.Reserve(table); }));
    // A coordinator commits only what was acknowledged, so only a faulty client gets here.
    if (!plan.has_room()) return {absl::StatusCode::kDataLoss, ""};
  }
  for (size_t i = 0; i < count; ++i) at(i).plan.ApplyTo(table);
  return absl::OkStatus();
}

absl::StatusOr<const TableOverlay*> StagedTableWrites::OverlayAfter(size_t count,
                                                                    const TableOptions& options,
                                                                    Memory& memory) {
  for (; overlaid_ < count; ++overlaid_) {
    const Operation& write = at(overlaid_).plan.operation();
    if (write.code == OpCode::kTablePush) continue;
    const int64_t keys = write.indices ? write.indices->num_elements() : 0;
    SW_ASSIGN_OR_RETURN(
        overlay_memory_.emplace_back(),
        memory.Reserve(keys * kOverlayBytesPerKey, "a function's view of its own updates"));
    overlay_.Add(options, write);
  }
  return &overlay_;
}

absl::StatusOr<JobPtr> NewTableReadJob(Memory& memory, ShardPtr shard, const Operation& read,
                                       std::shared_ptr<StagedTableWrites> staged,
                                       std::shared_ptr<Parcel> parcel) {
  SW_ASSIGN_OR_RETURN(int64_t cost, SizeOfRead(shard->table->options(), TableState(), read));
  if (read.code == OpCode::kTableExport) cost = std::numeric_limits<int64_t>::max();
  parcel->Expect(cost);
  return std::make_unique<TableReadJob>(memory, std::move(shard), read, cost, std::move(staged),
                                        std::move(parcel));
}

JobPtr NewReserveJob(ShardPtr shard, std::shared_ptr<StagedTableWrites::Write> write) {
  return std::make_unique<ReserveJob>(std::move(shard), std::move(write));
}

absl::StatusOr<JobPtr> NewTableWriteJob(ShardPtr shard, const Operation& write) {
  SW_ASSIGN_OR_RETURN(TableWrite plan, TableWrite::Create(shard->table->options(), write));
  return std::make_unique<TableWriteJob>(std::move(shard), std::move(plan));
}

JobPtr NewTableCommitJob(ShardPtr shard, std::shared_ptr<const StagedTableWrites> staged) {
  return std::make_unique<TableCommitJob>(std::move(shard), std::move(staged));
}

}  // namespace shardwise::server
