// Step 4: what --out keeps.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_OUTPUT_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_OUTPUT_H_

#include <string>

#include "tools/cli/train/corpus.h"
#include "tools/cli/train/model.h"

namespace shardwise::cli {

// The paths to save to. Each is empty if it is not wanted.
struct Output {
  // A folder gets all; a name that ends in .safetensors is the model alone. Makes the folder, so
  // that a bad path fails before training does.
  static Output Prepare(const std::string& out);
  static bool IsFolder(const std::string& out);

  bool HasEarlierRun() const;
  // Whether `checkpoint` is the folder that release 1.0 saved, and not a link.
  bool HasOldCheckpoint() const;
  void RemoveJob() const;
  void RemoveEarlierRun() const;
  // Makes `checkpoint` a link to the job, where links can be made. An old one is moved aside.
  void LinkCheckpoint() const;
  void SaveModel(const Model& trained, const Corpus& corpus) const;

  std::string model;
  std::string job;
  std::string checkpoint;
};

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_OUTPUT_H_
