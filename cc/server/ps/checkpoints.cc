#include "cc/server/ps/checkpoints.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/remote/transfer.h"

namespace shardwise::server {
namespace {

using Result = absl::StatusOr<remote::Packed>;

// A snapshot may take half of what is free when it begins, and leaves the rest to steps.
MemorySource ShareOf(Memory& memory) {
  const int64_t limit = (memory.limit() - memory.used()) / 2;
  const int64_t ceiling = memory.limit() - limit;
  return [&memory, limit, ceiling](int64_t bytes) -> absl::StatusOr<Memory::Reservation> {
    if (memory.used() + bytes <= ceiling) {
      if (auto room = memory.Reserve(bytes, "a snapshot"); room.ok()) return room;
    }
    return Error(absl::StatusCode::kResourceExhausted, remote::kNoRoomForSnapshot,
                 ", which leaves ", limit, " bytes to steps; raise --memory, or save with ",
                 "wait=True, which holds steps back if it must");
  };
}

}  // namespace

absl::StatusOr<std::vector<JobPtr>> Checkpoints::Snapshot(uint64_t checkpoint,
                                                          absl::Span<const uint64_t> shards) {
  const MemorySource memory = ShareOf(context_.memory);
  Snapshots snapshots;
  std::vector<JobPtr> jobs;
  for (const uint64_t id : shards) {
    SW_ASSIGN_OR_RETURN(const ShardPtr shard, shards_.Find(id));
    const auto snapshot = snapshots[id] = std::make_shared<ShardSnapshot>(shard, memory);
    jobs.push_back(NewJob(shard, 0, [snapshot]() -> Result {
      SW_RETURN_IF_ERROR(snapshot->Take());
      return remote::Packed();
    }));
  }
  parts_[checkpoint].snapshots = std::move(snapshots);
  return jobs;
}

absl::StatusOr<JobPtr> Checkpoints::ReadSnapshot(uint64_t checkpoint,
                                                 const remote::Packed& body) const {
  wire::SnapshotRead read;
  SW_RETURN_IF_ERROR(remote::UnpackMessage(body, read));
  const auto part = parts_.find(checkpoint);
  if (part == parts_.end() || part->second.snapshots.count(read.shard()) == 0)
    return UnknownCheckpoint();
  if (read.size() < 0 || read.size() > remote::kMaxSnapshotRead)
    return InvalidArgument("a read of a snapshot is too large");
  const std::shared_ptr<ShardSnapshot> snapshot = part->second.snapshots.at(read.shard());
  return NewJob(
      snapshot->shard(), read.size(), [snapshot, read, &memory = context_.memory]() -> Result {
        SW_ASSIGN_OR_RETURN(Memory::Reservation room,
                            memory.Reserve(read.size(), "a read's result"));
        if (read.slot() == remote::kTableStateSlot) {
          SW_ASSIGN_OR_RETURN(const TableState state, snapshot->TableStateThen());
          SW_ASSIGN_OR_RETURN(const Tensor words, state.ToTensor());
          return PackReply(words, std::move(room));
        }
        SW_ASSIGN_OR_RETURN(const Tensor bytes, Tensor::Allocate(DType::kUint8, {read.size()}));
        SW_RETURN_IF_ERROR(
            snapshot->Read(read.slot(), read.offset(), read.size(), read.release(), bytes.data()));
        return PackReply(bytes, std::move(room));
      });
}

absl::Status Checkpoints::StartTransfer(uint64_t checkpoint, const remote::Packed& body,
                                        std::shared_ptr<const void> server) {
  Part& part = parts_[checkpoint];
  if (part.transfer != nullptr) part.transfer->Stop();
  SW_ASSIGN_OR_RETURN(part.transfer,
                      Transfer::Start(body, part.snapshots, shards_, part.transfer.get(), context_,
                                      std::move(server)));
  return absl::OkStatus();
}

absl::StatusOr<remote::Packed> Checkpoints::PollTransfer(uint64_t checkpoint) const {
  const auto part = parts_.find(checkpoint);
  if (part == parts_.end() || part->second.transfer == nullptr) return UnknownCheckpoint();
  return part->second.transfer->State();
}

Checkpoints::Parts Checkpoints::Release(uint64_t checkpoint) noexcept {
  Parts released;
  released.insert(parts_.extract(checkpoint));
  return released;
}

}  // namespace shardwise::server
