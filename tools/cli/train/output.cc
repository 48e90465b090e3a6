#include "tools/cli/train/output.h"

#include <filesystem>
#include <system_error>

namespace shardwise::cli {
namespace {

namespace fs = std::filesystem;

bool Exists(const std::string& path) {
  uint8_t exists = 0;
  if (!path.empty()) Check(sw_checkpoint_exists(path.data(), path.size(), &exists));
  return exists != 0;
}

bool IsUrl(const std::string& path) { return path.find("://") != std::string::npos; }

void MoveAside(const std::string& checkpoint) {
  std::error_code error;
  fs::rename(checkpoint, checkpoint + "-1.0", error);
  if (error) throw Failure("cannot move " + checkpoint + " aside: " + error.message());
}

}  // namespace

Output Output::Prepare(const std::string& out) {
  if (out.empty()) return {};
  const fs::path path(out);
  const bool model_only = !IsFolder(out);
  const fs::path folder = model_only ? fs::absolute(path).parent_path() : path;
  std::error_code error;
  if (!IsUrl(out)) {
    fs::create_directories(folder, error);
  } else {
    Exists(out);  // A bucket has no folders to make, but may be missing or out of reach.
  }
  if (error) throw Failure("cannot make the folder " + folder.string() + ": " + error.message());
  if (model_only) return {out, "", ""};
  return {folder / "model.safetensors", folder / "job", folder / "checkpoint"};
}

bool Output::IsFolder(const std::string& out) {
  return !out.empty() && fs::path(out).extension() != ".safetensors";
}

bool Output::HasEarlierRun() const { return Exists(job) || HasOldCheckpoint() || Exists(model); }

bool Output::HasOldCheckpoint() const {
  std::error_code ignored;
  return !fs::is_symlink(checkpoint, ignored) && Exists(checkpoint);
}

void Output::RemoveJob() const {
  if (!job.empty()) Check(sw_remove_job(job.data(), job.size()));
}

void Output::RemoveEarlierRun() const {
  RemoveJob();
  std::error_code ignored;
  HasOldCheckpoint() ? MoveAside(checkpoint) : (void)fs::remove(checkpoint, ignored);
}

void Output::LinkCheckpoint() const {
  if (IsUrl(checkpoint)) return;
  if (HasOldCheckpoint()) MoveAside(checkpoint);
  std::error_code ignored;  // It is there already, or this file system has no links.
  fs::create_directory_symlink(fs::path(job).filename(), checkpoint, ignored);
}

void Output::SaveModel(const Model& trained, const Corpus& corpus) const {
  const OwnedValue tensors = DictValue({{"weight", ToValue(trained.weight)},
                                        {"bias", ToValue(trained.bias)},
                                        {"classes", ToValue(corpus.classes)}});
  Check(sw_save(nullptr, model.data(), model.size(), tensors, nullptr));
}

}  // namespace shardwise::cli
