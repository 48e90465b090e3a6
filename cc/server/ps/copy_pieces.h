// A shard in pieces of about 1 MiB, to fill another copy of it or to compare two. Written in order
// to an empty copy, the pieces give it the same bits, in the same places.

#ifndef SHARDWISE_CC_SERVER_PS_COPY_PIECES_H_
#define SHARDWISE_CC_SERVER_PS_COPY_PIECES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/server/ps/shard_snapshot.h"

namespace shardwise::server {

// Only the shard's jobs may call these.

// A tuple of the number of pieces and that piece or, with `digest`, a hash of it. It frees the
// pieces that are more than remote::kCopyWindow before this one.
absl::StatusOr<Value> ReadPiece(ShardSnapshot& snapshot, int64_t number, bool digest);

// Takes such a tuple.
absl::Status WritePiece(Shard& shard, const Value& read);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_COPY_PIECES_H_
