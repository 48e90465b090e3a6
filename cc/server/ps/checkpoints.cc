#include "cc/server/ps/checkpoints.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/remote/transfer.h"
#include "cc/server/ps/copy_pieces.h"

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

absl::StatusOr<std::vector<JobPtr>> Checkpoints::Snapshot(const wire::Request& request) {
  const MemorySource memory = ShareOf(context_.memory);
  Snapshots snapshots;
  std::vector<JobPtr> jobs;
  for (const uint64_t id : request.shards()) {
    SW_ASSIGN_OR_RETURN(const ShardPtr shard, shards_.Find(id));
    const auto snapshot = snapshots[id] = std::make_shared<ShardSnapshot>(shard, memory);
    jobs.push_back(
        NewJob(shard, 0, [snapshot, mark = request.mark(), since = request.since()]() -> Result {
          SW_RETURN_IF_ERROR(snapshot->Take());
          if (mark != 0) snapshot->TakeChanges(mark, since);
          return remote::Packed();
        }));
  }
  parts_[request.checkpoint()].snapshots = std::move(snapshots);
  return jobs;
}

absl::StatusOr<std::shared_ptr<ShardSnapshot>> Checkpoints::Find(uint64_t checkpoint,
                                                                 uint64_t shard) const {
  const auto part = parts_.find(checkpoint);
  if (part == parts_.end() || part->second.snapshots.count(shard) == 0) return UnknownCheckpoint();
  return part->second.snapshots.at(shard);
}

absl::StatusOr<JobPtr> Checkpoints::ReadCopy(uint64_t checkpoint,
                                             const remote::Packed& body) const {
  wire::CopyRead read;
  SW_RETURN_IF_ERROR(remote::UnpackMessage(body, read));
  SW_ASSIGN_OR_RETURN(const auto snapshot, Find(checkpoint, read.shard()));
  return NewJob(snapshot->shard(), remote::kMaxSnapshotRead, [snapshot, read]() -> Result {
    SW_ASSIGN_OR_RETURN(const Value piece, ReadPiece(*snapshot, read.piece(), read.digest()));
    return remote::Pack(piece, remote::Tensors::kShare);
  });
}

absl::StatusOr<JobPtr> Checkpoints::ReadSnapshot(uint64_t checkpoint,
                                                 const remote::Packed& body) const {
  wire::SnapshotRead read;
  SW_RETURN_IF_ERROR(remote::UnpackMessage(body, read));
  SW_ASSIGN_OR_RETURN(const auto snapshot, Find(checkpoint, read.shard()));
  if (read.size() < 0 || read.size() > remote::kMaxSnapshotRead)
    return InvalidArgument("a read of a snapshot is too large");
  return NewJob(
      snapshot->shard(), read.size(), [snapshot, read, &memory = context_.memory]() -> Result {
        SW_ASSIGN_OR_RETURN(Memory::Reservation room,
                            memory.Reserve(read.size(), "a read's result"));
        if (read.slot() == remote::kTableStateSlot) {
          SW_ASSIGN_OR_RETURN(const TableState state, snapshot->TableStateThen());
          SW_ASSIGN_OR_RETURN(const Tensor words, state.ToTensor());
          return PackReply(words, std::move(room));
        }
        if (read.slot() == remote::kChangesSlot) {
          const remote::ShardChanges changes = snapshot->changes();
          SW_ASSIGN_OR_RETURN(
              const Tensor words,
              Tensor::FromBytes(DType::kUint8, {sizeof changes},
                                {reinterpret_cast<const char*>(&changes), sizeof changes}));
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
