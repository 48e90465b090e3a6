// A .npy or .npz file. An input that starts with '{' is a header's line and then the elements, so
// that the header can change its length.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "cc/formats/endian.h"
#include "cc/formats/npy.h"
#include "cc/formats/stored_array.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr char kName[] = "fuzzed.npy";

// The elements in C order and little-endian, one at a time.
std::string ReadNaively(const std::string& file, std::optional<DType> untyped) {
  const auto reader = SW_MUST(BytesInFile(File::FromMemory(kName, file), 0).open());
  const NpyHeader header =
      SW_MUST(ReadNpyHeader(*reader, static_cast<int64_t>(file.size()), kName, untyped));
  const int64_t size = DTypeSize(header.dtype);
  const int64_t word = IsComplex(header.dtype) ? size / 2 : size;
  std::string elements;
  for (int64_t index = 0; index < header.data_bytes / size; ++index) {
    int64_t in_fortran_order = 0;
    int64_t rest = index;
    for (size_t axis = header.shape.size(); axis-- > 0; rest /= header.shape[axis]) {
      in_fortran_order = in_fortran_order * header.shape[axis] + rest % header.shape[axis];
    }
    const int64_t start =
        header.data_offset + (header.fortran_order ? in_fortran_order : index) * size;
    for (int64_t at = start; at < start + size; at += word) {
      elements.append(file, at, word);
      if (header.big_endian) std::reverse(elements.end() - word, elements.end());
    }
  }
  return elements;
}

absl::Status Read(const std::string& file) {
  OpenOptions options;
  options.untyped = DType::kBfloat16;
  SW_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpointInMemory(kName, file, options));
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, ReadEveryWay(checkpoint));
  if (checkpoint.format == Format::kSafetensors) return absl::OkStatus();
  if (checkpoint.format == Format::kNpy) {
    SW_LAW(tensors[0].bytes() == ReadNaively(file, options.untyped), "it was misread");
  }
  for (const Tensor& tensor : tensors) {
    const std::string written = absl::StrCat(FormatNpyHeader(tensor.spec()), tensor.bytes());
    const Tensor again =
        SW_MUST(SW_MUST(OpenCheckpointInMemory(kName, written, options)).Read("fuzzed"));
    SW_LAW(Dump(Value(again)) == Dump(Value(tensor)), written);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FuzzNpy(absl::string_view input) {
  std::string prefix;
  if (absl::StartsWith(input, "{")) {
    const size_t length = std::min(input.find('\n'), input.size() - 1) + 1;
    prefix = absl::StrCat(kNpyMagic, ToLittleEndian(2, 2), ToLittleEndian(length, 4));
  }
  return CheckRefusal(Read(absl::StrCat(prefix, input)), kName);
}

}  // namespace shardwise::fuzz
