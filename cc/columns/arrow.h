// Columns to and from Arrow's C interface. Numbers, strings and lists share their memory, unless
// they have nulls; booleans, views and dictionaries are decoded. docs/columns.md lists the types.

#ifndef SHARDWISE_CC_COLUMNS_ARROW_H_
#define SHARDWISE_CC_COLUMNS_ARROW_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "third_party/arrow/c_interface.h"

namespace shardwise {

struct ArrowOptions {
  std::optional<std::vector<std::string>> columns;  // By default all, but pandas' unnamed index.
  // What stands for a null: a number, a string or a list, or a dict of those by column.
  Value fill;
};

// Rows that lie together in memory.
struct Chunk {
  Value columns;  // A nest of columns. A struct is a dict.
  // By column, the rising int64 numbers of the rows that have a null that nothing fills. Their
  // places in `columns` hold zeros and empty lists, and must never be given out.
  Value nulls = Value::Dict({});
};

// These two take over the structs that they are given, whether they succeed or not. Here a null is
// INVALID_ARGUMENT.
absl::StatusOr<Value> ImportArrow(ArrowSchema& schema, ArrowArray& array);
// Reads to the end. A stream without rows gives one empty chunk.
absl::StatusOr<std::vector<Chunk>> ImportArrowStream(ArrowArrayStream& stream,
                                                     const ArrowOptions& options);

// A column, or a dict of them, which becomes a struct. On an error nothing is written.
absl::Status ExportArrow(const Value& columns, ArrowSchema& schema, ArrowArray& array);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLUMNS_ARROW_H_
