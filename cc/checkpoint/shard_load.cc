#include "cc/checkpoint/shard_load.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "cc/base/status.h"
#include "cc/device/slice.h"
#include "cc/table/keys.h"
#include "cc/table/options.h"

namespace shardwise {
namespace {

using Write = absl::FunctionRef<absl::Status(const Operation&)>;

constexpr int64_t kChunkBytes = int64_t{4} << 20;

// The tensor `name`, which must have `region` along its first axes.
absl::StatusOr<SourcePtr> SourceWith(const Checkpoint& checkpoint, const std::string& name,
                                     const Region& region) {
  SW_ASSIGN_OR_RETURN(const NamedArray* array, checkpoint.Get(name));
  const Shape& shape = array->spec.shape;
  bool fits = region.offset.size() == region.extents.size() && region.offset.size() <= shape.size();
  for (size_t axis = 0; fits && axis < region.offset.size(); ++axis) {
    fits = region.offset[axis] >= 0 && region.extents[axis] >= 0 &&
           region.extents[axis] <= shape[axis] - region.offset[axis];
  }
  if (!fits) return InvalidArgument("a shard lies outside ", QuoteName(name));
  return array->Join();
}

absl::Status LoadBox(const Checkpoint& checkpoint, const ShardLoad& load, Progress& progress,
                     Write write) {
  const auto& [slot, name] = load.parts[0];
  SW_ASSIGN_OR_RETURN(const SourcePtr source, SourceWith(checkpoint, name, load.region));
  if (source->shape().size() != load.region.extents.size()) {
    return InvalidArgument("a shard has other axes than ", QuoteName(name));
  }
  Operation assign;
  assign.slot = slot;
  return ReadChunks(
      *source, load.region, kChunkBytes, progress, [&](const Region& chunk, const char* data) {
        SW_ASSIGN_OR_RETURN(assign.value, Tensor::Wrap(source->spec().dtype, chunk.extents, {},
                                                       data, nullptr, /*read_only=*/true));
        assign.code = chunk.extents == load.region.extents ? OpCode::kAssign : OpCode::kSliceAssign;
        if (assign.code == OpCode::kSliceAssign) {
          Shape start = chunk.offset;
          for (size_t axis = 0; axis < start.size(); ++axis)
            start[axis] -= load.region.offset[axis];
          assign.indices = BoxIndices(start, chunk.extents);
        }
        return write(assign);
      });
}

// Gives runs of a column's entries.
class ColumnReader {
 public:
  static absl::StatusOr<ColumnReader> Open(const SourcePtr& source) {
    ColumnReader column;
    column.spec_ = source->spec();
    SW_ASSIGN_OR_RETURN(column.reader_, NewOwningReader(source));
    return column;
  }

  int64_t entry_bytes() const {
    return NumElements(ShapeView(spec_.shape).subspan(1)) * DTypeSize(spec_.dtype);
  }

  absl::StatusOr<Tensor> Read(int64_t first, int64_t count, Progress& progress) {
    Region region = Region::All(spec_.shape);
    region.offset[0] = first;
    region.extents[0] = count;
    SW_ASSIGN_OR_RETURN(Tensor entries, Tensor::Allocate(spec_.dtype, region.extents));
    if (region.size() > 0) SW_RETURN_IF_ERROR(reader_->Read(region, entries.data()));
    SW_RETURN_IF_ERROR(progress.Advance(entries.num_bytes()));
    return entries;
  }

  absl::Status Finish() { return reader_->Finish(); }

 private:
  TensorSpec spec_;
  std::unique_ptr<ArrayReader> reader_;
};

absl::StatusOr<int64_t> LoadEntries(const Checkpoint& checkpoint, const ShardLoad& load,
                                    Progress& progress, Write write) {
  std::vector<ColumnReader> readers;
  int64_t widest = 32;
  for (const ShardLoad::Part& part : load.parts) {
    SW_ASSIGN_OR_RETURN(const SourcePtr source, SourceWith(checkpoint, part.name, load.region));
    SW_ASSIGN_OR_RETURN(ColumnReader reader, ColumnReader::Open(source));
    widest = std::max(widest, reader.entry_bytes());
    readers.push_back(std::move(reader));
  }
  const auto is_ages = [&](size_t i) {
    return load.parts[i].slot == Column::kAges || load.parts[i].slot == Column::kCountAges;
  };
  int64_t foreign = 0;
  SW_RETURN_IF_ERROR(ForEachChunk(load.region, 1 + kChunkBytes / widest, [&](const Region& run) {
    const auto read = [&](size_t i) {
      return readers[i].Read(run.offset[0], run.extents[0], progress);
    };
    Operation assign;
    assign.frozen = true;
    SW_ASSIGN_OR_RETURN(const Tensor keys, read(0));
    SW_ASSIGN_OR_RETURN(assign.indices, AsInt64(keys));
    for (const int64_t key : KeysOf(*assign.indices)) {
      foreign += ShardOfKey(key, load.table_shards) != load.table_shard ? 1 : 0;
    }
    for (size_t i = 1; i < readers.size(); ++i) {
      if (!is_ages(i)) continue;
      SW_ASSIGN_OR_RETURN(assign.extra, read(i));
    }
    for (size_t i = 1; i < readers.size(); ++i) {
      if (is_ages(i)) continue;
      const bool counts = load.parts[i].slot == Column::kCounts;
      assign.code = counts ? OpCode::kTableSetCounts : OpCode::kTableAssign;
      assign.slot = counts ? 0 : load.parts[i].slot;
      SW_ASSIGN_OR_RETURN(assign.value, read(i));
      SW_RETURN_IF_ERROR(write(assign));
      assign.extra = std::nullopt;
    }
    return absl::OkStatus();
  }));
  for (ColumnReader& reader : readers) SW_RETURN_IF_ERROR(reader.Finish());
  return foreign;
}

}  // namespace

absl::StatusOr<int64_t> RunShardLoad(const Checkpoint& checkpoint, const ShardLoad& load,
                                     Progress& progress, Write write) {
  if (load.parts.empty() || (load.is_table() && load.region.extents.size() != 1)) {
    return InvalidArgument("the description of a shard's part of a checkpoint is damaged");
  }
  if (load.is_table()) return LoadEntries(checkpoint, load, progress, write);
  SW_RETURN_IF_ERROR(LoadBox(checkpoint, load, progress, write));
  return 0;
}

absl::StatusOr<int64_t> CheckShardLoad(const Checkpoint& checkpoint, const ShardLoad& load,
                                       Progress& progress) {
  return RunShardLoad(checkpoint, load, progress,
                      [](const Operation& /*write*/) { return absl::OkStatus(); });
}

}  // namespace shardwise
