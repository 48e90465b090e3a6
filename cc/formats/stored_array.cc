// Checksums are verified as the bytes go by: a reader hashes from the start of the block that it is
// in, and completes that block before it leaves. Reading in order therefore reads nothing twice.
//
// C-order chunks of a Fortran-order file would each touch all of the file. So such an array is
// first transposed, in square tiles, into a scratch file, and time stays linear in its size.

#include "cc/formats/stored_array.h"

#include <algorithm>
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

// Reads a region of an array in C order. Runs that lie close together are read with their gaps,
// since a page of waste costs less than a system call.
absl::Status ReadRegion(ByteReader& bytes, ShapeView shape, int64_t element_size,
                        const Region& region, char* out) {
  constexpr int64_t kWastePerRun = 4096;
  const Shape strides = ContiguousStrides(shape, element_size);
  const int64_t first = OffsetOf(region.offset, strides);
  const int64_t wanted = region.size() * element_size;
  const int64_t runs = region.size() / RunLength(region, shape);
  if (runs == 1) return bytes.Read(first, wanted, out);

  int64_t span = element_size;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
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
  SW_RETURN_IF_ERROR(ReadRegion(bytes, shape, element_size, low, out));
  return ReadRegion(bytes, shape, element_size, high, out + low.size() * element_size);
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

Shape Reversed(ShapeView numbers) { return {numbers.rbegin(), numbers.rend()}; }

// A tile that is about as long in Fortran order as in C order.
Shape SquareTile(ShapeView shape, int64_t max_elements) {
  Shape tile(shape.size(), 1);
  for (bool front = true; tile != ToShape(shape) && 2 * NumElements(tile) <= max_elements;
       front = !front) {
    size_t axis = front ? 0 : shape.size() - 1;
    while (tile[axis] == shape[axis]) axis = front ? axis + 1 : axis - 1;
    tile[axis] = std::min(2 * tile[axis], shape[axis]);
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
        order_(order),
        bytes_(std::move(bytes)),
        seekable_(seekable),
        transposed_(order.fortran && std::count_if(source.shape().begin(), source.shape().end(),
                                                   [](int64_t extent) { return extent > 1; }) > 1) {
  }

  absl::Status Read(const Region& region, char* out) override {
    const int64_t size = region.size() * source_.element_size();
    if (transposed_ && size == source_.num_bytes() && size <= kInMemoryBytes) {
      SW_RETURN_IF_ERROR(ReadTransposed(region, out));
    } else {
      if (transposed_) SW_RETURN_IF_ERROR(TransposeIntoScratch());
      SW_RETURN_IF_ERROR(ReadRegion(*bytes_, source_.shape(), source_.element_size(), region, out));
    }
    if (order_.big_endian) SwapBytes(source_.spec().dtype, out, size);
    return absl::OkStatus();
  }

  absl::Status Finish() override { return bytes_->Finish(); }

 private:
  absl::Status ReadTransposed(const Region& region, char* out) {
    const int64_t element_size = source_.element_size();
    const Region stored = {Reversed(region.offset), Reversed(region.extents)};
    ScratchBuffer buffer;
    char* data = buffer.Reserve(region.size() * element_size);
    SW_RETURN_IF_ERROR(ReadRegion(*bytes_, Reversed(source_.shape()), element_size, stored, data));
    CopyElements(element_size, region.extents, data,
                 Reversed(ContiguousStrides(stored.extents, element_size)), out,
                 ContiguousStrides(region.extents, element_size));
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

  absl::Status TransposeIntoScratch() {
    if (!seekable_) {
      SW_RETURN_IF_ERROR(MoveToScratch([&](const File& file, char* buffer) {
        return ForEachChunk(Region::All({source_.num_bytes()}), kTileBytes, [&](const Region& run) {
          SW_RETURN_IF_ERROR(bytes_->Read(run.offset[0], run.size(), buffer));
          return file.Write(run.offset[0], absl::string_view(buffer, run.size()));
        });
      }));
    }
    const Shape& shape = source_.shape();
    const Shape tile = SquareTile(shape, kTileBytes / source_.element_size());
    SW_RETURN_IF_ERROR(MoveToScratch([&](const File& file, char* buffer) {
      return ForEachTile(Region::All(shape), tile, [&](const Region& part) {
        SW_RETURN_IF_ERROR(ReadTransposed(part, buffer));
        return WriteRegion(file, shape, source_.element_size(), part, buffer);
      });
    }));
    transposed_ = false;
    return absl::OkStatus();
  }

  const ArraySource& source_;
  const ElementOrder order_;
  std::unique_ptr<ByteReader> bytes_;
  bool seekable_;
  bool transposed_;  // Whether `bytes_` are in Fortran order.
};

class StoredSource final : public ArraySource {
 public:
  StoredSource(TensorSpec spec, StoredBytes bytes, ElementOrder order)
      : ArraySource(std::move(spec), std::move(bytes.origin)),
        open_(std::move(bytes.open)),
        seekable_(bytes.seekable),
        order_(order) {}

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

StoredBytes CheckedBytesInFile(std::shared_ptr<File> file, int64_t start, int64_t size,
                               std::string name, std::string checksums, int64_t block_bytes) {
  auto range = std::make_shared<const CheckedRange>(CheckedRange{
      std::move(file), start, size, std::move(name), std::move(checksums), block_bytes});
  return {range->file->path(),
          [range] { return std::unique_ptr<ByteReader>(std::make_unique<CheckedReader>(range)); }};
}

SourcePtr SourceOfBytes(TensorSpec spec, StoredBytes bytes, ElementOrder order) {
  return std::make_shared<StoredSource>(std::move(spec), std::move(bytes), order);
}

}  // namespace shardwise
