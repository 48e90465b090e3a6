// Step 1: reading and checking the data.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_CORPUS_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_CORPUS_H_

#include <cstdint>
#include <string>

#include "tools/cli/train/handles.h"

namespace shardwise::cli {

struct Examples {
  int64_t count() const { return RowCount(x); }

  OwnedTensor x;  // As it was stored: any real dtype, and any shape after the first axis.
  OwnedTensor y;  // int32 positions in `classes`; -1 for a label that training never saw.
};

struct Corpus {
  int64_t num_classes() const { return RowCount(classes); }
  int64_t num_features() const { return RowLength(train.x); }

  Examples train;
  Examples test;
  OwnedTensor classes;  // The distinct labels of the training set, rising, as int64.
  OwnedTensor scaling;  // float32 [2, features]: each feature's center, then its scale.
};

// Reads x_train, y_train, x_test and y_test from `path`, or from the embedded digits if that is
// empty. Throws a Failure of one line for anything that cannot be trained on.
Corpus LoadCorpus(const std::string& path);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_CORPUS_H_
