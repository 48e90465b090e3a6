// The unit that checkpoints are made of: a named array, in shards.

#ifndef SHARDWISE_CC_FORMATS_ARRAY_H_
#define SHARDWISE_CC_FORMATS_ARRAY_H_

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/status.h"
#include "cc/formats/shards.h"
#include "cc/formats/source.h"
#include "cc/layout/layout.h"

namespace shardwise {

using Metadata = std::map<std::string, std::string>;

struct NamedArray;

// The shard at a position, or null where another process holds it. Thread-safe. It may be made on
// demand, because a model can have millions.
using ShardFunction = std::function<SourcePtr(const NamedArray& array, int64_t position)>;

inline ShardFunction ListedShards(std::vector<SourcePtr> shards) {
  return [listed = std::make_shared<const std::vector<SourcePtr>>(std::move(shards))](
             const NamedArray& /*array*/, int64_t position) { return (*listed)[position]; };
}

// In a sharded folder, the file of each position of an array's layout. No two are the same.
class FileNumbers {
 public:
  explicit FileNumbers(std::vector<int64_t> by_position) : by_position_(std::move(by_position)) {
    for (const int64_t file : by_position_) by_file_.emplace_back(file, by_file_.size());
    std::sort(by_file_.begin(), by_file_.end());
  }

  const std::vector<int64_t>& by_position() const { return by_position_; }
  int64_t last() const { return by_file_.back().first; }
  std::optional<int64_t> PositionIn(int64_t file) const {
    const auto found =
        std::lower_bound(by_file_.begin(), by_file_.end(), std::pair(file, int64_t{0}));
    if (found == by_file_.end() || found->first != file) return std::nullopt;
    return found->second;
  }

 private:
  std::vector<int64_t> by_position_;
  std::vector<std::pair<int64_t, int64_t>> by_file_;  // With its position.
};

// Null means that position p is in file p.
using FileList = std::shared_ptr<const FileNumbers>;

// Where an array is in a sharded folder.
struct FilePlacement {
  int64_t FileOf(int64_t position) const {
    return files ? files->by_position()[position] : position;
  }
  int64_t LastFile() const { return files ? files->last() : layout.num_positions() - 1; }
  std::optional<int64_t> PositionIn(int64_t file) const {
    if (files) return files->PositionIn(file);
    return file < layout.num_positions() ? std::optional(file) : std::nullopt;
  }

  Layout layout;
  FileList files = nullptr;
};

struct NamedArray {
  // An array in one piece.
  static NamedArray Of(std::string name, SourcePtr source) {
    TensorSpec spec = source->spec();
    return {std::move(name), std::move(spec), Layout::Whole(), ListedShards({std::move(source)})};
  }

  SourcePtr shard(int64_t position) const { return make_shard(*this, position); }
  FilePlacement placement() const { return {layout, files}; }
  int64_t num_bytes() const { return NumElements(spec.shape) * DTypeSize(spec.dtype); }

  // The shards as one array. All must be there.
  absl::StatusOr<SourcePtr> Join(Copies how = Copies::kReadOne) const {
    if (layout.num_positions() == 1) return shard(0);
    std::vector<SourcePtr> shards(layout.num_positions());
    for (int64_t at = 0; at < layout.num_positions(); ++at) shards[at] = shard(at);
    return JoinShards(name, spec, layout, std::move(shards), trust_layout ? how : Copies::kCompare);
  }

  std::string name;
  TensorSpec spec;
  Layout layout;
  ShardFunction make_shard;
  FileList files = nullptr;
  // False if the layout is only what a user said. Then copies are always compared, because a
  // forgotten rule would otherwise drop all shards but one.
  bool trust_layout = true;
};

// The array whose first axis has the rows of `shards`, of which there is at least one, in turn.
inline absl::StatusOr<NamedArray> StackShards(std::string name, std::vector<SourcePtr> shards) {
  if (shards.size() == 1) return NamedArray::Of(std::move(name), shards[0]);
  TensorSpec spec = shards[0]->spec();
  std::vector<AxisLayout> axes(spec.shape.size());
  axes[0].dims = {"shards"};
  spec.shape[0] = 0;
  for (const SourcePtr& shard : shards)
    spec.shape[0] += axes[0].sizes.emplace_back(shard->shape()[0]);
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"shards", static_cast<int64_t>(shards.size())}}));
  SW_ASSIGN_OR_RETURN(Layout layout, Layout::Create(std::move(axes), std::move(mesh)));
  return NamedArray{std::move(name), std::move(spec), std::move(layout),
                    ListedShards(std::move(shards))};
}

// Arrays in order of name, each made when it is asked for. So a model's can be renamed or cast
// without a second description of it in memory.
struct ArrayList {
  static ArrayList Of(absl::Span<const NamedArray> arrays) {
    return {arrays.size(), [arrays](size_t index) { return arrays[index]; }};
  }

  int64_t MostShards() const {
    int64_t most = 1;
    for (size_t i = 0; i < size; ++i) most = std::max(most, at(i).layout.num_positions());
    return most;
  }

  int64_t TotalBytes() const {
    int64_t total = 0;
    for (size_t i = 0; i < size; ++i) total += at(i).num_bytes();
    return total;
  }

  size_t size;
  std::function<NamedArray(size_t index)> at;  // Thread-safe.
};

// Sorts items by their `name`, and gives a name that two have, or null.
template <typename Item>
const std::string* SortByName(std::vector<Item>& items) {
  std::sort(items.begin(), items.end(), [](auto& a, auto& b) { return a.name < b.name; });
  const auto same_name = [](auto& a, auto& b) { return a.name == b.name; };
  const auto twice = std::adjacent_find(items.begin(), items.end(), same_name);
  return twice == items.end() ? nullptr : &twice->name;
}

// The first of `arrays`, which are in order of name, whose name is not before `name`.
inline const NamedArray* FirstFrom(absl::Span<const NamedArray> arrays, absl::string_view name) {
  return std::partition_point(arrays.begin(), arrays.end(),
                              [&](const NamedArray& array) { return array.name < name; });
}

// The one that has this name, or null.
inline const NamedArray* FindByName(absl::Span<const NamedArray> arrays, absl::string_view name) {
  const NamedArray* found = FirstFrom(arrays, name);
  return found != arrays.end() && found->name == name ? found : nullptr;
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_ARRAY_H_
