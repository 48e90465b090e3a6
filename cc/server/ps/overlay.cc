#include "cc/server/ps/overlay.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/gather.h"
#include "cc/kernels/update/scatter.h"

namespace shardwise::server {
namespace {

constexpr int64_t kIndexBytesPerRow = 64;  // In `rows_` and `places_`.
constexpr char kWhat[] = "a function's view of its own updates";

int64_t RowWidth(const Tensor& array) { return NumElements(ShapeView(array.shape()).subspan(1)); }

// An operation may count several axes as one. This many of its rows then make a row of the array.
int64_t PartsPerRow(const Tensor& array, const PreparedOperation& operation) {
  return NumElements(ShapeView(array.shape()).subspan(1, operation.row_axes - 1));
}

bool NamesRows(const PreparedOperation& operation) { return operation.row_axes > 0; }
bool IsSlice(const PreparedOperation& operation) {
  return operation.info->addressing == Addressing::kSlice && !operation.axes.empty();
}

absl::StatusOr<Tensor> ReadFrom(const Tensor& array, const PreparedOperation& read) {
  SW_ASSIGN_OR_RETURN(const std::optional<Tensor> result, ApplyPrepared(array, read));
  return result.value_or(Tensor());
}

}  // namespace

absl::Status Overlay::Write(const Tensor& array, const PlannedWrite& write) {
  if (write.bytes_written() == 0) return absl::OkStatus();
  const PreparedOperation& prepared = write.prepared();
  if (!whole_ && NamesRows(prepared)) return WriteRows(array, prepared);
  if (!whole_ && IsSlice(prepared) && prepared.axes[0].count <= array.shape()[0] / 2) {
    return WriteSlice(array, prepared);
  }
  SW_RETURN_IF_ERROR(CopyWhole(array));
  write.ApplyTo(copies_);
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Overlay::Read(const Tensor& array, const PreparedOperation& read) {
  if (!whole_) {
    if (rows_.empty()) return ReadFrom(array, read);
    if (NamesRows(read)) return ReadRows(array, read);
    if (IsSlice(read)) return ReadSlice(array, read);
    if (read.info->addressing == Addressing::kWhole) return ReadWhole(array);
    SW_RETURN_IF_ERROR(CopyWhole(array));
  }
  return ReadFrom(copies_, read);
}

absl::Status Overlay::WriteRows(const Tensor& array, const PreparedOperation& write) {
  const absl::Span<const int64_t> named = write.rows();
  const int64_t parts = PartsPerRow(array, write);
  PreparedOperation moved = write;
  SW_ASSIGN_OR_RETURN(moved.row_numbers,
                      Tensor::Allocate(DType::kInt64, {static_cast<int64_t>(named.size())}));
  const absl::Span<int64_t> places(moved.row_numbers.as<int64_t>(), named.size());
  for (size_t i = 0; i < named.size(); ++i) places[i] = named[i] / parts;
  SW_RETURN_IF_ERROR(CopyRows(array, places));
  for (size_t i = 0; i < named.size(); ++i) places[i] = places[i] * parts + named[i] % parts;
  return ApplyPrepared(copies_, moved).status();
}

absl::Status Overlay::WriteSlice(const Tensor& array, const PreparedOperation& write) {
  const AxisSlice& first = write.axes[0];
  const auto rest = absl::MakeConstSpan(write.axes).subspan(1);
  std::vector<int64_t> places(first.count);
  for (int64_t i = 0; i < first.count; ++i) places[i] = first.start + i * first.step;
  SW_RETURN_IF_ERROR(CopyRows(array, absl::MakeSpan(places)));
  for (int64_t i = 0; i < first.count; ++i) {
    SW_RETURN_IF_ERROR(Copy(write.value.Row(i), ViewSlice(copies_.Row(places[i]), rest)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Overlay::ReadRows(const Tensor& array, const PreparedOperation& read) const {
  const absl::Span<const int64_t> named = read.rows();
  const bool pools = read.info->addressing == Addressing::kBags;
  Shape shape = read.shape;
  Memory::Reservation unpooled;
  if (pools) {
    shape = array.shape();
    shape[0] = static_cast<int64_t>(named.size());
    SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, array.element_size()));
    SW_ASSIGN_OR_RETURN(unpooled, memory_.Reserve(bytes, kWhat));
  }
  SW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(array.dtype(), shape));
  const int64_t parts = PartsPerRow(array, read);
  const int64_t part_bytes = RowWidth(array) / parts * array.element_size();
  GatherRows(array.data(), part_bytes, part_bytes, named, result.data());
  char* out = result.data();
  for (const int64_t part : named) {
    if (const auto place = places_.find(part / parts); place != places_.end()) {
      std::memcpy(out, copies_.data() + (place->second * parts + part % parts) * part_bytes,
                  part_bytes);
    }
    out += part_bytes;
  }
  return pools ? PoolGatheredRows(result, read) : result;
}

absl::StatusOr<Tensor> Overlay::ReadSlice(const Tensor& array,
                                          const PreparedOperation& read) const {
  SW_ASSIGN_OR_RETURN(const Tensor result, Clone(ViewSlice(array, read.axes)));
  const AxisSlice& first = read.axes[0];
  const auto rest = absl::MakeConstSpan(read.axes).subspan(1);
  const auto cover = [&](int64_t i, int64_t place) {
    return Copy(ViewSlice(copies_.Row(place), rest), result.Row(i));
  };
  // Goes through the slice's rows or the overlay's, whichever are fewer.
  const auto copied = static_cast<int64_t>(rows_.size());
  if (first.count <= copied) {
    for (int64_t i = 0; i < first.count; ++i) {
      const auto place = places_.find(first.start + i * first.step);
      if (place != places_.end()) SW_RETURN_IF_ERROR(cover(i, place->second));
    }
  } else {
    for (int64_t place = 0; place < copied; ++place) {
      const int64_t distance = rows_[place] - first.start;
      const int64_t i = distance / first.step;
      if (distance % first.step != 0 || i < 0 || i >= first.count) continue;
      SW_RETURN_IF_ERROR(cover(i, place));
    }
  }
  return result.Reshape(read.shape);
}

absl::StatusOr<Tensor> Overlay::ReadWhole(const Tensor& array) const {
  SW_ASSIGN_OR_RETURN(Tensor result, Clone(array));
  if (rows_.empty()) return result;
  const int64_t width = RowWidth(array);
  ScatterRows(Combine::kUpdate, array.dtype(), result.data(), width, rows_, copies_.data(),
              width * array.element_size());
  return result;
}

absl::Status Overlay::CopyRows(const Tensor& array, absl::Span<int64_t> rows) {
  const auto before = static_cast<int64_t>(rows_.size());
  for (int64_t& row : rows) {
    const auto [place, added] = places_.try_emplace(row, rows_.size());
    if (added) rows_.push_back(row);
    row = place->second;
  }
  const auto needed = static_cast<int64_t>(rows_.size());
  const int64_t row_bytes = RowWidth(array) * array.element_size();
  if (!copies_.has_value() || needed > copies_.shape()[0]) {
    Shape shape = array.shape();
    shape[0] = std::min(shape[0], std::max(needed, 2 * before));
    SW_ASSIGN_OR_RETURN(Memory::Reservation room,
                        memory_.Reserve(shape[0] * (row_bytes + kIndexBytesPerRow), kWhat));
    SW_ASSIGN_OR_RETURN(Tensor larger, Tensor::Allocate(array.dtype(), shape));
    if (before > 0) std::memcpy(larger.data(), copies_.data(), before * row_bytes);
    copies_ = std::move(larger);
    reservation_ = std::move(room);
  }
  GatherRows(array.data(), row_bytes, row_bytes, absl::MakeConstSpan(rows_).subspan(before),
             copies_.data() + before * row_bytes);
  return absl::OkStatus();
}

absl::Status Overlay::CopyWhole(const Tensor& array) {
  if (whole_) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(Memory::Reservation room, memory_.Reserve(array.num_bytes(), kWhat));
  SW_ASSIGN_OR_RETURN(copies_, ReadWhole(array));
  reservation_ = std::move(room);
  whole_ = true;
  rows_.clear();
  places_.clear();
  return absl::OkStatus();
}

}  // namespace shardwise::server
