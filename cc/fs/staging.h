// Output that appears whole or not at all.
//
//   SW_ASSIGN_OR_RETURN(auto staging, Staging::Begin(path));
//   SW_RETURN_IF_ERROR(WriteWholeFile(staging->path(), bytes));  // Or make a folder there.
//   return staging->Commit(/*replace=*/true, /*sync=*/true);

#ifndef SHARDWISE_CC_FS_STAGING_H_
#define SHARDWISE_CC_FS_STAGING_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// A hidden folder beside the target, removed on destruction. What a killed process leaves there is
// removed by the next one that writes to the same target.
class Staging {
 public:
  // `target` is a resolved path, whose parents are made if need be. ABORTED if another writer is
  // at work on it.
  static absl::StatusOr<std::unique_ptr<Staging>> Begin(const std::string& target);

  // A file system that cannot swap two folders replaces one in two steps. If a writer died between
  // them, `target` is missing, and this returns where its last contents are.
  static std::optional<std::string> FindDisplaced(const std::string& target);

  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // False in most mounted buckets, where Commit could not move a folder.
  absl::StatusOr<bool> CanRenameFolders() const;

  // Where to make the new file or folder. No other writer is ever given the same path.
  const std::string& path() const { return fresh_; }

  // Moves it to the target in one step: with `sync`, only once all of it is on the disk. Without
  // `replace`, a target other than an empty folder is ALREADY_EXISTS.
  absl::Status Commit(bool replace, bool sync);
  // The same for a folder, which takes over each entry of the target whose name `stays`. That goes
  // also for what another thread puts there while this runs.
  absl::Status CommitKeeping(absl::FunctionRef<bool(absl::string_view name)> stays, bool sync);

 private:
  explicit Staging(const std::string& target);
  absl::Status Lock();
  absl::Status PutBackDisplaced() const;
  absl::Status Clear() const;
  absl::Status Swap() const;

  const std::string target_;
  const std::string folder_;
  const std::string fresh_;
  int lock_ = -1;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_STAGING_H_
