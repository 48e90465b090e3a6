#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/leaves.h"
#include "cc/checkpoint/tables.h"
#include "cc/formats/outline.h"

namespace shardwise {
namespace {

absl::StatusOr<Value> ReadLeaf(const Checkpoint& checkpoint, const std::string& name, LeafKind kind,
                               Progress& progress) {
  if (kind == LeafKind::kTable) {
    SW_RETURN_IF_ERROR(checkpoint.Get(name + ".keys").status());
    std::vector<std::pair<std::string, Value>> parts;
    for (const NamedArray* part : SavedPartsOfTable(checkpoint, name)) {
      SW_ASSIGN_OR_RETURN(Value tensor,
                          ReadLeaf(checkpoint, part->name, LeafKind::kArray, progress));
      parts.emplace_back(part->name.substr(name.size() + 1), std::move(tensor));
    }
    return Value::Dict(std::move(parts));
  }
  if (checkpoint.Find(name) == nullptr && checkpoint.Find(RankName(name, 0)) != nullptr) {
    std::vector<Value> ranks;
    while (checkpoint.Find(RankName(name, ranks.size())) != nullptr) {
      SW_ASSIGN_OR_RETURN(Value own,
                          ReadLeaf(checkpoint, RankName(name, ranks.size()), kind, progress));
      ranks.push_back(std::move(own));
    }
    return Value::List(std::move(ranks));
  }
  SW_ASSIGN_OR_RETURN(const NamedArray* array, checkpoint.Get(name));
  const std::optional<TensorSpec> spec = SpecOfKind(kind);
  if (spec && !Fits(array->spec, *spec)) {
    return Damaged(checkpoint.path, QuoteName(name), " is ", array->spec.ToString(),
                   ", which is not what its outline says");
  }
  SW_ASSIGN_OR_RETURN(const SourcePtr source, array->Join());
  SW_ASSIGN_OR_RETURN(Tensor tensor, ReadTensor(*source, progress));
  absl::StatusOr<Value> leaf = LeafOfTensor(kind, std::move(tensor));
  if (leaf.ok()) return leaf;
  return Damaged(checkpoint.path, QuoteName(name), ": ", leaf.status().message());
}

// That of a checkpoint that has none: its tensors by name.
Value PlainOutline(const Checkpoint& checkpoint) {
  std::vector<Value> items;
  for (const NamedArray& array : checkpoint.arrays) {
    items.push_back(Value::String(array.name));
    items.push_back(OutlineOfLeaf(LeafKind::kArray));
  }
  return OutlineOfContainer(Value::Kind::kDict, std::move(items));
}

}  // namespace

absl::StatusOr<LoadedState> LoadState(const Checkpoint& checkpoint,
                                      const ProgressCallback& progress) {
  LoadedState loaded;
  if (checkpoint.format == Format::kNpy && !checkpoint.is_folder) {
    SW_ASSIGN_OR_RETURN(Tensor lone, checkpoint.Read(checkpoint.arrays[0].name, progress));
    return LoadedState{Value(std::move(lone)), OutlineOfLeaf(LeafKind::kArray)};
  }
  SW_ASSIGN_OR_RETURN(loaded.outline, checkpoint.outline.empty()
                                          ? PlainOutline(checkpoint)
                                          : ParseOutline(checkpoint.outline, checkpoint.path));
  Progress meter(progress, checkpoint.num_bytes());
  SW_ASSIGN_OR_RETURN(loaded.state,
                      FillOutline(loaded.outline, [&](const std::string& name, LeafKind kind) {
                        return ReadLeaf(checkpoint, name, kind, meter);
                      }));
  return loaded;
}

}  // namespace shardwise
