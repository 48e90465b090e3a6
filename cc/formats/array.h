// The unit that checkpoints are made of: a named array, in shards.

#ifndef SHARDWISE_CC_FORMATS_ARRAY_H_
#define SHARDWISE_CC_FORMATS_ARRAY_H_

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/formats/shards.h"
#include "cc/formats/source.h"
#include "cc/layout/layout.h"

namespace shardwise {

using Metadata = std::map<std::string, std::string>;

// The shard at a position, or null where another process holds it. Thread-safe. It may be made on
// demand, because a model can have millions.
using ShardFunction = std::function<SourcePtr(int64_t position)>;

inline ShardFunction ListedShards(std::vector<SourcePtr> shards) {
  return [shards = std::move(shards)](int64_t position) { return shards[position]; };
}

struct NamedArray {
  // An array in one piece.
  static NamedArray Of(std::string name, SourcePtr source) {
    TensorSpec spec = source->spec();
    return {std::move(name), std::move(spec), Layout::Whole(), ListedShards({std::move(source)})};
  }

  int64_t num_bytes() const { return NumElements(spec.shape) * DTypeSize(spec.dtype); }

  // The shards as one array. All must be there.
  absl::StatusOr<SourcePtr> Join(Copies how = Copies::kReadOne) const {
    if (layout.num_positions() == 1) return shard(0);
    std::vector<SourcePtr> shards(layout.num_positions());
    for (int64_t at = 0; at < layout.num_positions(); ++at) shards[at] = shard(at);
    return JoinShards(name, spec, layout, std::move(shards), trust_layout ? how : Copies::kCompare);
  }

  std::string name;
  TensorSpec spec;
  Layout layout;
  ShardFunction shard;
  // False if the layout is only what a user said. Then copies are always compared, because a
  // forgotten rule would otherwise drop all shards but one.
  bool trust_layout = true;
};

inline int64_t MostShards(absl::Span<const NamedArray> arrays) {
  int64_t most = 1;
  for (const NamedArray& array : arrays) most = std::max(most, array.layout.num_positions());
  return most;
}

inline int64_t TotalBytes(absl::Span<const NamedArray> arrays) {
  int64_t total = 0;
  for (const NamedArray& array : arrays) total += array.num_bytes();
  return total;
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_ARRAY_H_
