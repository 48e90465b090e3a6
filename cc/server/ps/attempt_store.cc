#include "cc/server/ps/attempt_store.h"

#include <algorithm>

#include "cc/base/status.h"

namespace shardwise::server {
namespace {

// A staged write's own size, and that of the small allocations behind it.
constexpr int64_t kBytesPerWrite = sizeof(StagedWrite) + 512;

}  // namespace

absl::StatusOr<Memory::Reservation> AttemptStore::Admit(const Attempt& attempt, const Write& write,
                                                        int64_t extra_bytes) {
  if (write.limit > 0 && attempt.bytes - attempt.shard_bytes > write.limit) {
    return Error(
        absl::StatusCode::kResourceExhausted, "one function has staged ", attempt.bytes,
        " bytes of updates, and the limit is ", write.limit,
        " more than its variables' size; split the function up, or raise max_staged_bytes");
  }
  return memory_.Reserve(kBytesPerWrite + write.inline_bytes + extra_bytes, "a staged update");
}

void AttemptStore::Count(Attempt& attempt, int64_t bytes) {
  attempt.bytes += bytes;
  bytes_ += bytes;
}

absl::Status AttemptStore::Stage(const Write& write) {
  Attempt& attempt = open_[write.attempt];
  const int32_t slot = write.operation.slot;
  SW_ASSIGN_OR_RETURN(PlannedWrite plan, PlanWrite(*write.shard, write.operation));
  auto on_shard = attempt.shards.find(write.shard.get());
  if (on_shard != attempt.shards.end() && on_shard->second.writes->Repeat(plan, slot)) {
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(Memory::Reservation room, Admit(attempt, write, plan.extra_bytes()));
  const int64_t bytes = room.bytes() + write.payload_bytes;
  auto staged = std::make_unique<StagedWrite>(StagedWrite{std::move(plan), slot, std::move(room)});

  if (on_shard == attempt.shards.end()) {
    const auto writes = std::make_shared<StagedWrites>(memory_);
    OnShard first{writes, nullptr, NewCommitJob(write.shard, writes)};
    on_shard = attempt.shards.emplace(write.shard.get(), std::move(first)).first;
    attempt.shard_bytes += write.shard->memory.bytes();
  }
  on_shard->second.writes->Add(std::move(staged));
  Count(attempt, bytes);
  return absl::OkStatus();
}

absl::StatusOr<JobPtr> AttemptStore::StageOnTable(const Write& write,
                                                  std::shared_ptr<const void> unreserved) {
  using Staged = StagedTableWrites::Write;
  Attempt& attempt = open_[write.attempt];
  SW_ASSIGN_OR_RETURN(TableWrite plan,
                      TableWrite::Create(write.shard->table->options(), write.operation));
  SW_ASSIGN_OR_RETURN(Memory::Reservation room, Admit(attempt, write, plan.extra_bytes()));
  const int64_t bytes = room.bytes() + write.payload_bytes;
  const auto staged =
      std::make_shared<Staged>(Staged{std::move(plan), std::move(room), std::move(unreserved)});
  JobPtr reserve = staged->unreserved ? nullptr : NewReserveJob(write.shard, staged);

  auto on_shard = attempt.shards.find(write.shard.get());
  if (on_shard == attempt.shards.end()) {
    const auto writes = std::make_shared<StagedTableWrites>();
    OnShard first{nullptr, writes, NewTableCommitJob(write.shard, writes)};
    on_shard = attempt.shards.emplace(write.shard.get(), std::move(first)).first;
  }
  on_shard->second.table_writes->Add(staged);
  Count(attempt, bytes);
  return reserve;
}

const AttemptStore::OnShard* AttemptStore::FindOnShard(uint64_t attempt, const Shard& shard) const {
  const auto open = open_.find(attempt);
  if (open == open_.end()) return nullptr;
  const auto on_shard = open->second.shards.find(&shard);
  return on_shard == open->second.shards.end() ? nullptr : &on_shard->second;
}

std::shared_ptr<StagedWrites> AttemptStore::Find(uint64_t attempt, const Shard& shard) const {
  const OnShard* found = FindOnShard(attempt, shard);
  return found != nullptr ? found->writes : nullptr;
}

std::shared_ptr<StagedTableWrites> AttemptStore::FindOnTable(uint64_t attempt,
                                                             const Shard& shard) const {
  const OnShard* found = FindOnShard(attempt, shard);
  return found != nullptr ? found->table_writes : nullptr;
}

bool AttemptStore::Commit(uint64_t attempt, absl::FunctionRef<void(JobPtr)> submit) noexcept {
  const auto open = open_.find(attempt);
  if (open == open_.end()) return false;
  for (auto& [shard, on_shard] : open->second.shards) submit(std::move(on_shard.commit));
  Close(open);
  return true;
}

void AttemptStore::Drop(uint64_t attempt) noexcept {
  if (const auto open = open_.find(attempt); open != open_.end()) Close(open);
}

void AttemptStore::RaiseWatermark(uint64_t watermark) noexcept {
  watermark_ = std::max(watermark_, watermark);
  while (!open_.empty() && open_.begin()->first < watermark_) Close(open_.begin());
}

void AttemptStore::DropAll() noexcept {
  while (!open_.empty()) Close(open_.begin());
}

void AttemptStore::Reset() noexcept {
  DropAll();
  watermark_ = 0;
}

void AttemptStore::Close(std::map<uint64_t, Attempt>::iterator attempt) noexcept {
  const auto closed = open_.extract(attempt);
  bytes_ -= closed.mapped().bytes;
  on_decided_(closed.key());
}

}  // namespace shardwise::server
