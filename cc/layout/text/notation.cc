#include "cc/layout/text/notation.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/layout/text/names.h"

namespace shardwise {
namespace {

constexpr char kOptionMarks[] = "@/~[";
constexpr char kReserved[] = "@/~[]+;:%# ";

void AppendName(std::string* out, const std::string& name) {
  for (const char c : name) {
    if (name == "-" || absl::StrContains(kReserved, c)) {
      absl::StrAppend(out, "%", absl::Hex(c, absl::kZeroPad2));
    } else {
      out->push_back(c);
    }
  }
}

absl::StatusOr<std::string> ParseName(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.empty()) return InvalidArgument("a mesh dimension is missing; '-' means unsharded");
  std::string name;
  for (size_t i = 0; i < text.size(); ++i) {
    int code = static_cast<unsigned char>(text[i]);
    if (code == '%') {
      const absl::string_view digits = text.substr(i + 1, 2);
      if (digits.size() != 2 || !absl::ascii_isxdigit(digits[0]) ||
          !absl::ascii_isxdigit(digits[1]) || !absl::SimpleHexAtoi(digits, &code)) {
        return InvalidArgument("two hexadecimal digits must follow '%' in ", Quote(text));
      }
      i += 2;
    }
    name.push_back(static_cast<char>(code));
  }
  return name;
}

absl::StatusOr<std::vector<std::string>> ParseNames(absl::string_view text) {
  std::vector<std::string> names;
  if (absl::StripAsciiWhitespace(text) == "-") return names;
  for (const absl::string_view word : absl::StrSplit(text, '+')) {
    SW_ASSIGN_OR_RETURN(names.emplace_back(), ParseName(word));
  }
  return names;
}

absl::Status ParseOption(char mark, absl::string_view value, AxisLayout& axis) {
  if (mark == '[' && !absl::ConsumeSuffix(&value, "]")) {
    return InvalidArgument("sizes are written [7:3]");
  }
  if (value.empty()) return InvalidArgument("nothing follows '", std::string(1, mark), "'");
  if (mark == '~') {
    SW_ASSIGN_OR_RETURN(axis.split, ParseSplitRule(value));
  } else if (mark == '/') {
    SW_ASSIGN_OR_RETURN(axis.unit, ParseCount(value));
  } else {
    std::vector<int64_t>& counts = mark == '@' ? axis.segments : axis.sizes;
    SW_ASSIGN_OR_RETURN(counts, ParseCounts(value, ':'));
  }
  return absl::OkStatus();
}

absl::StatusOr<AxisLayout> ParseAxis(absl::string_view text, SplitRule default_split) {
  AxisLayout axis;
  axis.split = default_split;
  size_t at = text.find_first_of(kOptionMarks);
  SW_ASSIGN_OR_RETURN(axis.dims, ParseNames(text.substr(0, at)));
  while (at != absl::string_view::npos) {
    const char mark = text[at];
    if (text.rfind(mark) != at) return InvalidArgument("'", text.substr(at, 1), "' is repeated");
    text.remove_prefix(at + 1);
    at = text.find_first_of(kOptionMarks);
    SW_RETURN_IF_ERROR(ParseOption(mark, absl::StripAsciiWhitespace(text.substr(0, at)), axis));
  }
  return axis;
}

absl::StatusOr<LayoutSpec> ParseSpecText(absl::string_view text, SplitRule default_split) {
  LayoutSpec spec;
  const absl::string_view axes = text.substr(0, text.find(';'));
  if (!absl::StripAsciiWhitespace(axes).empty()) {
    for (const absl::string_view entry : absl::StrSplit(axes, ',')) {
      SW_ASSIGN_OR_RETURN(spec.axes.emplace_back(), ParseAxis(entry, default_split));
    }
  }
  if (axes.size() < text.size()) {
    const std::vector<absl::string_view> words = absl::StrSplit(text.substr(axes.size() + 1), ':');
    if (words.size() != 2) return InvalidArgument("a partial value is written ;sum:x");
    SW_ASSIGN_OR_RETURN(spec.partial.op, ParsePartialOp(absl::StripAsciiWhitespace(words[0])));
    SW_ASSIGN_OR_RETURN(spec.partial.dims, ParseNames(words[1]));
  }
  return spec;
}

void AppendAxis(std::string* out, const AxisLayout& axis) {
  absl::StrAppend(out, axis.dims.empty() ? "-" : absl::StrJoin(axis.dims, "+", AppendName));
  if (!axis.sizes.empty()) absl::StrAppend(out, "[", absl::StrJoin(axis.sizes, ":"), "]");
  if (!axis.segments.empty()) absl::StrAppend(out, "@", absl::StrJoin(axis.segments, ":"));
  if (axis.unit != 1) absl::StrAppend(out, "/", axis.unit);
  if (axis.split != SplitRule::kEven) absl::StrAppend(out, "~", SplitRuleName(axis.split));
}

absl::StatusOr<MeshDim> ParseMeshDim(absl::string_view text) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, '=');
  if (words.size() != 2 || absl::StripAsciiWhitespace(words[0]).empty()) {
    return InvalidArgument("write NAME=SIZE for each dimension, as in x=2,y=4");
  }
  MeshDim dim;
  SW_ASSIGN_OR_RETURN(dim.name, ParseName(words[0]));
  SW_ASSIGN_OR_RETURN(dim.size, ParseCount(absl::StripAsciiWhitespace(words[1])));
  return dim;
}

}  // namespace

