#include "cc/server/ps/fills.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/remote/transfer.h"
#include "cc/server/ps/copy_pieces.h"

namespace shardwise::server {
namespace {

using Result = absl::StatusOr<remote::Packed>;

// Steps wait for the last of a backlog, so that should be small. If it will not shrink, they wait
// for more.
constexpr int64_t kSmallBacklog = int64_t{16} << 20;
constexpr int kMostRounds = 8;

}  // namespace

absl::Status Fills::Begin(const ShardPtr& shard, int64_t bytes) {
  SW_ASSIGN_OR_RETURN(Memory::Reservation expected, memory_.ReserveShard(bytes));
  no_room_ = memory_.NoRoom("the commits that a copy keeps while it is filled");
  Remove(shard->id);
  Fill& fill = fills_[shard->id];
  fill.shard = shard;
  fill.expected = std::move(expected);
  const int64_t free = memory_.limit() - memory_.used();
  ceiling_ = memory_.used() + free / 2;
  brink_ = ceiling_ + free / 4;
  return absl::OkStatus();
}

absl::StatusOr<JobPtr> Fills::Write(const ShardPtr& shard, const remote::Packed& body) {
  Fill* const fill = Find(*shard);
  if (fill == nullptr || fill->rounds > 0) return FailedPrecondition("that copy takes no pieces");
  SW_RETURN_IF_ERROR(fill->status);
  if (!body.whole()) return memory_.NoRoom("a piece of a copy");
  SW_ASSIGN_OR_RETURN(Value piece, remote::Unpack(body));
  const bool crowded = memory_.used() > ceiling_;
  fill->expected = {};
  return NewJob(shard, body.size(), [shard, piece = std::move(piece), crowded]() -> Result {
    SW_RETURN_IF_ERROR(WritePiece(*shard, piece));
    return remote::Pack(Value::Bool(crowded));
  });
}

absl::StatusOr<JobPtr> Fills::CatchUp(const ShardPtr& shard,
                                      absl::FunctionRef<void(JobPtr)> submit) {
  Fill* const fill = Find(*shard);
  if (fill != nullptr) SW_RETURN_IF_ERROR(fill->status);
  const bool current =
      fill == nullptr || (fill->token.use_count() == 1 &&
                          (fill->backlog_bytes <= kSmallBacklog || fill->rounds >= kMostRounds));
  JobPtr answer = NewJob(shard, 0, [current] { return remote::Pack(Value::Bool(current)); });
  if (fill == nullptr) return answer;
  while (!fill->backlog.empty()) {
    submit(JobPtr(static_cast<ShardJob*>(fill->backlog.Pop().release())));
  }
  fill->backlog_bytes = 0;
  ++fill->rounds;
  if (current) Remove(shard->id);
  return answer;
}

bool Fills::Has(const Shard& shard) const {
  const auto found = fills_.find(shard.id);
  return found != fills_.end() && found->second.shard.get() == &shard;
}

Fills::Fill* Fills::Find(const Shard& shard) {
  return Has(shard) ? &fills_.find(shard.id)->second : nullptr;
}

std::shared_ptr<const void> Fills::TokenForUnreserved(const Shard& shard) {
  const Fill* const fill = Find(shard);
  return fill != nullptr && fill->rounds == 0 ? fill->token : nullptr;
}

void Fills::Defer(JobPtr& commit) noexcept {
  Fill* const fill = Find(*commit->shard());
  if (fill == nullptr) return;
  fill->backlog_bytes += commit->cost();
  if (memory_.used() > brink_) Fail(*commit->shard(), no_room_);
  if (fill->status.ok()) fill->backlog.Push(std::move(commit));
  commit = nullptr;
}

void Fills::Fail(const Shard& shard, const absl::Status& error) noexcept {
  Fill* const fill = Find(shard);
  if (fill == nullptr) return;
  fill->status.Update(error);
  while (!fill->backlog.empty()) fill->backlog.Pop();
}

}  // namespace shardwise::server
