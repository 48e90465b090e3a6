#include "cc/reshard/output.h"

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/single_file.h"
#include "cc/reshard/writers/writer.h"

namespace shardwise {

absl::StatusOr<Format> ChooseFormat(const std::string& path, bool sharded) {
  SW_RETURN_IF_ERROR(ResolvePath(path).status());
  const std::optional<Format> named = FormatOfName(path);
  for (const char* ending :
       {".pt", ".pth", ".bin", ".ckpt", ".pkl", ".gguf", ".h5", ".onnx", ".msgpack"}) {
    if (!absl::EndsWithIgnoreCase(path, ending) ||
        FindKind(path).value_or(PathKind::kMissing) == PathKind::kFolder)
      continue;
    return InvalidArgument(
        path, ": ", ending, " files cannot be written; write a .safetensors, .npz ",
        "or .npy file, or a folder (end its name with / if it must be this one)");
  }
  if (!sharded) return named.value_or(Format::kHuggingFace);
  if (!named) return Format::kShardwise;
  return InvalidArgument(path, " names a file, but with a mesh the output is a folder");
}

absl::Status CheckOutput(const Checkpoint& input, const std::string& path, bool replace) {
  SW_ASSIGN_OR_RETURN(const std::string target, ResolveOutput(path));
  const std::string folder = input.is_folder ? input.path : ParentOf(input.path);
  SW_ASSIGN_OR_RETURN(const std::string real_folder, ResolvePath(folder));
  SW_ASSIGN_OR_RETURN(const PathKind kind, FindKind(target));
  bool harms = input.is_folder && IsWithin(target, real_folder) &&
               (FormatOfName(target).has_value() || kind == PathKind::kFile);
  for (const std::string& name : input.files) {
    const std::string file = JoinPath(real_folder, name);  // Perhaps a link, to `contents`.
    SW_ASSIGN_OR_RETURN(const std::string contents, ResolvePath(file));
    harms = harms || IsWithin(file, target) || IsWithin(contents, target);
  }
  if (harms) {
    return InvalidArgument("writing ", path, " would change the input ", input.path,
                           "; choose a path outside it");
  }
  SW_ASSIGN_OR_RETURN(const bool occupied, IsOccupied(target));
  if (!occupied) return absl::OkStatus();
  if (!replace) {
    return Error(absl::StatusCode::kAlreadyExists, path, " exists; replace it with --force");
  }
  const absl::StatusOr<std::string> here = ResolvePath(".");
  if (here.ok() && IsWithin(*here, target)) {
    return InvalidArgument(path, " holds the current folder, so it is not replaced");
  }
  return absl::OkStatus();
}

}  // namespace shardwise
