#include "cc/formats/shards.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "cc/base/status.h"
#include "cc/fs/messages.h"
#include "cc/layout/plan/plan.h"
#include "cc/layout/plan/tiling.h"

namespace shardwise {
namespace {

// By shard, its boxes.
using BoxMap = std::map<int64_t, std::vector<Box>>;

// The boxes that gathering reads: one holder of each element.
absl::StatusOr<BoxMap> GatherMap(ShapeView shape, const Layout& layout) {
  SW_ASSIGN_OR_RETURN(const ReshardPlan plan, ReshardPlan::Create(shape, layout, Layout::Whole()));
  BoxMap map;
  SW_RETURN_IF_ERROR(plan.ForEachTransfer([&](const Transfer& transfer) {
    map[transfer.source].push_back({transfer.offset, transfer.extents, transfer.source_offset});
    return absl::OkStatus();
  }));
  return map;
}

// The boxes that scattering writes: every local holder of each element.
absl::StatusOr<BoxMap> ScatterMap(ShapeView shape, const Layout& layout) {
  SW_ASSIGN_OR_RETURN(const ReshardPlan plan, ReshardPlan::Create(shape, Layout::Whole(), layout));
  BoxMap map;
  for (const int64_t position : layout.mesh().local_positions()) {
    SW_RETURN_IF_ERROR(plan.ForEachIncoming(position, [&](const Transfer& transfer) {
      map[position].push_back({transfer.offset, transfer.extents, transfer.target_offset});
      return absl::OkStatus();
    }));
  }
  return map;
}

int64_t CountElements(const std::vector<Box>& boxes) {
  int64_t count = 0;
  for (const Box& box : boxes) count += NumElements(box.extents);
  return count;
}

// What one shard and one chunk have in common.
class Overlap {
 public:
  Overlap(const std::vector<Box>& boxes, const Region& chunk, int64_t element_size)
      : chunk_(chunk), element_size_(element_size) {
    for (const Box& box : boxes) Add(box);
  }

  bool empty() const { return boxes_.empty(); }
  // The smallest region of the shard that holds it all.
  const Region& local() const { return local_; }
  int64_t num_bytes() const { return local_.size() * element_size_; }

  // If local() is one stretch of the chunk, and so needs no copy, the byte where it starts.
  std::optional<int64_t> Stretch() const {
    const Region part = {boxes_.front().offset, boxes_.front().extents};
    if (boxes_.size() > 1 || RunLength(part, chunk_.extents) != part.size()) return std::nullopt;
    return OffsetOf(part.offset, ChunkStrides());
  }

  // Each side holds the elements of its region in C order.
  void CopyToChunk(const char* local, char* chunk) const {
    for (const Box& box : boxes_) {
      CopyElements(element_size_, box.extents, local + LocalByte(box), LocalStrides(),
                   chunk + OffsetOf(box.offset, ChunkStrides()), ChunkStrides());
    }
  }
  absl::string_view Extract(const char* chunk, ScratchBuffer& buffer) const {
    const size_t size = num_bytes();
    if (const std::optional<int64_t> start = Stretch()) return {chunk + *start, size};
    char* local = buffer.Reserve(num_bytes());
    for (const Box& box : boxes_) {
      CopyElements(element_size_, box.extents, chunk + OffsetOf(box.offset, ChunkStrides()),
                   ChunkStrides(), local + LocalByte(box), LocalStrides());
    }
    return {local, size};
  }

 private:
  void Add(Box box) {
    const size_t rank = box.offset.size();
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t begin = std::max(box.offset[axis], chunk_.offset[axis]);
      const int64_t end = std::min(box.offset[axis] + box.extents[axis],
                                   chunk_.offset[axis] + chunk_.extents[axis]);
      if (begin >= end) return;
      box.local_offset[axis] += begin - box.offset[axis];
      box.offset[axis] = begin - chunk_.offset[axis];
      box.extents[axis] = end - begin;
    }
    if (boxes_.empty()) local_ = {box.local_offset, box.extents};
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t end = std::max(local_.offset[axis] + local_.extents[axis],
                                   box.local_offset[axis] + box.extents[axis]);
      local_.offset[axis] = std::min(local_.offset[axis], box.local_offset[axis]);
      local_.extents[axis] = end - local_.offset[axis];
    }
    boxes_.push_back(std::move(box));
  }

  Shape ChunkStrides() const { return ContiguousStrides(chunk_.extents, element_size_); }
  Shape LocalStrides() const { return ContiguousStrides(local_.extents, element_size_); }
  int64_t LocalByte(const Box& box) const {
    const Shape strides = LocalStrides();
    return OffsetOf(box.local_offset, strides) - OffsetOf(local_.offset, strides);
  }

  const Region& chunk_;
  const int64_t element_size_;
  std::vector<Box> boxes_;  // Their `offset` is within the chunk.
  Region local_;
};

struct Joined {
  std::string name;
  std::vector<SourcePtr> shards;
  BoxMap originals;  // Each element once.
  BoxMap copies;     // Shards to compare with the result.
};

class JoinedReader final : public ArrayReader {
 public:
  JoinedReader(const Joined& joined, int64_t element_size)
      : joined_(joined), element_size_(element_size) {}

