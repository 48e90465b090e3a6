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

}  // namespace

Output Output::Prepare(const std::string& out) {
  if (out.empty()) return {};
  const fs::path path(out);
  const bool model_only = !IsFolder(out);
  const fs::path folder = model_only ? fs::absolute(path).parent_path() : path;
  std::error_code error;
  if (out.find("://") == std::string::npos) {
    fs::create_directories(folder, error);
  } else {
    Exists(out);  // A bucket has no folders to make, but may be missing or out of reach.
  }
  if (error) throw Failure("cannot make the folder " + folder.string() + ": " + error.message());
  if (model_only) return {out, ""};
  return {folder / "model.safetensors", folder / "checkpoint"};
}

bool Output::IsFolder(const std::string& out) {
  return !out.empty() && fs::path(out).extension() != ".safetensors";
}

bool Output::HasCheckpoint() const { return Exists(checkpoint); }

bool Output::HasModel() const { return Exists(model); }

void Output::SaveModel(const Model& trained, const Corpus& corpus) const {
  const OwnedValue tensors = DictValue({{"weight", ToValue(trained.weight)},
                                        {"bias", ToValue(trained.bias)},
                                        {"classes", ToValue(corpus.classes)}});
  Check(sw_save(nullptr, model.data(), model.size(), tensors, nullptr));
}

}  // namespace shardwise::cli
