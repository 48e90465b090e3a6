// Turns one Arrow array into a Chunk. Other packages use arrow.h.

#ifndef SHARDWISE_CC_COLUMNS_ARROW_READER_H_
#define SHARDWISE_CC_COLUMNS_ARROW_READER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/columns/arrow.h"

namespace shardwise::arrow {

// Columns that share the array's memory keep it alive. A null `array` has no rows.
absl::StatusOr<Chunk> ReadChunk(const ArrowSchema& schema, std::shared_ptr<const ArrowArray> array,
                                const ArrowOptions& options);

}  // namespace shardwise::arrow

#endif  // SHARDWISE_CC_COLUMNS_ARROW_READER_H_
