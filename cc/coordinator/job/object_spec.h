// All that it takes to make a variable or a table again, but for its value.

#ifndef SHARDWISE_CC_COORDINATOR_JOB_OBJECT_SPEC_H_
#define SHARDWISE_CC_COORDINATOR_JOB_OBJECT_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/optim/optimizer.h"
#include "cc/table/options.h"
#include "proto/job/job.pb.h"

namespace shardwise::coordinator {

inline constexpr int64_t kMaxShards = 4096;

struct ObjectSpec {
  // `options` are complete.
  static ObjectSpec OfTable(TableOptions options, int64_t shards, bool on_every_server);

  stored::Object ToStored() const;
  static absl::StatusOr<ObjectSpec> FromStored(const stored::Object& object);

  // For a program that asks for `wanted` under this one's name: FAILED_PRECONDITION if it cannot be
  // given this. Otherwise a warning of the settings that differ, or nothing.
  absl::StatusOr<std::string> Compare(const ObjectSpec& wanted) const;

  // Whether a checkpoint has more tensors of it, whose names add a dot and a word to its own.
  bool has_parts() const { return table || optimizer; }

  std::string name;
  TensorSpec spec;     // A table's is that of a row.
  int64_t shards = 0;  // 0 for a variable that is not sharded.
  std::optional<Optimizer> optimizer = std::nullopt;
  std::optional<TableOptions> table = std::nullopt;
  bool on_every_server = false;  // A table that was given no number of shards.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_JOB_OBJECT_SPEC_H_