  absl::Status Read(const Region& region, char* out) override {
    for (const auto& [shard, boxes] : joined_.originals) {
      const Overlap overlap(boxes, region, element_size_);
      if (overlap.empty()) continue;
      const std::optional<int64_t> start = overlap.Stretch();
      char* local = start ? out + *start : staged_.Reserve(overlap.num_bytes());
      SW_RETURN_IF_ERROR(ReadShard(shard, overlap.local(), local));
      if (!start) overlap.CopyToChunk(local, out);
    }
    for (const auto& [shard, boxes] : joined_.copies) {
      const Overlap overlap(boxes, region, element_size_);
      if (overlap.empty()) continue;
      char* local = staged_.Reserve(overlap.num_bytes());
      SW_RETURN_IF_ERROR(ReadShard(shard, overlap.local(), local));
      const absl::string_view expected = overlap.Extract(out, expected_);
      if (std::memcmp(local, expected.data(), expected.size()) != 0) return Disagreement(shard);
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    for (const auto& [shard, reader] : readers_) SW_RETURN_IF_ERROR(reader->Finish());
    return absl::OkStatus();
  }

 private:
  absl::Status ReadShard(int64_t shard, const Region& region, char* out) {
    auto reader = readers_.find(shard);
    if (reader == readers_.end()) {
      SW_ASSIGN_OR_RETURN(auto made, joined_.shards[shard]->NewReader());
      reader = readers_.emplace(shard, std::move(made)).first;
    }
    return reader->second->Read(region, out);
  }

  absl::Status Disagreement(int64_t shard) {
    SW_RETURN_IF_ERROR(Finish());  // A checksum can tell which of the two is wrong.
    return Damaged(joined_.shards[shard]->origin(), "its copy of ", QuoteName(joined_.name),
                   " differs from another file's: one is damaged, or the tensor is not replicated "
                   "and needs a layout that says how it is split");
  }

  const Joined& joined_;
  const int64_t element_size_;
  std::map<int64_t, std::unique_ptr<ArrayReader>> readers_;
  ScratchBuffer staged_;
  ScratchBuffer expected_;
};

class JoinedSource final : public ArraySource {
 public:
  JoinedSource(TensorSpec spec, Joined joined)
      : ArraySource(std::move(spec), joined.shards.front()->origin()), joined_(std::move(joined)) {}

  int64_t num_parts() const override { return static_cast<int64_t>(joined_.shards.size()); }

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    return std::make_unique<JoinedReader>(joined_, element_size());
  }

 private:
  const Joined joined_;
};

// The parts of the array to read so that every box of `map` is read, and as little else as can be.
std::vector<Region> RegionsToRead(ShapeView shape, const Layout& layout, const BoxMap& map) {
  if (layout.mesh().is_fully_local() || layout.is_single_device()) return {Region::All(shape)};
  std::map<Shape, Shape> distinct;
  for (const auto& [position, boxes] : map) {
    for (const Box& box : boxes) distinct.emplace(box.offset, box.extents);
  }
  std::vector<Region> regions;
  regions.reserve(distinct.size());
  for (const auto& [offset, extents] : distinct) regions.push_back({offset, extents});
  return regions;
}

}  // namespace

absl::StatusOr<SourcePtr> JoinShards(const std::string& name, const TensorSpec& spec,
                                     const Layout& layout, std::vector<SourcePtr> shards,
                                     Copies copies) {
  Joined joined = {name, std::move(shards), {}, {}};
  SW_ASSIGN_OR_RETURN(joined.originals, GatherMap(spec.shape, layout));
  if (copies == Copies::kCompare) {
    SW_ASSIGN_OR_RETURN(joined.copies, ScatterMap(spec.shape, layout));
    for (const auto& [shard, boxes] : joined.originals) {
      if (CountElements(boxes) == CountElements(joined.copies[shard])) joined.copies.erase(shard);
    }
  }
  return std::make_shared<JoinedSource>(spec, std::move(joined));
}

absl::StatusOr<SourcePtr> JoinBoxes(const std::string& name, const TensorSpec& spec,
                                    const std::vector<Shape>& offsets,
                                    std::vector<SourcePtr> parts) {
  SW_RETURN_IF_ERROR(CheckedByteSize(spec.shape, DTypeSize(spec.dtype)).status());
  std::vector<Box> boxes;
  boxes.reserve(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    boxes.push_back({offsets[i], parts[i]->shape(), Shape(offsets[i].size(), 0)});
  }
  SW_ASSIGN_OR_RETURN(const Tiling tiling, TileBoxes(spec.shape, boxes));
  Joined joined = {name, std::move(parts), {}, {}};
  for (const int64_t owner : tiling.owners) joined.originals[owner] = {boxes[owner]};
  for (int64_t i = 0; i < static_cast<int64_t>(boxes.size()); ++i) {
    if (joined.originals.count(i) == 0) joined.copies[i] = {boxes[i]};
  }
  return std::make_shared<JoinedSource>(spec, std::move(joined));
}

absl::Status ScatterShards(const ArraySource& source, const Layout& layout, int64_t chunk_bytes,
                           Progress& progress, ShardSink sink) {
  SW_ASSIGN_OR_RETURN(const BoxMap map, ScatterMap(source.shape(), layout));
  ScratchBuffer staged;
  const auto scatter = [&](const Region& chunk, const char* data) {
    for (const auto& [position, boxes] : map) {
      const Overlap overlap(boxes, chunk, source.element_size());
      if (overlap.empty()) continue;
      SW_RETURN_IF_ERROR(sink(position, overlap.local(), overlap.Extract(data, staged)));
    }
    return absl::OkStatus();
  };
  for (const Region& region : RegionsToRead(source.shape(), layout, map)) {
    SW_RETURN_IF_ERROR(ReadChunks(source, region, chunk_bytes, progress, scatter));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> BytesToScatter(const TensorSpec& spec, const Layout& layout) {
  SW_ASSIGN_OR_RETURN(const BoxMap map, ScatterMap(spec.shape, layout));
  int64_t count = 0;
  for (const Region& region : RegionsToRead(spec.shape, layout, map)) count += region.size();
  return count * DTypeSize(spec.dtype);
}

}  // namespace shardwise
