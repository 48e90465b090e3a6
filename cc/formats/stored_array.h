// An array whose elements lie in a file, or in a member of an archive.

#ifndef SHARDWISE_CC_FORMATS_STORED_ARRAY_H_
#define SHARDWISE_CC_FORMATS_STORED_ARRAY_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/formats/source.h"
#include "cc/fs/file.h"

namespace shardwise {

// One pass over an array's bytes. As with an ArrayReader, trust them only after Finish.
class ByteReader {
 public:
  virtual ~ByteReader() = default;
  virtual absl::Status Read(int64_t offset, int64_t size, char* out) = 0;
  virtual absl::Status Finish() { return absl::OkStatus(); }
};

struct StoredBytes {
  std::string origin;
  std::function<absl::StatusOr<std::unique_ptr<ByteReader>>()> open;
  bool seekable = true;  // If not, going back means starting over.
};

// The bytes of `file` from `start` on.
StoredBytes BytesInFile(std::shared_ptr<File> file, int64_t start);

// Leaves out the first `start` bytes.
StoredBytes BytesFrom(StoredBytes bytes, int64_t start);

// The `size` bytes of the tensor `name`. Each block that a reader touches is compared with its part
// of `checksums`, which has ChecksumLength(size, block_bytes) digits.
StoredBytes CheckedBytesInFile(std::shared_ptr<File> file, int64_t start, int64_t size,
                               std::string name, std::string checksums, int64_t block_bytes);

struct ElementOrder {
  Shape strides;  // In bytes, and not negative. Empty means C order.
  bool big_endian = false;
};

Shape FortranStrides(const TensorSpec& spec);

SourcePtr SourceOfBytes(TensorSpec spec, StoredBytes bytes, ElementOrder order = {});

// An array in C order, whose bytes `read` gives. That must be thread-safe.
using ByteFunction = std::function<absl::Status(int64_t offset, int64_t size, char* out)>;
SourcePtr SourceOfReads(TensorSpec spec, std::string origin, ByteFunction read);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_STORED_ARRAY_H_
