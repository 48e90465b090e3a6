// A dataset as data: proto/data/dataset.proto, with the arrays beside it.

#ifndef SHARDWISE_CC_DATA_GRAPH_H_
#define SHARDWISE_CC_DATA_GRAPH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/data/dataset.h"

namespace shardwise {

struct DatasetGraph {
  // A versioned DatasetGraphProto. It names no device. Functions are in it by name and payload.
  std::string proto;
  // The arrays that the proto refers to by position. They share the dataset's memory, may be
  // strided, and each appears once however many stages use it.
  std::vector<Tensor> arrays;
  // Likewise the objects, such as variables, that its functions have captured.
  std::vector<Value> objects = {};
};

// The version that its stages need. Release 1.0 reads only version 1.
uint32_t GraphVersion(const Dataset& dataset);

// Fails if the dataset has a function that cannot travel. Opens no file.
absl::StatusOr<DatasetGraph> SerializeDatasetToGraph(const Dataset& dataset);

// Shares `graph.arrays`, and looks functions up on first use, which may load code:
// pass only graphs that you trust. INVALID_ARGUMENT for a damaged graph, UNIMPLEMENTED for one of a
// newer version.
absl::StatusOr<Dataset> DeserializeDatasetFromGraph(const DatasetGraph& graph);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_GRAPH_H_
