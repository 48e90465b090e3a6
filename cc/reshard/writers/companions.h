// The other files of a model's folder, such as its configuration and tokenizer.

#ifndef SHARDWISE_CC_RESHARD_WRITERS_COMPANIONS_H_
#define SHARDWISE_CC_RESHARD_WRITERS_COMPANIONS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/formats/progress.h"
#include "cc/fs/messages.h"
#include "cc/fs/output.h"

namespace shardwise {

// The paths, relative to `folder`, of all but its `own` files. Left out with a warning is whatever
// could be taken for the weights, or is another copy of them: top-level safetensors files, and
// those of other frameworks. Hidden folders and links to folders are left out too.
absl::StatusOr<std::vector<std::string>> ListCompanions(const std::string& folder,
                                                        const std::vector<std::string>& own,
                                                        Warnings& warnings);

// Copies the contents of each from one folder to another.
absl::Status CopyCompanions(const std::vector<std::string>& names, const std::string& from,
                            Output& to, Progress& progress);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_WRITERS_COMPANIONS_H_
