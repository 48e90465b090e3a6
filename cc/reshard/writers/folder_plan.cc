#include "cc/reshard/writers/folder_plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/formats/limits.h"

namespace shardwise {
namespace {

int64_t BytesAt(const TensorSpec& spec, const Layout& layout, int64_t position) {
  return NumElements(layout.ShapeAt(spec.shape, position)) * DTypeSize(spec.dtype);
}

// Where PyTorch should take a shard to be, or nothing if that is not one box. It tells shards apart
// by their offsets, so an empty one goes at the far end, where no other starts.
std::optional<Shape> OffsetForPyTorch(const Layout& layout, ShapeView shape, int64_t position) {
  const Shape local = layout.ShapeAt(shape, position);
  Shape offset(shape.size(), 0);
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    const AxisRanges ranges = layout.Ranges(axis, shape[axis], layout.ShardIndex(position, axis));
    if (NumElements(local) == 0) {
      if (local[axis] == 0) offset[axis] = shape[axis];
    } else if (ranges.size() == 1) {
      offset[axis] = ranges[0].offset;
    } else {
      return std::nullopt;
    }
  }
  return offset;
}

}  // namespace

absl::Status FolderPlan::Make() {
  double total_bytes = 0;  // Shapes that are too large to add up are refused only later.
  for (size_t i = 0; i < arrays_.size; ++i) {
    const NamedArray array = arrays_.at(i);
    const Layout& layout = placements_[i].layout;
    const absl::Status fits =
        layout.num_positions() > kMaxShardFiles || placements_[i].LastFile() >= kMaxShardFiles
            ? InvalidArgument("a checkpoint's mesh has at most ", kMaxShardFiles, " positions")
            : layout.CheckShape(array.spec.shape);
    SW_RETURN_IF_ERROR(Annotate(fits, QuoteName(array.name)));
    for (int64_t position = 0; position < layout.num_positions(); ++position) {
      total_bytes += static_cast<double>(BytesAt(array.spec, layout, position));
    }
  }
  manifest_.block_bytes = BlockBytesFor(total_bytes);
  manifest_.num_arrays = arrays_.size;
  manifest_.files.resize(1);
  for (size_t i = 0; i < arrays_.size; ++i)
    SW_RETURN_IF_ERROR(AddArray(arrays_.at(i).spec, placements_[i]));
  for (int64_t file = 0; file < num_files(); ++file) {
    const std::vector<size_t> held = ArraysIn(file);
    const auto place = [&](size_t entry, int64_t offset) {
      const int64_t position = placements_[held[entry]].PositionIn(file).value_or(0);
      return table_.SetOffset(first_shards_[held[entry]] + position, offset);
    };
    SW_ASSIGN_OR_RETURN(plans_.emplace_back(), PlanSafetensors(ContentsOf(file, held), place));
    manifest_.files[file] = {SeriesFileName("shard-", file + 1, num_files()),
                             plans_.back().file_size, std::string(kChecksumDigits, '0')};
  }
  // It is as long as it will be: is that too long?
  return FormatManifest([](absl::string_view /*text*/) { return absl::OkStatus(); });
}

absl::Status FolderPlan::AddArray(const TensorSpec& spec, const FilePlacement& placement) {
  manifest_.files.resize(std::max(num_files(), placement.LastFile() + 1));
  first_shards_.push_back(table_.size());
  for (int64_t position = 0; position < placement.layout.num_positions(); ++position) {
    const int64_t digits = ChecksumLength(BytesAt(spec, placement.layout, position), block_bytes());
    SW_RETURN_IF_ERROR(table_.Add(std::string(digits, '0')));
  }
  return absl::OkStatus();
}

size_t FolderPlan::ArrayOf(int64_t shard) const {
  return std::upper_bound(first_shards_.begin(), first_shards_.end(), shard) -
         first_shards_.begin() - 1;
}

absl::StatusOr<int64_t> FolderPlan::OffsetOf(int64_t shard) const {
  SW_ASSIGN_OR_RETURN(const ShardTable::Shard place, table_.Get(shard));
  return plans_[FileOf(shard)].header_size + place.offset;
}

absl::StatusOr<std::string> FolderPlan::ChecksumsOf(int64_t shard) const {
  SW_ASSIGN_OR_RETURN(ShardTable::Shard place, table_.Get(shard));
  return std::move(place.checksums);
}

void FolderPlan::TagNames(const OutputSite& site) {
  for (Manifest::ShardFile& file : manifest_.files) file.name = site.Tagged(file.name);
}