absl::StatusOr<std::vector<MeshDim>> ParseMeshDims(absl::string_view text) {
  std::vector<MeshDim> dims;
  for (const absl::string_view entry : absl::StrSplit(text, ',')) {
    absl::StatusOr<MeshDim> dim = ParseMeshDim(entry);
    if (!dim.ok()) return Annotate(dim.status(), absl::StrCat("bad mesh ", Quote(text)));
    dims.push_back(*std::move(dim));
  }
  SW_RETURN_IF_ERROR(CheckedMeshSize(dims).status());
  return dims;
}

absl::StatusOr<Mesh> ParseMesh(absl::string_view text) {
  SW_ASSIGN_OR_RETURN(std::vector<MeshDim> dims, ParseMeshDims(text));
  return Mesh::Create(std::move(dims));
}

std::string FormatMeshDims(absl::Span<const MeshDim> dims) {
  return absl::StrJoin(dims, ",", [](std::string* out, const MeshDim& dim) {
    AppendName(out, dim.name);
    absl::StrAppend(out, "=", dim.size);
  });
}

absl::StatusOr<LayoutSpec> ParseSpec(absl::string_view text, SplitRule default_split) {
  if (SplitRuleName(default_split).empty()) {
    return InvalidArgument("there is no split rule ", static_cast<int>(default_split));
  }
  absl::StatusOr<LayoutSpec> spec = ParseSpecText(text, default_split);
  if (!spec.ok()) return Annotate(spec.status(), absl::StrCat("bad spec ", Quote(text)));
  return spec;
}

absl::StatusOr<Layout> ParseLayout(absl::string_view spec, const Mesh& mesh,
                                   SplitRule default_split) {
  SW_ASSIGN_OR_RETURN(LayoutSpec parsed, ParseSpec(spec, default_split));
  return Layout::Create(std::move(parsed.axes), mesh, std::move(parsed.partial));
}

std::string FormatSpec(const Layout& layout) {
  std::string text = absl::StrJoin(layout.axes(), ",", AppendAxis);
  if (layout.is_partial()) {
    absl::StrAppend(&text, ";", PartialOpName(layout.partial().op), ":",
                    absl::StrJoin(layout.partial().dims, "+", AppendName));
  }
  return text;
}

}  // namespace shardwise
