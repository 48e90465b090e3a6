// The writer of Shardwise's sharded folder.

#ifndef SHARDWISE_CC_RESHARD_WRITERS_SHARDED_WRITER_H_
#define SHARDWISE_CC_RESHARD_WRITERS_SHARDED_WRITER_H_

#include <memory>
#include <vector>

#include "cc/reshard/writers/writer.h"

namespace shardwise {

absl::StatusOr<std::unique_ptr<FormatWriter>> MakeShardedWriter(absl::Span<const NamedArray> arrays,
                                                                std::vector<Layout> layouts,
                                                                const WriteOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_WRITERS_SHARDED_WRITER_H_
