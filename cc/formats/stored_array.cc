// Checksums are verified as the bytes go by: a reader hashes from the start of the block that it is
// in, and completes that block before it leaves. Reading in order therefore reads nothing twice.
//
// C-order chunks of a transposed array, such as one in Fortran order, would each touch all of its
// bytes. So it is first copied, in square tiles, into a scratch file, and time stays linear in its
// size.

#include "cc/formats/stored_array.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/checksum.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

constexpr int64_t kWindowBytes = 256 << 10;
constexpr int64_t kTileBytes = 1 << 20;
constexpr int64_t kInMemoryBytes = 16 << 20;

class FileReader final : public ByteReader {
 public:
  FileReader(std::shared_ptr<File> file, int64_t start) : file_(std::move(file)), start_(start) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) override {
    return file_->Read(start_ + offset, size, out);
  }

 private:
  const std::shared_ptr<File> file_;
  const int64_t start_;
};

class OffsetReader final : public ByteReader {
 public:
  OffsetReader(std::unique_ptr<ByteReader> all, int64_t start)
      : all_(std::move(all)), start_(start) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) override {
    return all_->Read(start_ + offset, size, out);
  }
  absl::Status Finish() override { return all_->Finish(); }

 private:
  const std::unique_ptr<ByteReader> all_;
  const int64_t start_;
};

struct CheckedRange {
  std::shared_ptr<File> file;
  int64_t start;
  int64_t size;
  std::string name;
  std::string checksums;
  int64_t block_bytes;
};

class CheckedReader final : public ByteReader {
 public:
  explicit CheckedReader(std::shared_ptr<const CheckedRange> range)
      : range_(std::move(range)), hasher_(range_->block_bytes) {}

  absl::Status Read(int64_t offset, int64_t size, char* out) override {
    const int64_t block = offset / range_->block_bytes;
    if (offset < position_ || block != block_) {
      SW_RETURN_IF_ERROR(Finish());
      block_ = block;
      position_ = block * range_->block_bytes;
    }
    SW_RETURN_IF_ERROR(SkipTo(offset));
    return ReadNext(size, out);
  }

  absl::Status Finish() override {
    const int64_t begun = position_ % range_->block_bytes;
    if (begun == 0) return absl::OkStatus();
    return SkipTo(position_ + std::min(range_->size - position_, range_->block_bytes - begun));
  }

 private:
  absl::Status SkipTo(int64_t offset) {
    ScratchBuffer buffer;
    while (position_ < offset) {
      const int64_t size = std::min(offset - position_, kWindowBytes);
      SW_RETURN_IF_ERROR(ReadNext(size, buffer.Reserve(size)));
    }
    return absl::OkStatus();
  }

  absl::Status ReadNext(int64_t size, char* out) {
    SW_RETURN_IF_ERROR(range_->file->Read(range_->start + position_, size, out));
    hasher_.Update({out, static_cast<size_t>(size)});
    position_ += size;
    if (position_ == range_->size) hasher_.EndBlock();
    const std::string found = hasher_.Take();
    for (size_t at = 0; at < found.size(); at += kChecksumDigits, ++block_) {
      if (range_->checksums.compare(block_ * kChecksumDigits, kChecksumDigits, found, at,
                                    kChecksumDigits) != 0) {
        return Damaged(range_->file->path(), "block ", block_, " of ", QuoteName(range_->name),
                       " does not match its checksum: the file was altered, or is another "
                       "checkpoint's");
      }
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const CheckedRange> range_;
  BlockHasher hasher_;
  int64_t block_ = 0;     // The first that has not ended.
  int64_t position_ = 0;  // Everything from that block's start to here is in `hasher_`.
};

// How many runs of adjacent bytes a region has, in C order.
int64_t CountRuns(const Region& region, ShapeView strides, int64_t element_size) {
  int64_t length = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    if (region.extents[axis] > 1 && strides[axis] != length * element_size) break;
    length *= region.extents[axis];
  }
  return region.size() / length;
}

// Reads a region of an array whose `strides`, in bytes, fall from axis to axis. Runs that lie close
// together are read with their gaps, since a page of waste costs less than a system call.
absl::Status ReadRegion(ByteReader& bytes, ShapeView strides, int64_t element_size,
                        const Region& region, char* out) {
  constexpr int64_t kWastePerRun = 4096;
  const int64_t first = OffsetOf(region.offset, strides);
  const int64_t wanted = region.size() * element_size;
  const int64_t runs = CountRuns(region, strides, element_size);
  if (runs == 1) return bytes.Read(first, wanted, out);

  int64_t span = element_size;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    span += (region.extents[axis] - 1) * strides[axis];
  }
  if (span <= kWindowBytes && span - wanted <= (runs - 1) * kWastePerRun) {
    ScratchBuffer buffer;
    char* window = buffer.Reserve(span);
    SW_RETURN_IF_ERROR(bytes.Read(first, span, window));
    CopyElements(element_size, region.extents, window, strides, out,
                 ContiguousStrides(region.extents, element_size));
    return absl::OkStatus();
  }
  size_t axis = 0;
  while (region.extents[axis] == 1) ++axis;
  Region low = region;
  Region high = region;
  low.extents[axis] /= 2;
  high.offset[axis] += low.extents[axis];
  high.extents[axis] -= low.extents[axis];
  SW_RETURN_IF_ERROR(ReadRegion(bytes, strides, element_size, low, out));
  return ReadRegion(bytes, strides, element_size, high, out + low.size() * element_size);
}

