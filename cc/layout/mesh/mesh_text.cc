// TensorFlow's text form of a mesh:
//
//   name|x=2,y=1|global ids|local ids|local devices[|global devices][|use_xla_spmd]

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/layout/mesh/mesh.h"
#include "cc/layout/text/names.h"

namespace shardwise {
namespace {

constexpr char kXlaFlag[] = "use_xla_spmd";

std::vector<std::string> SplitDevices(absl::string_view text) {
  if (text.empty()) return {};
  return absl::StrSplit(text, ',');
}

absl::StatusOr<std::vector<MeshDim>> ParseDims(absl::string_view text) {
  std::vector<MeshDim> dims;
  for (const absl::string_view entry : absl::StrSplit(text, ',')) {
    const std::vector<absl::string_view> words = absl::StrSplit(entry, '=');
    if (words.size() != 2) return InvalidArgument(Quote(entry), " is not NAME=SIZE");
    SW_ASSIGN_OR_RETURN(const int64_t size, ParseCount(words[1]));
    dims.push_back({std::string(words[0]), size});
  }
  return dims;
}

absl::StatusOr<Mesh> ParseMeshText(absl::string_view text) {
  std::vector<absl::string_view> parts = absl::StrSplit(text, '|');
  if (parts.size() < 2) return Mesh::SingleDevice(text);  // A null view has no parts at all.

  MeshOptions options;
  options.name = std::string(parts[0]);
  SW_ASSIGN_OR_RETURN(options.dims, ParseDims(parts[1]));
  if (parts.back() == kXlaFlag) {
    options.use_xla_spmd = true;
    parts.pop_back();
  }
  if (parts.size() == 3 && absl::ConsumePrefix(&parts[2], "*")) {
    SW_ASSIGN_OR_RETURN(const int64_t size, CheckedMeshSize(options.dims));
    for (int64_t i = 0; i < size; ++i) {
      options.local_ids.push_back(i);
      options.local_devices.push_back(
          absl::StrCat("/job:localhost/task:0/device:", parts[2], ":", i));
    }
    return Mesh::FromOptions(std::move(options));
  }
  if ((parts.size() != 5 && parts.size() != 6) || parts[2].empty()) {
    return InvalidArgument(
        "expected 'name|x=2|*CPU' or 'name|x=2|GLOBAL IDS|LOCAL IDS|LOCAL DEVICES'");
  }
  SW_ASSIGN_OR_RETURN(options.global_ids, ParseCounts(parts[2], ','));
  SW_ASSIGN_OR_RETURN(options.local_ids, ParseCounts(parts[3], ','));
  options.local_devices = SplitDevices(parts[4]);
  if (parts.size() == 6) options.global_devices = SplitDevices(parts[5]);
  return Mesh::FromOptions(std::move(options));
}

}  // namespace

absl::StatusOr<Mesh> Mesh::FromString(absl::string_view text) {
  absl::StatusOr<Mesh> mesh = ParseMeshText(text);
  if (!mesh.ok()) return Annotate(mesh.status(), absl::StrCat("bad mesh ", Quote(text)));
  return mesh;
}

std::string Mesh::ToString() const {
  if (is_single_device()) return single_device();
  const MeshOptions& o = options();
  const auto format_dim = [](std::string* out, const MeshDim& dim) {
    absl::StrAppend(out, dim.name, "=", dim.size);
  };
  std::string text = absl::StrCat(
      o.name, "|", absl::StrJoin(o.dims, ",", format_dim), "|", absl::StrJoin(o.global_ids, ","),
      "|", absl::StrJoin(o.local_ids, ","), "|", absl::StrJoin(o.local_devices, ","));
  if (!o.global_devices.empty()) absl::StrAppend(&text, "|", absl::StrJoin(o.global_devices, ","));
  if (o.use_xla_spmd) absl::StrAppend(&text, "|", kXlaFlag);
  return text;
}

}  // namespace shardwise
