// A few bytes of a dataset graph can ask for a batch of 2^40 rows, or for files.

#ifndef SHARDWISE_TESTS_FUZZ_GRAPH_COST_H_
#define SHARDWISE_TESTS_FUZZ_GRAPH_COST_H_

#include <algorithm>
#include <cmath>
#include <vector>

#include "proto/data/dataset.pb.h"

namespace shardwise::fuzz {

// Rough upper bounds.
struct GraphCost {
  double arrays = 1;  // In an element.
  double steps = 1;   // To read an element. Infinite if that would open files.
  bool sequential = false;
};

inline constexpr double kAffordable = 2048;

// That of the costliest stage.
inline GraphCost CostOf(const data::DatasetGraphProto& graph) {
  using Stage = data::StageProto;
  GraphCost most;
  std::vector<GraphCost> costs;
  for (const Stage& stage : graph.stages()) {
    const auto setting = [&](int which) {
      return which < stage.settings_size() ? std::max<double>(stage.settings(which), 1) : 1;
    };
    GraphCost cost = {stage.inputs().empty() ? 1.0 : 0.0};
    for (const uint32_t position : stage.inputs()) {
      if (position >= costs.size()) continue;
      cost.arrays += costs[position].arrays;
      cost.steps += costs[position].steps;
      cost.sequential |= costs[position].sequential;
    }
    const Stage::Kind kind = stage.kind();
    cost.sequential |= kind == Stage::GENERATOR || kind == Stage::FILTER ||
                       kind == Stage::IGNORE_ERRORS || kind == Stage::UNBATCH ||
                       (kind == Stage::SHUFFLE && setting(1) > 1);
    const double replicas = kind == Stage::GROUP ? setting(0) : kind == Stage::CUT ? setting(2) : 1;
    const bool walks = kind == Stage::SHARD || kind == Stage::SKIP || kind == Stage::REPEAT;
    cost.arrays *= replicas;
    cost.steps *= replicas;
    if (kind == Stage::BATCH || kind == Stage::PREFETCH || kind == Stage::PARALLEL_MAP ||
        (walks && cost.sequential)) {
      cost.steps *= setting(0);
    }
    if (kind == Stage::SHUFFLE) cost.steps *= setting(1);
    if (kind == Stage::NPY) cost.steps = INFINITY;
    costs.push_back(cost);
    most = {std::max(most.arrays, cost.arrays), std::max(most.steps, cost.steps),
            most.sequential || cost.sequential};
  }
  return most;
}

}  // namespace shardwise::fuzz

#endif  // SHARDWISE_TESTS_FUZZ_GRAPH_COST_H_
