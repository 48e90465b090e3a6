#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/manifest.h"
#include "cc/reshard/readers/dcp_reader.h"

namespace shardwise {
namespace {

using Names = std::vector<std::string>;

// PyTorch numbers its files "shard-<rank + 1>-...", and writes none for a rank with nothing to
// save. So a gap in the numbers explains a hole, but is not one itself.
std::string DescribeRankGaps(const Names& files) {
  std::set<int> ranks;
  for (absl::string_view name : files) {
    int rank = 0;
    if (absl::ConsumePrefix(&name, "shard-") && absl::SimpleAtoi(name.substr(0, 5), &rank)) {
      ranks.insert(rank);
    }
  }
  Names gaps;
  for (int rank = 1; !ranks.empty() && rank < *ranks.rbegin(); ++rank) {
    if (ranks.count(rank) > 0) continue;
    gaps.push_back(
        absl::StrCat("shard-", absl::Dec(rank, absl::kZeroPad5), "-model-*.safetensors"));
  }
  return gaps.empty() ? "" : absl::StrCat("there is no ", ListSome(gaps));
}

struct Pieces {
  TensorSpec spec;  // The smallest array that holds them.
  std::vector<Shape> offsets;
  std::vector<SourcePtr> sources;
};

absl::Status AddPiece(const NamedArray& array, const Value& info, Pieces& pieces) {
  const SourcePtr source = array.shard(0);
  const std::string& path = source->origin();
  const Shape& extents = array.spec.shape;
  const std::optional<Shape> offset = AsCounts(FieldOf(FieldOf(info, array.name), kDcpOffsetsKey));
  if (!offset || offset->size() != extents.size()) {
    return Damaged(path, "it has no valid ", kDcpOffsetsKey, " for ", QuoteName(array.name));
  }
  if (pieces.sources.empty()) pieces.spec = array.spec;
  if (array.spec.dtype != pieces.spec.dtype || extents.size() != pieces.spec.shape.size()) {
    return Damaged(path, "its ", array.spec.ToString(), " cannot be a part of ",
                   QuoteName(array.name), ", given that in ", pieces.sources[0]->origin());
  }
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if ((*offset)[axis] > std::numeric_limits<int64_t>::max() - extents[axis]) {
      return Damaged(path, "the offset of ", QuoteName(array.name), " is too large");
    }
    pieces.spec.shape[axis] = std::max(pieces.spec.shape[axis], (*offset)[axis] + extents[axis]);
  }
  pieces.offsets.push_back(*offset);
  pieces.sources.push_back(source);
  return absl::OkStatus();
}

}  // namespace

absl::Status JoinDcpSafetensors(const Parts& parts, Checkpoint& folder) {
  std::map<std::string, Pieces> tensors;
  for (const Checkpoint& part : parts) {
    const auto text = part.metadata.find(kDcpShardingKey);
    if (text == part.metadata.end()) {
      return Damaged(part.path, "unlike the folder's other files, it has no ", kDcpShardingKey);
    }
    SW_ASSIGN_OR_RETURN(const Value info, ParseJson(text->second, part.path));
    for (const NamedArray& array : part.arrays) {
      SW_RETURN_IF_ERROR(AddPiece(array, info, tensors[array.name]));
    }
  }
  const std::string gaps = DescribeRankGaps(folder.files);
  for (auto& [name, pieces] : tensors) {
    absl::StatusOr<SourcePtr> whole = JoinBoxes(name, pieces.spec, pieces.offsets, pieces.sources);
    if (!whole.ok()) {
      return Damaged(folder.path, "the shards of ", QuoteName(name), " do not make up ",
                     pieces.spec.ToString(), " (", whole.status().message(), "); ",
                     gaps.empty() ? "a file may be missing" : gaps);
    }
    folder.arrays.push_back(NamedArray::Of(name, *std::move(whole)));
  }
  if (!gaps.empty()) folder.warnings.push_back(absl::StrCat(folder.path, ": ", gaps));
  folder.warnings.push_back(absl::StrCat(
      folder.path, ": PyTorch stores no global shapes, so they were inferred from the shards that ",
      "are there; a missing last shard would go unnoticed"));
  folder.format = Format::kPyTorch;
  return absl::OkStatus();
}

}  // namespace shardwise