absl::Status WriteRegion(const File& file, ShapeView shape, int64_t element_size,
                         const Region& region, const char* data) {
  const Shape strides = ContiguousStrides(shape, element_size);
  return ForEachChunk(region, RunLength(region, shape), [&](const Region& run) {
    const absl::string_view bytes(data, run.size() * element_size);
    data += bytes.size();
    return file.Write(OffsetOf(run.offset, strides), bytes);
  });
}

// The axes in the order that they are stored in: by falling stride.
Shape StoredOrder(ShapeView strides) {
  Shape axes(strides.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) {
    return std::pair(strides[b], a) < std::pair(strides[a], b);
  });
  return axes;
}

Shape Permuted(ShapeView numbers, ShapeView axes) {
  Shape permuted;
  for (const int64_t axis : axes) permuted.push_back(numbers[axis]);
  return permuted;
}

bool IsTransposed(ShapeView shape, ShapeView strides) {
  Shape axes = StoredOrder(strides);
  const auto is_trivial = [&](int64_t axis) { return shape[axis] <= 1; };
  return !std::is_sorted(axes.begin(), std::remove_if(axes.begin(), axes.end(), is_trivial));
}

// A tile that is about as long in the order of `axes` as in C order.
Shape SquareTile(ShapeView shape, ShapeView axes, int64_t max_elements) {
  Shape tile(shape.size(), 1);
  for (bool stored = true; tile != ToShape(shape) && 2 * NumElements(tile) <= max_elements;
       stored = !stored) {
    for (size_t i = shape.size(); i-- > 0;) {
      const size_t axis = stored ? axes[i] : i;
      if (tile[axis] == shape[axis]) continue;
      tile[axis] = std::min(2 * tile[axis], shape[axis]);
      break;
    }
  }
  return tile;
}

void SwapBytes(DType dtype, char* data, int64_t size) {
  const int64_t width = DTypeSize(dtype) / (IsComplex(dtype) ? 2 : 1);
  for (char* at = data; at < data + size; at += width) std::reverse(at, at + width);
}

class StoredReader final : public ArrayReader {
 public:
  StoredReader(const ArraySource& source, std::unique_ptr<ByteReader> bytes, bool seekable,
               const ElementOrder& order)
      : source_(source),
        big_endian_(order.big_endian),
        bytes_(std::move(bytes)),
        seekable_(seekable),
        strides_(order.strides.empty() ? ContiguousStrides(source.shape(), source.element_size())
                                       : order.strides) {}

  absl::Status Read(const Region& region, char* out) override {
    const int64_t size = region.size() * source_.element_size();
    const bool transposed = IsTransposed(source_.shape(), strides_);
    if (!seekable_ && strides_ != ContiguousStrides(source_.shape(), source_.element_size())) {
      SW_RETURN_IF_ERROR(MakeSeekable());
    }
    if (transposed && size == source_.num_bytes() && size <= kInMemoryBytes) {
      SW_RETURN_IF_ERROR(ReadTransposed(region, out));
    } else {
      if (transposed) SW_RETURN_IF_ERROR(TransposeIntoScratch());
      SW_RETURN_IF_ERROR(ReadRegion(*bytes_, strides_, source_.element_size(), region, out));
    }
    if (big_endian_) SwapBytes(source_.spec().dtype, out, size);
    return absl::OkStatus();
  }

  absl::Status Finish() override { return bytes_->Finish(); }

 private:
  absl::Status ReadTransposed(const Region& region, char* out) {
    const int64_t element_size = source_.element_size();
    const Shape axes = StoredOrder(strides_);
    const Region stored = {Permuted(region.offset, axes), Permuted(region.extents, axes)};
    ScratchBuffer buffer;
    char* data = buffer.Reserve(region.size() * element_size);
    SW_RETURN_IF_ERROR(ReadRegion(*bytes_, Permuted(strides_, axes), element_size, stored, data));
    CopyElements(element_size, stored.extents, data,
                 ContiguousStrides(stored.extents, element_size), out,
                 Permuted(ContiguousStrides(region.extents, element_size), axes));
    return absl::OkStatus();
  }

