// Where files are kept: the file system, or a bucket. A path's beginning picks its store.
//
//   SW_ASSIGN_OR_RETURN(auto upload, StoreOf(path).Create(path, {}));
//   SW_RETURN_IF_ERROR(upload->Append(bytes));
//   return upload->Finish();

#ifndef SHARDWISE_CC_FS_STORE_H_
#define SHARDWISE_CC_FS_STORE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"

namespace shardwise {

// A new file, written from front to back. Destroying it before Finish leaves nothing.
class Upload {
 public:
  virtual ~Upload() = default;

  virtual absl::Status Append(absl::string_view bytes) = 0;
  // Makes the file appear. After ABORTED it has not; after any other error, it may have.
  virtual absl::Status Finish() = 0;
};

struct UploadOptions {
  static constexpr int64_t kUnknownSize = -1;

  int64_t size = kUnknownSize;
  // Finish is ABORTED unless the path then has this version. The empty one stands for no file, so
  // it asks for create-if-absent.
  std::optional<std::string> if_version = std::nullopt;
  bool sync = true;
  // Nobody looks at the path before Finish, so a kill may leave a part of the file there.
  bool may_be_partial = false;
};

// Thread-safe. Every error names the path.
class Store {
 public:
  struct Info {
    PathKind kind = PathKind::kMissing;
    std::string version;  // Of a file. It changes when the file is replaced.
  };

  struct Entry {
    std::string name;
    bool is_folder = false;
  };

  using NameFilter = absl::FunctionRef<bool(absl::string_view name)>;

  virtual ~Store() = default;

  virtual absl::StatusOr<Info> Stat(const std::string& path) = 0;
  // For reading ranges. If the file is replaced meanwhile, a read gives the old bytes or ABORTED.
  virtual absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                                     File::Handle handle) = 0;
  // Also makes the folders that it is in.
  virtual absl::StatusOr<std::unique_ptr<Upload>> Create(const std::string& path,
                                                         const UploadOptions& options) = 0;
  // In any order. A bucket has no empty folders, and gives nothing for one that is missing.
  virtual absl::StatusOr<std::vector<Entry>> List(const std::string& folder) = 0;
  // Of a file, or an empty folder. A missing one is fine.
  virtual absl::Status Delete(const std::string& path) = 0;
  // Frees what killed writers had uploaded of the files in `folder` that have such names.
  virtual absl::Status DropUploads(const std::string& folder, NameFilter filter) = 0;
};

Store& FileSystem();

// For a kind of URL that has no store, it is one that refuses everything.
Store& StoreOf(absl::string_view path);

// Makes `store`, until it is replaced with null, that of the paths "`scheme`://...". For tests.
void SetStore(const std::string& scheme, Store* store);

// Writes a whole file.
absl::Status Put(const std::string& path, absl::string_view bytes, UploadOptions options = {});

// Deletes a folder in any store, with its uploads. A missing one is fine.
absl::Status DeleteTree(const std::string& path);

// The error for a file that does not have the version that its writer or reader expected.
absl::Status ChangedMeanwhile(absl::string_view path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FS_STORE_H_
