#include "cc/formats/source.h"

#include "cc/base/status.h"

namespace shardwise {
namespace {

class TensorReader final : public ArrayReader {
 public:
  explicit TensorReader(Tensor tensor) : tensor_(std::move(tensor)) {}

  absl::Status Read(const Region& region, char* out) override {
    const int64_t size = tensor_.element_size();
    const Shape& strides = tensor_.byte_strides();
    CopyElements(size, region.extents, tensor_.data() + OffsetOf(region.offset, strides), strides,
                 out, ContiguousStrides(region.extents, size));
    return absl::OkStatus();
  }

 private:
  const Tensor tensor_;
};

class TensorSource final : public ArraySource {
 public:
  explicit TensorSource(Tensor tensor)
      : ArraySource(tensor.spec(), "memory"), tensor_(std::move(tensor)) {}

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    return std::make_unique<TensorReader>(tensor_);
  }

 private:
  const Tensor tensor_;
};

class OwningReader final : public ArrayReader {
 public:
  OwningReader(SourcePtr source, std::unique_ptr<ArrayReader> reader)
      : source_(std::move(source)), reader_(std::move(reader)) {}

  absl::Status Read(const Region& region, char* out) override { return reader_->Read(region, out); }
  absl::Status Finish() override { return reader_->Finish(); }

 private:
  const SourcePtr source_;
  const std::unique_ptr<ArrayReader> reader_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ArrayReader>> NewOwningReader(SourcePtr source) {
  SW_ASSIGN_OR_RETURN(auto reader, source->NewReader());
  return std::make_unique<OwningReader>(std::move(source), std::move(reader));
}

SourcePtr SourceOfTensor(Tensor tensor) {
  return std::make_shared<TensorSource>(std::move(tensor));
}

absl::Status ReadChunks(const ArraySource& source, const Region& region, int64_t chunk_bytes,
                        Progress& progress, ChunkVisitor visit) {
  SW_ASSIGN_OR_RETURN(const auto reader, source.NewReader());
  ScratchBuffer buffer;
  const int64_t element_size = source.element_size();
  SW_RETURN_IF_ERROR(ForEachChunk(region, chunk_bytes / element_size, [&](const Region& chunk) {
    const int64_t bytes = chunk.size() * element_size;
    char* data = buffer.Reserve(bytes);
    SW_RETURN_IF_ERROR(reader->Read(chunk, data));
    SW_RETURN_IF_ERROR(visit(chunk, data));
    return progress.Advance(bytes);
  }));
  return reader->Finish();
}

absl::StatusOr<Tensor> ReadTensor(const ArraySource& source, Progress& progress) {
  constexpr int64_t kChunkBytes = int64_t{16} << 20;
  absl::StatusOr<Tensor> tensor = Tensor::Allocate(source.spec().dtype, source.shape());
  SW_RETURN_IF_ERROR(Annotate(tensor.status(), source.origin()));
  SW_ASSIGN_OR_RETURN(const auto reader, source.NewReader());
  const auto read = [&](const Region& chunk) {
    char* out = tensor->data() + OffsetOf(chunk.offset, tensor->byte_strides());
    SW_RETURN_IF_ERROR(reader->Read(chunk, out));
    return progress.Advance(chunk.size() * source.element_size());
  };
  SW_RETURN_IF_ERROR(
      ForEachChunk(Region::All(source.shape()), kChunkBytes / source.element_size(), read));
  SW_RETURN_IF_ERROR(reader->Finish());
  return tensor;
}

absl::StatusOr<Tensor> ReadTensor(const ArraySource& source) {
  Progress unwatched;
  return ReadTensor(source, unwatched);
}

}  // namespace shardwise
