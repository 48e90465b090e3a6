#include "tools/cli/train/output.h"

#include <filesystem>
#include <system_error>

namespace shardwise::cli {

namespace fs = std::filesystem;

Output Output::Prepare(const std::string& out) {
  if (out.empty()) return {};
  const fs::path path(out);
  const bool model_only = !IsFolder(out);
  const fs::path folder = model_only ? fs::absolute(path).parent_path() : path;
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Failure("cannot make the folder " + folder.string() + ": " + error.message());
  if (model_only) return {out, ""};
  return {folder / "model.safetensors", folder / "checkpoint"};
}

bool Output::IsFolder(const std::string& out) {
  return !out.empty() && fs::path(out).extension() != ".safetensors";
}

bool Output::HasCheckpoint() const { return !checkpoint.empty() && fs::exists(checkpoint); }

bool Output::HasModel() const { return !model.empty() && fs::exists(model); }

void Output::SaveModel(const Model& trained, const Corpus& corpus) const {
  const OwnedValue tensors = DictValue({{"weight", ToValue(trained.weight)},
                                        {"bias", ToValue(trained.bias)},
                                        {"classes", ToValue(corpus.classes)}});
  Check(sw_save(nullptr, model.data(), model.size(), tensors, nullptr));
}

}  // namespace shardwise::cli
