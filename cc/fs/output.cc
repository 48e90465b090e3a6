#include "cc/fs/output.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/fs/bucket_output.h"
#include "cc/fs/path.h"
#include "cc/fs/staging.h"

namespace shardwise {
namespace {

// Any number of threads and processes may write parts of it.
class SharedFile final : public OutputFile {
 public:
  // Only a process other than the one that commits needs to sync when it finishes.
  SharedFile(std::shared_ptr<File> file, bool sync, bool sync_at_finish)
      : file_(std::move(file)), sync_(sync), sync_at_finish_(sync_at_finish) {}

  absl::Status Write(int64_t offset, absl::string_view bytes) override {
    constexpr size_t kWorthStarting = 256 << 10;
    SW_RETURN_IF_ERROR(file_->Write(offset, bytes));
    if (sync_ && bytes.size() >= kWorthStarting) {
      file_->StartSync(offset, static_cast<int64_t>(bytes.size()));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    if (sync_at_finish_) SW_RETURN_IF_ERROR(file_->Sync());
    return file_->Close();
  }

 private:
  const std::shared_ptr<File> file_;
  const bool sync_;
  const bool sync_at_finish_;
};

class StagedOutput final : public Output {
 public:
  StagedOutput(std::string target, OutputOptions options, std::unique_ptr<Staging> staging)
      : target_(std::move(target)), options_(std::move(options)), staging_(std::move(staging)) {
    site_.path = site_.witness = staging_->path();
    site_.sync = options_.sync;
  }

  const OutputSite& site() const override { return site_; }

  absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& name, int64_t size,
                                                     File::Handle handle) override {
    const std::string path = site_.PathOf(name);
    SW_RETURN_IF_ERROR(MakeFolders(ParentOf(path)));
    SW_ASSIGN_OR_RETURN(auto file, File::Create(path, size, handle));
    return std::make_unique<SharedFile>(std::move(file), site_.sync, /*sync_at_finish=*/false);
  }

  absl::Status Commit() override {
    if (!options_.keep_others) return staging_->Commit(options_.replace, options_.sync);
    const auto is_other = [&](absl::string_view name) {
      return name != options_.commit_file && !options_.is_part(name) && !IsMarker(name);
    };
    return staging_->CommitKeeping(is_other, options_.sync);
  }

 private:
  const std::string target_;
  const OutputOptions options_;
  const std::unique_ptr<Staging> staging_;
  OutputSite site_;
};

}  // namespace

std::string OutputSite::PathOf(absl::string_view name) const {
  return name.empty() ? path : JoinPath(path, name);
}

std::string OutputSite::Tagged(absl::string_view name) const {
  if (tag.empty()) return std::string(name);
  const size_t ending = std::min(name.rfind('.'), name.size());
  return absl::StrCat(name.substr(0, ending), ".", tag, name.substr(ending));
}

absl::Status OutputSite::Probe() const {
  SW_ASSIGN_OR_RETURN(const PathKind kind, FindKind(witness));
  if (kind == PathKind::kMissing) return Error(absl::StatusCode::kNotFound, "no ", witness);
  const std::string trial = absl::StrCat(witness, ".probe-", absl::Hex(NewNonce()));
  UploadOptions options;
  options.sync = false;
  options.may_be_partial = true;
  SW_RETURN_IF_ERROR(Put(trial, "", options));
  StoreOf(trial).Delete(trial).IgnoreError();  // The commit removes it too.
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<OutputFile>> OutputSite::Open(absl::string_view name, int64_t size,
                                                             File::Handle handle) const {
  const std::string file_path = PathOf(name);
  if (!streamed) {
    SW_ASSIGN_OR_RETURN(auto file, File::OpenForWriting(file_path, handle));
    return std::make_unique<SharedFile>(std::move(file), sync, /*sync_at_finish=*/sync);
  }
  SW_ASSIGN_OR_RETURN(auto upload, StoreOf(file_path).Create(file_path, {size, std::nullopt, sync,
                                                                         /*may_be_partial=*/true}));
  return StreamTo(std::move(upload), size);
}

std::string OutputSite::Serialize() const {
  const absl::string_view gap("\0", 1);
  return absl::StrCat(path, gap, witness, gap, tag, gap, streamed, gap, sync);
}

absl::StatusOr<OutputSite> OutputSite::Parse(absl::string_view text) {
  const std::vector<std::string> fields = absl::StrSplit(text, '\0');
  if (fields.size() != 5) return absl::DataLossError("the description of an output is damaged");
  return OutputSite{fields[0], fields[1], fields[2], fields[3] == "1", fields[4] == "1"};
}

absl::StatusOr<std::unique_ptr<Output>> Output::Begin(const std::string& path,
                                                      const OutputOptions& options) {
  if (IsUrl(path)) return BeginBucketOutput(path, options, nullptr);
  SW_ASSIGN_OR_RETURN(std::unique_ptr<Staging> staging, Staging::Begin(path));
  SW_ASSIGN_OR_RETURN(const bool renames, staging->CanRenameFolders());
  if (!renames) return BeginBucketOutput(path, options, std::move(staging));
  if (!options.commit_file.empty()) SW_RETURN_IF_ERROR(MakeFolders(staging->path()));
  return std::make_unique<StagedOutput>(path, options, std::move(staging));
}

absl::StatusOr<bool> IsOccupied(const std::string& path) {
  SW_ASSIGN_OR_RETURN(const PathKind kind, FindKind(path));
  if (kind != PathKind::kFolder) return kind != PathKind::kMissing || IsLink(path);
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(path));
  SW_ASSIGN_OR_RETURN(const bool unfinished, IsUnfinished(path, names));
  return !names.empty() && !unfinished;
}

absl::Status FileAppender::Append(absl::string_view bytes) {
  constexpr size_t kBufferBytes = 64 << 10;
  buffer_.append(bytes.data(), bytes.size());
  return buffer_.size() < kBufferBytes ? absl::OkStatus() : Flush();
}

absl::Status FileAppender::Flush() {
  SW_RETURN_IF_ERROR(file_.Write(written_, buffer_));
  written_ += static_cast<int64_t>(buffer_.size());
  buffer_.clear();
  return absl::OkStatus();
}

absl::Status WriteWholeFile(Output& output, const std::string& name, absl::string_view bytes) {
  return CopyFile(*File::FromMemory(name, std::string(bytes)), output, name, absl::OkStatus);
}

absl::Status CopyFile(const File& from, Output& output, const std::string& name,
                      absl::FunctionRef<absl::Status()> on_piece) {
  SW_ASSIGN_OR_RETURN(const auto to, output.Create(name, from.size(), File::Handle::kKeep));
  int64_t at = 0;
  SW_RETURN_IF_ERROR(ReadInPieces(from, [&](absl::string_view bytes) {
    SW_RETURN_IF_ERROR(to->Write(std::exchange(at, at + bytes.size()), bytes));
    return on_piece();
  }));
  return to->Finish();
}

}  // namespace shardwise
