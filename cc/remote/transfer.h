// The messages of transfer.proto, as the bodies of requests and replies.

#ifndef SHARDWISE_CC_REMOTE_TRANSFER_H_
#define SHARDWISE_CC_REMOTE_TRANSFER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "cc/base/status.h"
#include "cc/checkpoint/shard_load.h"
#include "cc/remote/codec.h"
#include "proto/coordinator/transfer.pb.h"

namespace shardwise::remote {

// The slot of a SnapshotRead that stands for a table's TableState.
inline constexpr int32_t kTableStateSlot = -1;
// That of its ShardChanges.
inline constexpr int32_t kChangesSlot = -2;
// Those of lists that have what has changed: the numbers of rows and of a table's counts, rising,
// as uint32; and the keys that have lost their place.
inline constexpr int32_t kChangedRowsSlot = -3;
inline constexpr int32_t kChangedCountsSlot = -4;
inline constexpr int32_t kDisplacedKeysSlot = -5;
// Added to the slot of an array or a column, it gives that of its changed entries alone.
inline constexpr int32_t kOnlyChanged = 64;

// How much of a shard has changed since a mark. It travels as these words.
struct ShardChanges {
  int64_t known = 0;  // If not, the rest are 0.
  int64_t rows = 0;
  int64_t counts = 0;
  int64_t displaced_keys = 0;
  int64_t steps = 0;  // A table's.
};

// How many CopyReads of a shard may be unanswered. A snapshot frees the pieces before those.
inline constexpr int64_t kCopyWindow = 4;
// The most that one SnapshotRead request may ask for.
inline constexpr int64_t kMaxSnapshotRead = int64_t{1} << 20;
// In the error of a snapshot that has run out of memory, so that it is not taken for a full disk.
inline constexpr char kNoRoomForSnapshot[] = "no room to keep what steps change during the save";

template <typename Message>
absl::StatusOr<Packed> PackMessage(const Message& message) {
  return Pack(Value::Bytes(message.SerializeAsString()), Tensors::kShare);
}

template <typename Message>
absl::Status UnpackMessage(const Packed& packed, Message& message) {
  if (!packed.whole())
    return absl::ResourceExhaustedError("no room for a message about a checkpoint");
  SW_ASSIGN_OR_RETURN(const Value bytes, Unpack(packed));
  if (bytes.kind() == Value::Kind::kBytes && message.ParseFromString(bytes.data()))
    return absl::OkStatus();
  return absl::DataLossError("a message about a checkpoint is damaged");
}

void ToWire(const ShardLoad& load, wire::Transfer::Load* out);
absl::StatusOr<ShardLoad> FromWire(const wire::Transfer::Load& load);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_TRANSFER_H_
