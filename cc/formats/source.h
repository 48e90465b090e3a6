// An array that can be read a region at a time, wherever it is: in memory, in a file, in the
// shards of a folder or on a server. Everything that is written to a file comes from one.

#ifndef SHARDWISE_CC_FORMATS_SOURCE_H_
#define SHARDWISE_CC_FORMATS_SOURCE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/formats/progress.h"
#include "cc/formats/region.h"

namespace shardwise {

// One pass over an array, by one thread. Regions may come in any order, but C order is fastest.
//
// Checksums cover blocks, and a region may end inside one. So what Read gives is not to be trusted
// until Finish has succeeded.
class ArrayReader {
 public:
  virtual ~ArrayReader() = default;

  // Fills `out` with the elements of `region`, which is not empty, in C order.
  virtual absl::Status Read(const Region& region, char* out) = 0;
  virtual absl::Status Finish() { return absl::OkStatus(); }
};

// Immutable and thread-safe.
class ArraySource {
 public:
  // `origin` says where the array is, for messages.
  ArraySource(TensorSpec spec, std::string origin)
      : spec_(std::move(spec)), origin_(std::move(origin)) {}
  virtual ~ArraySource() = default;

  const TensorSpec& spec() const { return spec_; }
  const Shape& shape() const { return spec_.shape; }
  int64_t element_size() const { return DTypeSize(spec_.dtype); }
  int64_t num_bytes() const { return NumElements(shape()) * element_size(); }
  const std::string& origin() const { return origin_; }

  // How many pieces it was put together from.
  virtual int64_t num_parts() const { return 1; }

  // The reader must not outlive this source.
  virtual absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const = 0;

 private:
  const TensorSpec spec_;
  const std::string origin_;
};

using SourcePtr = std::shared_ptr<const ArraySource>;

// Shares the tensor's memory.
SourcePtr SourceOfTensor(Tensor tensor);

// A reader that keeps its source alive.
absl::StatusOr<std::unique_ptr<ArrayReader>> NewOwningReader(SourcePtr source);

// Reads `region` in chunks that follow each other in C order, and finishes the reader.
using ChunkVisitor = absl::FunctionRef<absl::Status(const Region& chunk, const char* data)>;
absl::Status ReadChunks(const ArraySource& source, const Region& region, int64_t chunk_bytes,
                        Progress& progress, ChunkVisitor visit);

// The whole array in new memory, checked.
absl::StatusOr<Tensor> ReadTensor(const ArraySource& source, Progress& progress);
absl::StatusOr<Tensor> ReadTensor(const ArraySource& source);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_SOURCE_H_
