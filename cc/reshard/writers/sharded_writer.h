// The writer of Shardwise's sharded folder.

#ifndef SHARDWISE_CC_RESHARD_WRITERS_SHARDED_WRITER_H_
#define SHARDWISE_CC_RESHARD_WRITERS_SHARDED_WRITER_H_

#include <memory>

#include "cc/reshard/writers/writer.h"

namespace shardwise {

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeShardedWriter(
    const ArrayList& arrays, absl::Span<const FilePlacement> placements,
    const WriteOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_WRITERS_SHARDED_WRITER_H_
