// NumPy's .npy format, versions 1 to 3.
//
// Every error names the file: NOT_FOUND, DATA_LOSS if it is damaged, INVALID_ARGUMENT for pickled,
// record and text arrays. NumPy stores bfloat16 and float8 as untyped bytes. `untyped` says which
// dtype those have; without it they are an error.

#ifndef SHARDWISE_CC_FORMATS_NPY_H_
#define SHARDWISE_CC_FORMATS_NPY_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/formats/stored_array.h"

namespace shardwise {

inline constexpr absl::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  ElementOrder order() const {
    return {fortran_order ? FortranStrides({dtype, shape}) : Shape(), big_endian};
  }

  DType dtype = DType::kUint8;
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  bool untyped = false;     // Whether `dtype` is the one that the caller stated.
  int64_t data_offset = 0;  // Where the elements start, in bytes.
  int64_t data_bytes = 0;
};

// Reads the header, and checks that the file is long enough for it.
absl::StatusOr<NpyHeader> ReadNpyHeader(const std::string& path,
                                        std::optional<DType> untyped = std::nullopt);

// The same for the `size` bytes of a file or an archive's member that is called `origin`.
absl::StatusOr<NpyHeader> ReadNpyHeader(ByteReader& bytes, int64_t size, absl::string_view origin,
                                        std::optional<DType> untyped);

// The array as a read-only tensor over a memory map, which lasts as long as the tensor and its
// views and holds no file descriptor. The file must not be cut short meanwhile. Fortran order shows
// in the strides. A big-endian file cannot be mapped, so it is converted into memory.
absl::StatusOr<Tensor> MapNpy(const std::string& path, std::optional<DType> untyped = std::nullopt);

// What comes before the elements of a little-endian array in C order.
std::string FormatNpyHeader(const TensorSpec& spec);

// Whether NumPy has no type for `dtype`.
bool IsUntypedInNpy(DType dtype);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_NPY_H_
