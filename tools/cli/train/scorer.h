// Step 3: scoring the test set on a mesh.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_SCORER_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_SCORER_H_

#include <cstdint>
#include <string>

#include "tools/cli/train/corpus.h"
#include "tools/cli/train/model.h"

namespace shardwise::cli {

struct Score {
  int64_t correct = 0;
  std::string picture;  // Of how the examples were laid out.
};

// Gives each replica of a mesh some of the examples and a copy of the model, and sums what they get
// right with an all-reduce.
Score ScoreOnMesh(const Model& model, const Examples& examples);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_SCORER_H_