  // Has `fill` write a scratch file, and reads from that from then on.
  absl::Status MoveToScratch(absl::FunctionRef<absl::Status(const File&, char* buffer)> fill) {
    SW_ASSIGN_OR_RETURN(auto file, File::Scratch());
    ScratchBuffer buffer;
    SW_RETURN_IF_ERROR(fill(*file, buffer.Reserve(kTileBytes)));
    SW_RETURN_IF_ERROR(bytes_->Finish());
    bytes_ = std::make_unique<FileReader>(std::move(file), 0);
    seekable_ = true;
    return absl::OkStatus();
  }

  // A strided read may go back, and a deflated stream would start over each time.
  absl::Status MakeSeekable() {
    int64_t span = source_.element_size();
    for (size_t axis = 0; axis < strides_.size(); ++axis) {
      span += (source_.shape()[axis] - 1) * strides_[axis];
    }
    return MoveToScratch([&](const File& file, char* buffer) {
      return ForEachChunk(Region::All({span}), kTileBytes, [&](const Region& run) {
        SW_RETURN_IF_ERROR(bytes_->Read(run.offset[0], run.size(), buffer));
        return file.Write(run.offset[0], absl::string_view(buffer, run.size()));
      });
    });
  }

  absl::Status TransposeIntoScratch() {
    const Shape& shape = source_.shape();
    const Shape tile =
        SquareTile(shape, StoredOrder(strides_), kTileBytes / source_.element_size());
    SW_RETURN_IF_ERROR(MoveToScratch([&](const File& file, char* buffer) {
      return ForEachTile(Region::All(shape), tile, [&](const Region& part) {
        SW_RETURN_IF_ERROR(ReadTransposed(part, buffer));
        return WriteRegion(file, shape, source_.element_size(), part, buffer);
      });
    }));
    strides_ = ContiguousStrides(shape, source_.element_size());
    return absl::OkStatus();
  }

  const ArraySource& source_;
  const bool big_endian_;
  std::unique_ptr<ByteReader> bytes_;
  bool seekable_;
  Shape strides_;  // Of `bytes_`.
};

class StoredSource final : public ArraySource {
 public:
  StoredSource(TensorSpec spec, StoredBytes bytes, ElementOrder order)
      : ArraySource(std::move(spec), std::move(bytes.origin)),
        open_(std::move(bytes.open)),
        seekable_(bytes.seekable),
        order_(std::move(order)) {}

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    SW_ASSIGN_OR_RETURN(auto bytes, open_());
    return std::make_unique<StoredReader>(*this, std::move(bytes), seekable_, order_);
  }

 private:
  const decltype(StoredBytes::open) open_;
  const bool seekable_;
  const ElementOrder order_;
};

}  // namespace

StoredBytes BytesInFile(std::shared_ptr<File> file, int64_t start) {
  std::string origin = file->path();
  return {std::move(origin), [file = std::move(file), start] {
            return std::unique_ptr<ByteReader>(std::make_unique<FileReader>(file, start));
          }};
}

StoredBytes BytesFrom(StoredBytes bytes, int64_t start) {
  bytes.open = [open = bytes.open, start]() -> absl::StatusOr<std::unique_ptr<ByteReader>> {
    SW_ASSIGN_OR_RETURN(auto all, open());
    return std::make_unique<OffsetReader>(std::move(all), start);
  };
  return bytes;
}

Shape FortranStrides(const TensorSpec& spec) {
  const Shape reversed(spec.shape.rbegin(), spec.shape.rend());
  const Shape strides = ContiguousStrides(reversed, DTypeSize(spec.dtype));
  return {strides.rbegin(), strides.rend()};
}

StoredBytes CheckedBytesInFile(std::shared_ptr<File> file, int64_t start, int64_t size,
                               std::string name, std::string checksums, int64_t block_bytes) {
  auto range = std::make_shared<const CheckedRange>(CheckedRange{
      std::move(file), start, size, std::move(name), std::move(checksums), block_bytes});
  return {range->file->path(),
          [range] { return std::unique_ptr<ByteReader>(std::make_unique<CheckedReader>(range)); }};
}

SourcePtr SourceOfBytes(TensorSpec spec, StoredBytes bytes, ElementOrder order) {
  return std::make_shared<StoredSource>(std::move(spec), std::move(bytes), std::move(order));
}

SourcePtr SourceOfReads(TensorSpec spec, std::string origin, ByteFunction read) {
  struct Reader final : ByteReader {
    explicit Reader(ByteFunction function) : read(std::move(function)) {}
    absl::Status Read(int64_t offset, int64_t size, char* out) override {
      return read(offset, size, out);
    }
    const ByteFunction read;
  };
  const auto open = [read = std::move(read)] {
    return std::unique_ptr<ByteReader>(std::make_unique<Reader>(read));
  };
  return SourceOfBytes(std::move(spec), {std::move(origin), open});
}

}  // namespace shardwise
