// An output where nothing can be renamed. It is written in place:
//
//   1. Note the version of the commit file, and put a marker with a random tag in the folder.
//   2. Write the parts, under names with that tag, so that the earlier output's stay whole.
//   3. List the folder.
//   4. Write the commit file, if it still has that version. From here on, readers see the new
//   output.
//   5. Delete what that list has of earlier outputs, finished or not, and last the marker.
//
// A writer whose files are in the list began before step 4, so its own step 4 must fail. Thus step
// 5 never deletes a file that a commit will name.

#ifndef SHARDWISE_CC_FS_BUCKET_OUTPUT_H_
#define SHARDWISE_CC_FS_BUCKET_OUTPUT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/fs/output.h"
#include "cc/fs/staging.h"
#include "cc/fs/store.h"

namespace shardwise {

// `lock`, which may be null, is kept until the end.
absl::StatusOr<std::unique_ptr<Output>> BeginBucketOutput(const std::string& path,
                                                          const OutputOptions& options,
                                                          std::unique_ptr<Staging> lock);

// It finishes by itself once `size` bytes have been written.
std::unique_ptr<OutputFile> StreamTo(std::unique_ptr<Upload> upload, int64_t size);

// Whether a file in an output's folder is a writer's own note.
bool IsMarker(absl::string_view name);

// Whether the folder, which has `names`, was empty when an output began that has not committed.
absl::StatusOr<bool> IsUnfinished(const std::string& folder, const std::vector<std::string>& names);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_BUCKET_OUTPUT_H_
