// A file is the magic string, two version bytes, the header's length (two bytes in version 1, four
// later), and the header: a Python dict literal of 'descr', 'fortran_order' and 'shape'.

#include "cc/formats/npy.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/formats/endian.h"
#include "cc/formats/limits.h"
#include "cc/formats/stored_array.h"
#include "cc/fs/file.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

std::string CodeOf(DType dtype) {
  const char kind = IsUntypedInNpy(dtype) ? 'V' : "biufc"[static_cast<int>(InfoOf(dtype).kind)];
  return kind + absl::StrCat(DTypeSize(dtype));
}

// NumPy writes "f4", but the format allows whatever numpy.dtype takes, such as "f" or "float32".
// Codes whose size depends on the writer's machine, such as "l", stay unknown.
std::string SpellOut(absl::string_view type) {
  constexpr absl::string_view kLetters = "?bBhHiIqQefdFD";
  constexpr const char* kCodes[] = {"b1", "i1", "u1", "i2", "u2", "i4", "u4",
                                    "i8", "u8", "f2", "f4", "f8", "c8", "c16"};
  if (type.size() == 1 && absl::StrContains(kLetters, type)) return kCodes[kLetters.find(type)];
  for (const DTypeInfo& info : kDTypes) {
    if (type == DTypeName(info.dtype)) return CodeOf(info.dtype);
  }
  return std::string(type);
}

// The part of Python's literal syntax that headers use. A method that fails returns nothing.
class LiteralParser {
 public:
  explicit LiteralParser(absl::string_view text) : rest_(text) {}

  bool Take(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }
  bool AtEnd() const { return absl::StripLeadingAsciiWhitespace(rest_).empty(); }

  std::optional<absl::string_view> String() {
    char quote = '\'';
    if (!Take("'")) {
      quote = '"';
      if (!Take("\"")) return std::nullopt;
    }
    const size_t end = rest_.find(quote);
    if (end == absl::string_view::npos) return std::nullopt;
    const absl::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> Bool() {
    if (Take("True")) return true;
    return Take("False") ? std::optional(false) : std::nullopt;
  }

  std::optional<Shape> Tuple() {
    if (!Take("(")) return std::nullopt;
    Shape numbers;
    bool comma = true;
    while (!Take(")")) {
      const size_t digits = std::min(rest_.find_first_not_of("0123456789"), rest_.size());
      int64_t number = 0;
      if (!comma || !absl::SimpleAtoi(rest_.substr(0, digits), &number)) return std::nullopt;
      numbers.push_back(number);
      rest_.remove_prefix(digits);
      Take("L");  // As Python 2 wrote them.
      comma = Take(",");
    }
    if (numbers.size() == 1 && !comma) return std::nullopt;  // "(3)" is no tuple.
    return numbers;
  }

 private:
  absl::string_view rest_;
};

absl::Status ParseDescr(absl::string_view descr, std::optional<DType> untyped, NpyHeader& header) {
  absl::string_view type = descr;
  if (!type.empty() && absl::StrContains("<>|=", type.front())) type.remove_prefix(1);
  if (absl::StartsWith(type, "O")) {
    return InvalidArgument("it holds pickled Python objects, which are never loaded");
  }
  const std::string spelled = SpellOut(type);
  type = spelled;
  if (type == "V1" || type == "V2" || type == "f1") {  // ml_dtypes writes the last for float8_e5m2.
    const int64_t size = type.back() - '0';
    if (!untyped) {
      return InvalidArgument("its ", size, "-byte elements are untyped; state their dtype, as in ",
                             "--dtype ", size == 2 ? "bfloat16" : "float8_e4m3fn");
    }
    if (DTypeSize(*untyped) != size) {
      return InvalidArgument("its untyped ", size, "-byte elements cannot be ",
                             DTypeName(*untyped));
    }
    header.dtype = *untyped;
    header.untyped = true;
  } else {
    const auto* known = std::find_if(std::begin(kDTypes), std::end(kDTypes),
                                     [&](const auto& info) { return type == CodeOf(info.dtype); });
    if (known == std::end(kDTypes)) {
      return InvalidArgument("its dtype ", QuoteName(descr), " is not supported; numbers are");
    }
    header.dtype = known->dtype;
  }
  header.big_endian = descr.front() == '>' && DTypeSize(header.dtype) > 1;
  return absl::OkStatus();
}

absl::Status ParseDict(absl::string_view text, std::optional<DType> untyped, NpyHeader& header) {
  absl::Status malformed = absl::DataLossError("its .npy header is malformed");
  LiteralParser parser(text);
  if (!parser.Take("{")) return malformed;
  std::optional<absl::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  for (bool comma = true; !parser.Take("}"); comma = parser.Take(",")) {
    const std::optional<absl::string_view> key = parser.String();
    if (!comma || !key || !parser.Take(":")) return malformed;
    bool parsed = false;
    if (*key == "descr" && !descr) {
      if (parser.Take("[")) return InvalidArgument("record arrays are not supported");
      parsed = (descr = parser.String()).has_value();
    } else if (*key == "fortran_order" && !fortran_order.has_value()) {
      parsed = (fortran_order = parser.Bool()).has_value();
    } else if (*key == "shape" && !shape) {
      parsed = (shape = parser.Tuple()).has_value();
    }
    if (!parsed) return malformed;
  }
  if (!parser.AtEnd() || !descr || !fortran_order.has_value() || !shape) return malformed;
  SW_RETURN_IF_ERROR(ParseDescr(*descr, untyped, header));
  header.fortran_order = *fortran_order;
  header.shape = *std::move(shape);
  SW_ASSIGN_OR_RETURN(header.data_bytes, CheckedByteSize(header.shape, DTypeSize(header.dtype)));
  return absl::OkStatus();
}

absl::StatusOr<NpyHeader> ReadHeaderOf(const std::shared_ptr<File>& file,
                                       std::optional<DType> untyped) {
  SW_ASSIGN_OR_RETURN(const auto bytes, BytesInFile(file, 0).open());
  return ReadNpyHeader(*bytes, file->size(), file->path(), untyped);
}

}  // namespace

