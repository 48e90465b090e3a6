// A lookup that has been checked, in the one form that pulls and pushes work from.

#ifndef SHARDWISE_CC_EXCHANGE_FEATURE_H_
#define SHARDWISE_CC_EXCHANGE_FEATURE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/exchange/exchange.h"

namespace shardwise::exchange {

// A table or a variable, as rows.
struct Source {
  // Equal for the same one, however many objects stand for it.
  using Identity = std::pair<uint64_t, bool>;

  int64_t row_bytes() const { return width * DTypeSize(dtype); }
  // Among which its keys are dealt out. A sharded variable has a router of its own for that.
  int64_t key_shards() const { return table != nullptr ? table->num_shards() : 1; }
  const std::optional<Optimizer>& optimizer() const {
    return table != nullptr ? table->options().optimizer : variable->options().optimizer;
  }

  std::shared_ptr<Table> table;
  std::shared_ptr<AbstractVariable> variable;  // Plain or sharded.
  Identity identity;
  bool is_remote = false;
  DType dtype = DType::kFloat32;
  Shape row_shape;
  int64_t width = 0;
};

struct Feature {
  // Errors name the feature.
  static absl::StatusOr<Feature> Of(const Scope& scope, const Lookup& lookup);

  // "feature 'user' of table 'users'", or without a name just its source.
  std::string label() const;
  bool pools() const { return pooling != PoolingMode::kNone; }
  int64_t num_bags() const { return static_cast<int64_t>(bounds.size()) - 1; }

  std::string name;
  Source source;
  Missing missing = Missing::kInitial;
  bool whole = false;
  Tensor keys;  // Flat int64. They may be the caller's, so a Pulled drops them.
  int64_t num_keys = 0;
  PoolingMode pooling = PoolingMode::kNone;
  std::vector<int64_t> bounds;  // Bag b has the keys from bounds[b] up to bounds[b + 1].
  Tensor weights;               // If there are any: a copy, of SumType.
  Shape shape;                  // Of its value.
};

}  // namespace shardwise::exchange

#endif  // SHARDWISE_CC_EXCHANGE_FEATURE_H_
