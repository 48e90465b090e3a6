// Writes a checkpoint anew, in another layout or format, in bounded memory.
//
//   SW_ASSIGN_OR_RETURN(Checkpoint input, OpenCheckpoint("gpt2"));
//   SW_ASSIGN_OR_RETURN(Value plan, ReshardCheckpoint(input, "gpt2.npz", {}));

#ifndef SHARDWISE_CC_RESHARD_RESHARD_H_
#define SHARDWISE_CC_RESHARD_RESHARD_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/reshard/readers/checkpoint.h"
#include "cc/reshard/rules/rules.h"
#include "cc/reshard/rules/sites.h"
#include "cc/reshard/writers/writer.h"

namespace shardwise {

struct ReshardOptions {
  // With rules, the output is a sharded folder. Without, it is one file if the path has a known
  // ending, and else a Hugging Face folder.
  std::optional<Rules> rules;
  Dealing dealing;                   // It needs `rules`, for their mesh.
  std::vector<std::string> casts;    // As in casts.h.
  std::vector<std::string> renames;  // As in renames.h.
  bool strict = false;               // A warning is FAILED_PRECONDITION, and nothing is written.
  bool dry_run = false;
  WriteOptions write;  // Its metadata, outline and file names are taken from the input.
};

// Blocks, and gives the plan that sw_checkpoint_reshard describes. INVALID_ARGUMENT if writing
// `path` could change the input, and ALREADY_EXISTS if it is taken and may not be replaced.
absl::StatusOr<Value> ReshardCheckpoint(const Checkpoint& input, const std::string& path,
                                        const ReshardOptions& options);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RESHARD_H_