absl::Status FolderPlan::WriteHeader(int64_t number, OutputFile* output) {
  const std::vector<size_t> held = ArraysIn(number);
  SW_ASSIGN_OR_RETURN(manifest_.files[number].header_checksum,
                      StartSafetensors(output, ContentsOf(number, held), plans_[number]));
  return absl::OkStatus();
}

absl::StatusOr<std::string> FolderPlan::HeaderOf(int64_t number) const {
  const std::vector<size_t> held = ArraysIn(number);
  std::string header;
  SW_RETURN_IF_ERROR(
      WriteSafetensorsHeader(ContentsOf(number, held), plans_[number], [&](absl::string_view text) {
        absl::StrAppend(&header, text);
        return absl::OkStatus();
      }));
  return header;
}

std::vector<size_t> FolderPlan::ArraysIn(int64_t file) const {
  std::vector<size_t> held;
  for (size_t i = 0; i < arrays_.size; ++i) {
    if (placements_[i].PositionIn(file)) held.push_back(i);
  }
  return held;
}

absl::Status FolderPlan::WriteOffsets(int64_t file, const std::vector<size_t>& held,
                                      const TextSink& sink) const {
  JsonWriter json(sink);
  for (const size_t i : held) {
    const NamedArray array = arrays_.at(i);
    const std::optional<Shape> offset = OffsetForPyTorch(
        placements_[i].layout, array.spec.shape, placements_[i].PositionIn(file).value_or(0));
    // Without one, PyTorch fails on this name, where an offset would mislead it.
    if (offset) json.Add(array.name, Value::Dict({{kDcpOffsetsKey, CountsToValue(*offset)}}));
  }
  return json.Finish();
}

SafetensorsContents FolderPlan::ContentsOf(int64_t file, const std::vector<size_t>& held) const {
  SafetensorsContents contents;
  contents.count = held.size();
  contents.entry = [this, file, &held](size_t entry) -> SafetensorsEntry {
    NamedArray array = arrays_.at(held[entry]);
    const FilePlacement& placement = placements_[held[entry]];
    const int64_t position = placement.PositionIn(file).value_or(0);
    return {std::move(array.name),
            {array.spec.dtype, placement.layout.ShapeAt(array.spec.shape, position)}};
  };
  contents.metadata = options_.MetadataOfFile(file);
  DropShardMetadata(contents.metadata);
  if (const std::string name = options_.weights_name.File(); name != WeightsName().File()) {
    contents.metadata[kWeightsNameKey] = name;
  }
  contents.metadata[kPositionKey] = absl::StrCat(file, "/", num_files());
  contents.metadata[kDcpVersionKey] = "1.0";
  contents.add_metadata = [this, file, &held](JsonWriter& json) {
    json.AddString(kDcpShardingKey,
                   [&](const TextSink& sink) { return WriteOffsets(file, held, sink); });
  };
  return contents;
}

absl::Status FolderPlan::FormatManifest(const TextSink& sink) const {
  const auto describe = [&](size_t i) -> absl::StatusOr<Manifest::Array> {
    NamedArray from = arrays_.at(i);
    Manifest::Array array = {std::move(from.name), std::move(from.spec), placements_[i], {}};
    for (int64_t position = 0; position < placements_[i].layout.num_positions(); ++position) {
      SW_ASSIGN_OR_RETURN(ShardTable::Shard shard, table_.Get(first_shards_[i] + position));
      array.checksums.push_back(std::move(shard.checksums));
    }
    return array;
  };
  return WriteManifest(manifest_, describe, sink);
}

std::vector<FilePlacement> PlaceByWriter(
    absl::Span<const NamedArray> arrays,
    absl::FunctionRef<int64_t(size_t array, int64_t position)> writer_of) {
  std::map<std::pair<int64_t, int64_t>, int64_t> numbers;  // By writer, and which of its files.
  std::map<std::vector<int64_t>, FileList> lists;
  std::vector<FilePlacement> placements;
  placements.reserve(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    std::map<int64_t, int64_t> held;  // By writer, how many of this array's shards.
    std::vector<int64_t> files;
    bool is_usual = true;
    for (int64_t position = 0; position < arrays[i].layout.num_positions(); ++position) {
      const int64_t writer = writer_of(i, position);
      const auto next = static_cast<int64_t>(numbers.size());
      files.push_back(numbers.try_emplace({writer, held[writer]++}, next).first->second);
      is_usual &= files.back() == position;
    }
    FileList& list = lists[files];
    if (!is_usual && list == nullptr) list = std::make_shared<FileNumbers>(std::move(files));
    placements.push_back({arrays[i].layout, list});
  }
  return placements;
}

}  // namespace shardwise
