#include "cc/reshard/writers/companions.h"

#include <fnmatch.h>

#include <algorithm>
#include <initializer_list>
#include <set>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/manifest.h"
#include "cc/fs/bucket_output.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

bool MatchesAny(const std::string& name, std::initializer_list<const char*> globs) {
  return std::any_of(globs.begin(), globs.end(),
                     [&](const char* glob) { return fnmatch(glob, name.c_str(), 0) == 0; });
}

// Weights in a subfolder may be another part of the model, as a sentence embedder's are.
bool HoldsWeights(const std::string& name, bool at_top) {
  return MatchesAny(name, {"consolidated*.pth", "*.gguf", "optimizer*.pt"}) ||
         (at_top && MatchesAny(name, {"*.safetensors", "*.safetensors.index*.json", "*model*.bin",
                                      "*.bin.index*.json", "optimizer*.bin", "*.pt", "*.pth",
                                      "*.ckpt", "*.distcp", ".metadata", "*.onnx", "*.onnx_data",
                                      "tf_model*.h5*", "flax_model*.msgpack*", "rust_model.ot"}));
}

absl::Status Walk(const std::string& root, const std::string& relative,
                  std::vector<std::string>& kept, std::vector<std::string>& left) {
  SW_ASSIGN_OR_RETURN(const auto names, ListFolder(JoinPath(root, relative)));
  for (const std::string& name : names) {
    const std::string child = JoinPath(relative, name);
    const std::string path = JoinPath(root, child);
    if (IsMarker(name)) continue;
    SW_ASSIGN_OR_RETURN(const PathKind kind, FindKind(path));
    PathKind manifest = PathKind::kMissing;
    if (kind == PathKind::kFolder) {
      SW_ASSIGN_OR_RETURN(manifest, FindKind(JoinPath(path, kManifestName)));
    }
    if (kind == PathKind::kFile) {
      (HoldsWeights(name, relative.empty()) ? left : kept).push_back(child);
    } else if (kind == PathKind::kFolder && absl::StartsWith(name, ".")) {
      continue;
    } else if (kind == PathKind::kFolder && !IsLink(path) && manifest == PathKind::kMissing) {
      SW_RETURN_IF_ERROR(Walk(root, child, kept, left));
    } else {
      left.push_back(child);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ListCompanions(const std::string& folder,
                                                        const std::vector<std::string>& own,
                                                        Warnings& warnings) {
  std::vector<std::string> kept;
  std::vector<std::string> left;
  SW_RETURN_IF_ERROR(Walk(folder, "", kept, left));
  const std::set<std::string> owned(own.begin(), own.end());
  for (std::vector<std::string>* names : {&kept, &left}) {
    const auto is_own = [&](const std::string& name) { return owned.count(name) > 0; };
    names->erase(std::remove_if(names->begin(), names->end(), is_own), names->end());
  }
  if (!left.empty()) {
    warnings.push_back(absl::StrCat(
        folder, ": other weights and linked folders are not copied: ", ListSome(left)));
  }
  return kept;
}

absl::Status CopyCompanions(const std::vector<std::string>& names, const std::string& from,
                            Output& to, Progress& progress) {
  for (const std::string& name : names) {
    SW_ASSIGN_OR_RETURN(const auto source, File::Open(JoinPath(from, name)));
    SW_RETURN_IF_ERROR(CopyFile(*source, to, name, [&] { return progress.Advance(0); }));
  }
  return absl::OkStatus();
}

}  // namespace shardwise
