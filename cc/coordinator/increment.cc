#include "cc/coordinator/increment.h"

#include <map>
#include <memory>

#include "cc/base/status.h"
#include "cc/coordinator/home.h"
#include "cc/table/table.h"

namespace shardwise::coordinator {
namespace {

using Count = int64_t remote::ShardChanges::*;

class Patcher {
 public:
  Patcher(const std::vector<NamedArray>& whole, ClusterSnapshot& snapshot,
          stored::JobCheckpoint& file)
      : snapshot_(snapshot), file_(file) {
    for (const NamedArray& array : whole) arrays_.emplace(array.name, array);
  }

  absl::Status Add(const std::string& name, const Value& object) {
    shards_ = HomeStoragesOf(object);
    const auto table = object.object<Table>();
    int64_t changed = 0;
    int64_t rows = 0;
    for (const auto& shard : shards_) {
      if (!snapshot_.Has(*shard) || snapshot_.ChangesOf(*shard).known == 0) return absl::OkStatus();
      changed += snapshot_.ChangesOf(*shard).rows;
      rows += table != nullptr ? snapshot_.StateOf(*shard).rows : shard->shape()[0];
    }
    if (2 * changed > rows) return absl::OkStatus();
    SW_ASSIGN_OR_RETURN(const std::string numbers,
                        AddArray("rows/" + name, remote::kChangedRowsSlot, {DType::kUint32, {0}},
                                 &remote::ShardChanges::rows));
    if (table != nullptr) return AddTable(name, table->options(), numbers);
    SW_RETURN_IF_ERROR(AddPatch(name, 0, numbers, &remote::ShardChanges::rows).status());
    const std::optional<Optimizer>& optimizer = shards_[0]->optimizer();
    int32_t number = 0;
    for (const Slot& slot : optimizer ? optimizer->slots() : absl::Span<const Slot>()) {
      SW_RETURN_IF_ERROR(AddPatch(absl::StrCat(name, ".", slot.name), ++number, numbers,
                                  &remote::ShardChanges::rows)
                             .status());
    }
    return absl::OkStatus();
  }

  std::vector<NamedArray> Finish() const {
    std::vector<NamedArray> arrays;
    arrays.reserve(arrays_.size());
    for (const auto& [name, array] : arrays_) arrays.push_back(array);
    return arrays;
  }

 private:
  using Patch = stored::JobCheckpoint::Patch;

  absl::Status AddTable(const std::string& name, const TableOptions& options,
                        const std::string& of_rows) {
    std::string of_counts;
    if (options.min_count > 1) {
      SW_ASSIGN_OR_RETURN(
          of_counts, AddArray("counts/" + name, remote::kChangedCountsSlot, {DType::kUint32, {0}},
                              &remote::ShardChanges::counts));
    }
    for (const Column& column : options.columns()) {
      const bool counts = column.is_of_counts();
      SW_ASSIGN_OR_RETURN(Patch* const patch, AddPatch(absl::StrCat(name, ".", column.name),
                                                       column.number, counts ? of_counts : of_rows,
                                                       counts ? &remote::ShardChanges::counts
                                                              : &remote::ShardChanges::rows));
      if (column.number == Column::kAges || column.number == Column::kCountAges) {
        for (const auto& shard : shards_) patch->add_growth(snapshot_.ChangesOf(*shard).steps);
      }
      if (column.number != Column::kKeys) continue;
      SW_ASSIGN_OR_RETURN(*patch->mutable_displaced(),
                          AddArray("displaced/" + name, remote::kDisplacedKeysSlot,
                                   {DType::kInt64, {0}}, &remote::ShardChanges::displaced_keys));
    }
    return absl::OkStatus();
  }

  // Each shard has `count` entries like those of `spec`. Gives the array's whole name.
  absl::StatusOr<std::string> AddArray(const std::string& name, int32_t slot, TensorSpec spec,
                                       Count count) {
    std::vector<SourcePtr> sources;
    for (const auto& shard : shards_) {
      spec.shape[0] = snapshot_.ChangesOf(*shard).*count;
      sources.push_back(snapshot_.SourceOf(*shard, slot, spec));
    }
    SW_ASSIGN_OR_RETURN(const NamedArray array,
                        StackShards(kReservedPrefix + name, std::move(sources)));
    arrays_.emplace(array.name, array);
    return array.name;
  }

  absl::StatusOr<Patch*> AddPatch(const std::string& name, int32_t slot, const std::string& numbers,
                                  Count count) {
    const NamedArray whole = std::move(arrays_.at(name));
    arrays_.erase(name);
    Patch* const patch = file_.add_patches();
    patch->set_name(name);
    patch->set_numbers(numbers);
    SW_ASSIGN_OR_RETURN(
        *patch->mutable_entries(),
        AddArray("changed/" + name, slot + remote::kOnlyChanged, whole.spec, count));
    for (int64_t i = 0; i < whole.layout.num_positions(); ++i) {
      patch->add_lengths(whole.shard(i)->shape()[0]);
    }
    return patch;
  }

  ClusterSnapshot& snapshot_;
  stored::JobCheckpoint& file_;
  std::map<std::string, NamedArray> arrays_;
  std::vector<std::shared_ptr<remote::RemoteStorage>>
      shards_;  // Of the object that is being added.
};

}  // namespace

absl::StatusOr<std::vector<NamedArray>> ReplaceWithPatches(
    const std::vector<NamedArray>& whole, absl::Span<const std::pair<std::string, Value>> objects,
    ClusterSnapshot& snapshot, stored::JobCheckpoint& file) {
  Patcher patcher(whole, snapshot, file);
  for (const auto& [name, object] : objects) SW_RETURN_IF_ERROR(patcher.Add(name, object));
  return patcher.Finish();
}

}  // namespace shardwise::coordinator