bool IsUntypedInNpy(DType dtype) {
  return dtype == DType::kBfloat16 || (IsFloat(dtype) && DTypeSize(dtype) == 1);
}

absl::StatusOr<NpyHeader> ReadNpyHeader(ByteReader& bytes, int64_t size, absl::string_view origin,
                                        std::optional<DType> untyped) {
  NpyHeader header;
  const auto next = [&](int64_t count) -> absl::StatusOr<std::string> {
    if (count > size - header.data_offset) return Damaged(origin, "the .npy header is cut short");
    std::string text(count, '\0');
    SW_RETURN_IF_ERROR(bytes.Read(header.data_offset, count, text.data()));
    header.data_offset += count;
    return text;
  };
  SW_ASSIGN_OR_RETURN(const std::string magic, next(kNpyMagic.size()));
  if (magic != kNpyMagic) return Damaged(origin, "not a .npy file");
  SW_ASSIGN_OR_RETURN(const std::string version, next(2));
  const int major = static_cast<uint8_t>(version[0]);
  const int minor = static_cast<uint8_t>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    return Error(absl::StatusCode::kUnimplemented, origin, ": .npy version ", major, ".", minor,
                 " is not supported; 1.0, 2.0 and 3.0 are");
  }
  SW_ASSIGN_OR_RETURN(const std::string length_bytes, next(major == 1 ? 2 : 4));
  const auto length = static_cast<int64_t>(FromLittleEndian(length_bytes));
  if (length > kMaxNpyHeaderBytes) {
    return Damaged(origin, "a header of ", length, " bytes is past the limit of ",
                   kMaxNpyHeaderBytes);
  }
  SW_ASSIGN_OR_RETURN(const std::string text, next(length));
  SW_RETURN_IF_ERROR(Annotate(ParseDict(text, untyped, header), origin));
  if (header.data_bytes > size - header.data_offset) {
    return Damaged(origin, "cut short: ", TensorSpec{header.dtype, header.shape}.ToString(),
                   " takes ", header.data_bytes, " bytes, and there are ",
                   size - header.data_offset);
  }
  return header;
}

absl::StatusOr<NpyHeader> ReadNpyHeader(const std::string& path, std::optional<DType> untyped) {
  SW_ASSIGN_OR_RETURN(const auto file, File::Open(path));
  return ReadHeaderOf(file, untyped);
}

absl::StatusOr<Tensor> MapNpy(const std::string& path, std::optional<DType> untyped) {
  SW_ASSIGN_OR_RETURN(const auto file, File::Open(path));
  SW_ASSIGN_OR_RETURN(const NpyHeader header, ReadHeaderOf(file, untyped));
  if (header.big_endian) {
    const SourcePtr source = SourceOfBytes({header.dtype, header.shape},
                                           BytesInFile(file, header.data_offset), header.order());
    SW_ASSIGN_OR_RETURN(const Tensor converted, ReadTensor(*source));
    return converted.AsReadOnly();
  }
  Shape strides;
  if (header.fortran_order) {
    strides = ContiguousStrides(Shape(header.shape.rbegin(), header.shape.rend()),
                                DTypeSize(header.dtype));
    std::reverse(strides.begin(), strides.end());
  }
  SW_ASSIGN_OR_RETURN(const auto map, file->Map());
  return Tensor::Wrap(header.dtype, header.shape, strides, map.get() + header.data_offset, map,
                      /*read_only=*/true);
}

std::string FormatNpyHeader(const TensorSpec& spec) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefixBytes = 10;
  const int64_t size = DTypeSize(spec.dtype);
  std::string dict =
      absl::StrCat("{'descr': '", size == 1 ? "|" : "<", CodeOf(spec.dtype),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(spec.shape, ", "),
                   spec.shape.size() == 1 ? "," : "", "), }");
  dict.append(kAlignment - 1 - (kPrefixBytes + dict.size()) % kAlignment, ' ');
  dict += '\n';
  return absl::StrCat(kNpyMagic, ToLittleEndian(1, 2), ToLittleEndian(dict.size(), 2), dict);
}

}  // namespace shardwise
