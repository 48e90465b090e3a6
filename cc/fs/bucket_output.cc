#include "cc/fs/bucket_output.h"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/interrupt.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

constexpr char kMarkerPrefix[] = ".shardwise-partial-";
// A marker holds one of these, and the name of its writer's commit file. The 1 is a version.
constexpr char kFirstOutput[] = "1 first ";
constexpr char kLaterOutput[] = "1 later ";
constexpr int64_t kMaxMarkerBytes = 4096;

class StreamedFile final : public OutputFile {
 public:
  // `finish` gets the upload once it has all of its bytes.
  using Ending = std::function<absl::Status(std::unique_ptr<Upload>)>;

  StreamedFile(std::unique_ptr<Upload> upload, int64_t size, Ending finish)
      : upload_(std::move(upload)), size_(size), finish_(std::move(finish)) {}

  absl::Status Write(int64_t offset, absl::string_view bytes) override {
    if (bytes.empty()) return absl::OkStatus();
    if (offset != next_ || upload_ == nullptr) {
      return absl::InternalError("a file in a bucket was not written from front to back");
    }
    SW_RETURN_IF_ERROR(upload_->Append(bytes));
    next_ += static_cast<int64_t>(bytes.size());
    return next_ == size_ ? Finish() : absl::OkStatus();
  }

  absl::Status Finish() override {
    if (next_ < size_) return absl::InternalError("a file in a bucket was not written to its end");
    return upload_ != nullptr ? finish_(std::move(upload_)) : absl::OkStatus();
  }

 private:
  std::unique_ptr<Upload> upload_;
  const int64_t size_;
  const Ending finish_;
  int64_t next_ = 0;
};

class BucketOutput final : public Output {
 public:
  BucketOutput(const std::string& path, OutputOptions options, std::unique_ptr<Staging> lock)
      : lock_(std::move(lock)),
        store_(StoreOf(path)),
        options_(std::move(options)),
        nonce_(absl::StrCat(absl::Hex(NewNonce(), absl::kZeroPad16))) {
    site_.path = path;
    site_.streamed = true;
    site_.sync = options_.sync;
  }

  ~BucketOutput() override {
    commit_ = nullptr;
    if (may_have_committed_ || site_.witness.empty()) return;
    const ScopedInterruptCheck uninterrupted;
    CatchAll([&] { return RemoveOwnFiles(); }).IgnoreError();  // Or else the next writer will.
  }

  absl::Status Begin() {
    const std::string& path = site_.path;
    SW_ASSIGN_OR_RETURN(const bool occupied, IsOccupied(path));
    SW_ASSIGN_OR_RETURN(const Store::Info target, store_.Stat(path));
    if (occupied && !options_.replace)
      return Error(absl::StatusCode::kAlreadyExists, path, " exists");
    if (occupied && (target.kind == PathKind::kFolder) != is_folder()) {
      return FailedPrecondition(path,
                                ": in a bucket, a file and a folder cannot replace each "
                                "other in one step; delete it, or choose another path");
    }
    if (!is_folder()) {
      version_ = target.version;
      const auto is_target = [name = BaseName(path)](absl::string_view one) { return one == name; };
      store_.DropUploads(ParentOf(path), is_target).IgnoreError();
      return absl::OkStatus();
    }
    removes_all_ = occupied && !options_.keep_others;
    if (removes_all_ && IsUrl(path) && std::count(path.begin(), path.end(), '/') == 2) {
      return InvalidArgument(path,
                             " is a whole bucket, so it is not replaced; name a folder in it");
    }
    SW_ASSIGN_OR_RETURN(const Store::Info commit, store_.Stat(site_.PathOf(options_.commit_file)));
    version_ = commit.version;
    if (occupied || options_.always_tag) site_.tag = nonce_;
    was_empty_ = !occupied;
    // It takes a permission of its own, and only saves space.
    const auto is_ours = [&](absl::string_view name) {
      return name == options_.commit_file || options_.is_part(name);
    };
    store_.DropUploads(path, is_ours).IgnoreError();
    site_.witness = site_.PathOf(kMarkerPrefix + nonce_);
    return Put(site_.witness,
               absl::StrCat(occupied ? kLaterOutput : kFirstOutput, options_.commit_file),
               {UploadOptions::kUnknownSize, std::nullopt, options_.sync, /*may_be_partial=*/true});
  }

  const OutputSite& site() const override { return site_; }

  absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& name, int64_t size,
                                                     File::Handle handle) override {
    made_.insert(name);
    const bool commits = name == options_.commit_file;
    if (!commits && (was_empty_ || IsTagged(name))) return site_.Open(name, size, handle);
    UploadOptions how{size, std::nullopt, options_.sync};
    if (commits) how.if_version = version_;
    SW_ASSIGN_OR_RETURN(auto upload, store_.Create(site_.PathOf(name), how));
    if (!commits) return StreamTo(std::move(upload), size);
    return std::make_unique<StreamedFile>(std::move(upload), size, [this](auto whole) {
      commit_ = std::move(whole);
      return absl::OkStatus();
    });
  }

  void ExpectLateFiles() override { late_files_ = true; }

  absl::Status Commit() override {
    if (commit_ == nullptr) return absl::InternalError("an output lacks its last file");
    std::vector<std::string> stale;
    if (is_folder()) SW_RETURN_IF_ERROR(FindStale("", stale));
    may_have_committed_ = true;
    if (absl::Status committed = std::exchange(commit_, nullptr)->Finish(); !committed.ok()) {
      may_have_committed_ = !absl::IsAborted(committed);
      overtaken_ = !may_have_committed_;
      return committed;
    }
    if (!is_folder()) return absl::OkStatus();
    const ScopedInterruptCheck uninterrupted;
    // The old output may be of another kind. It is gone once the files that name its parts are.
    std::stable_partition(stale.begin(), stale.end(), [](const std::string& name) {
      return !absl::StrContains(name, "-of-") && !IsMarker(name);
    });
    stale.push_back(BaseName(site_.witness));
    for (const std::string& name : stale) {
      const absl::Status deleted = store_.Delete(site_.PathOf(name));
      if (deleted.ok()) continue;
      const absl::Status untidy =
          Annotate(deleted, "the output is written, but what it replaces is not all deleted");
      if (removes_all_) return untidy;
      // They do no harm but to take space, and the next writer tries again.
      (void)std::fprintf(stderr, "shardwise: %s\n", std::string(untidy.message()).c_str());
      break;
    }
    return absl::OkStatus();
  }

 private:
  bool is_folder() const { return !options_.commit_file.empty(); }
  bool IsTagged(absl::string_view name) const { return absl::StrContains(name, nonce_); }

  // What step 5 deletes within `folder`, each folder after its contents.
  absl::Status FindStale(const std::string& folder, std::vector<std::string>& stale) const {
    SW_ASSIGN_OR_RETURN(const std::vector<Store::Entry> entries, store_.List(site_.PathOf(folder)));
    for (const auto& [base, is_folder] : entries) {
      std::string name = JoinPath(folder, base);
      if (is_folder && removes_all_) SW_RETURN_IF_ERROR(FindStale(name, stale));
      const auto next = made_.lower_bound(name + "/");
      const bool is_ours = made_.count(name) > 0 || site_.PathOf(name) == site_.witness ||
                           (IsTagged(name) && !IsMarker(name)) ||
                           (next != made_.end() && absl::StartsWith(*next, name + "/"));
      const bool is_old =
          removes_all_ || (!is_folder && (IsMarker(name) || options_.is_part(name)));
      if (is_old && !is_ours) stale.push_back(std::move(name));
    }
    return absl::OkStatus();
  }

  absl::Status RemoveOwnFiles() const {
    const auto is_tagged = [&](absl::string_view name) { return IsTagged(name); };
    SW_ASSIGN_OR_RETURN(const std::vector<Store::Entry> entries, store_.List(site_.path));
    store_.DropUploads(site_.path, is_tagged).IgnoreError();
    // Files with plain names may now be those of a writer that has overtaken this one.
    std::set<std::string> names = was_empty_ && !overtaken_ ? made_ : std::set<std::string>();
    for (const Store::Entry& entry : entries) {
      if (IsTagged(entry.name)) names.insert(entry.name);
    }
    names.erase(options_.commit_file);
    names.erase(BaseName(site_.witness));
    for (const std::string& name : names) SW_RETURN_IF_ERROR(store_.Delete(site_.PathOf(name)));
    // Without the marker, a late file would make the folder look like somebody's.
    if (late_files_ && was_empty_ && !overtaken_) return absl::OkStatus();
    SW_RETURN_IF_ERROR(store_.Delete(site_.witness));
    return was_empty_ && lock_ != nullptr ? store_.Delete(site_.path) : absl::OkStatus();
  }

  const std::unique_ptr<Staging> lock_;
  Store& store_;
  const OutputOptions options_;
  const std::string nonce_;
  OutputSite site_;
  std::string version_;             // Of the commit file, at the start.
  std::set<std::string> made_;      // The names that this process has created.
  std::unique_ptr<Upload> commit_;  // The commit file, once it lacks only its Finish.
  bool was_empty_ = false;
  bool removes_all_ = false;
  bool may_have_committed_ = false;
  bool overtaken_ = false;
  bool late_files_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Output>> BeginBucketOutput(const std::string& path,
                                                          const OutputOptions& options,
                                                          std::unique_ptr<Staging> lock) {
  auto output = std::make_unique<BucketOutput>(path, options, std::move(lock));
  SW_RETURN_IF_ERROR(output->Begin());
  return output;
}

std::unique_ptr<OutputFile> StreamTo(std::unique_ptr<Upload> upload, int64_t size) {
  return std::make_unique<StreamedFile>(std::move(upload), size,
                                        [](auto whole) { return whole->Finish(); });
}

bool IsMarker(absl::string_view name) { return absl::StartsWith(name, kMarkerPrefix); }

absl::StatusOr<bool> IsUnfinished(const std::string& folder,
                                  const std::vector<std::string>& names) {
  bool began_empty = !names.empty() && std::all_of(names.begin(), names.end(), IsMarker);
  for (const std::string& name : names) {
    if (!IsMarker(name)) continue;
    const absl::StatusOr<std::string> note = ReadWholeFile(JoinPath(folder, name), kMaxMarkerBytes);
    if (absl::IsNotFound(note.status())) continue;  // Its writer has just ended.
    SW_RETURN_IF_ERROR(note.status());
    absl::string_view commit_file = *note;
    const bool first = absl::ConsumePrefix(&commit_file, kFirstOutput);
    if (!first && !absl::ConsumePrefix(&commit_file, kLaterOutput)) continue;
    if (!first || std::count(names.begin(), names.end(), commit_file) > 0) return false;
    began_empty = true;
  }
  return began_empty;
}

}  // namespace shardwise
