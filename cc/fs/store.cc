#include "cc/fs/store.h"

#include <map>

#include "cc/base/mutex.h"
#include "cc/base/status.h"
#include "cc/fs/s3/s3_store.h"

namespace shardwise {
namespace {

class NoStore final : public Store {
 public:
  absl::StatusOr<Info> Stat(const std::string& path) override { return Refuse(path); }
  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                             File::Handle /*handle*/) override {
    return Refuse(path);
  }
  absl::StatusOr<std::unique_ptr<Upload>> Create(const std::string& path,
                                                 const UploadOptions& /*options*/) override {
    return Refuse(path);
  }
  absl::StatusOr<std::vector<Entry>> List(const std::string& folder) override {
    return Refuse(folder);
  }
  absl::Status Delete(const std::string& path) override { return Refuse(path); }
  absl::Status DropUploads(const std::string& folder, NameFilter /*filter*/) override {
    return Refuse(folder);
  }

 private:
  static absl::Status Refuse(absl::string_view path) {
    return Error(absl::StatusCode::kUnimplemented, SchemeOf(path),
                 ":// paths are not supported; give a path on this machine, or s3://bucket/key "
                 "(AWS_ENDPOINT_URL points that at any service with S3's interface)");
  }
};

struct Registry {
  Mutex mutex;
  std::map<std::string, Store*, std::less<>> stores ABSL_GUARDED_BY(mutex);
  NoStore none;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry();
  return *registry;
}

}  // namespace

Store& StoreOf(absl::string_view path) {
  const absl::string_view scheme = SchemeOf(path);
  if (scheme.empty()) return FileSystem();
  if (scheme == "s3") return s3::TheStore();
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  const auto found = registry.stores.find(scheme);
  return found != registry.stores.end() && found->second != nullptr ? *found->second
                                                                    : registry.none;
}

void SetStore(const std::string& scheme, Store* store) {
  Registry& registry = TheRegistry();
  const MutexLock lock(registry.mutex);
  registry.stores[scheme] = store;
}

absl::Status Put(const std::string& path, absl::string_view bytes, UploadOptions options) {
  options.size = static_cast<int64_t>(bytes.size());
  SW_ASSIGN_OR_RETURN(const auto upload, StoreOf(path).Create(path, options));
  SW_RETURN_IF_ERROR(upload->Append(bytes));
  return upload->Finish();
}

absl::Status DeleteTree(const std::string& path) {
  if (!IsUrl(path)) return RemoveTree(path);
  Store& store = StoreOf(path);
  SW_ASSIGN_OR_RETURN(const std::vector<Store::Entry> entries, store.List(path));
  SW_RETURN_IF_ERROR(store.DropUploads(path, [](absl::string_view /*name*/) { return true; }));
  for (const Store::Entry& entry : entries) {
    const std::string child = JoinPath(path, entry.name);
    SW_RETURN_IF_ERROR(entry.is_folder ? DeleteTree(child) : store.Delete(child));
  }
  return absl::OkStatus();
}

absl::Status ChangedMeanwhile(absl::string_view path) {
  return Error(absl::StatusCode::kAborted, path, ": something else has written it meanwhile");
}

}  // namespace shardwise
