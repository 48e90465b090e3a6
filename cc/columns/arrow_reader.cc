// Each array is asked for some of its rows: a range, which it can share, or a list, which it
// copies. A list, a dictionary or a struct turns its own rows into those of its children. A null,
// of the array or of a parent, is a negative entry in the list, and is filled where the values are.

#include "cc/columns/arrow_reader.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/columns/arrow_formats.h"
#include "cc/columns/leaf_spec.h"
#include "cc/columns/ragged.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"

namespace shardwise::arrow {
namespace {

// In a list of rows, kNull takes the column's fill, and kNull - 1 - k item k of a list's fill.
constexpr int64_t kNull = -1;
constexpr int64_t kMaxRows = int64_t{1} << 56;

struct Rows {
  static Rows Range(int64_t begin, int64_t count) { return {begin, count, std::nullopt}; }
  static Rows List(std::vector<int64_t> rows) {
    const auto count = static_cast<int64_t>(rows.size());
    return {0, count, std::move(rows)};
  }

  int64_t operator[](int64_t i) const { return listed ? (*listed)[i] : begin + i; }

  int64_t begin;
  int64_t count;
  std::optional<std::vector<int64_t>> listed;
};

struct Fill {
  // For a null, and then for each item of an enclosing list's fill.
  std::vector<Value> values = {Value()};
  bool named = false;  // It was given for this very column, so it is an error if it does not fit.
};

// An array with its type, and its place among the columns.
struct Node {
  const ArrowSchema& schema;
  const ArrowArray& array;
  std::string name;
  Fill fill;
  int depth = 0;
  bool in_map = false;  // It is the struct of a map's entries.

  absl::string_view format() const { return schema.format; }
  const char* buffer(int64_t which) const {
    return which < array.n_buffers ? static_cast<const char*>(array.buffers[which]) : nullptr;
  }
  template <typename T>
  T Load(int64_t which, int64_t index) const {
    T value;
    std::memcpy(&value, buffer(which) + index * sizeof(T), sizeof(T));
    return value;
  }
  int64_t LoadOffset(int64_t which, int64_t index, bool wide) const {
    return wide ? Load<int64_t>(which, index) : Load<int32_t>(which, index);
  }
  bool Bit(int64_t which, int64_t index) const {
    return (Load<uint8_t>(which, index / 8) >> (index % 8) & 1) != 0;
  }

  std::string label() const { return name.empty() ? "the Arrow array" : "column '" + name + "'"; }
  absl::Status Damaged(absl::string_view why) const {
    return InvalidArgument(label(), " is not valid Arrow: ", why);
  }
  absl::Status Misfit(const Value& given) const {
    return InvalidArgument("the fill ", given.ToString(), " does not fit ", label());
  }
  absl::Status NeedBuffer(int64_t which) const {
    return array.length == 0 || buffer(which) != nullptr ? absl::OkStatus()
                                                         : Damaged("a buffer is missing");
  }
};

constexpr ArrowArray kNoRows = {};

// Dates, times, timestamps and durations are integers in their own unit.
std::optional<DType> NumberType(absl::string_view format) {
  for (const NumberFormat& known : kNumberFormats) {
    if (format == known.format) return known.dtype;
  }
  if (format == "tdD" || format == "tts" || format == "ttm") return DType::kInt32;
  if (format.size() > 2 && format[0] == 't' && format[1] != 'i') return DType::kInt64;
  return std::nullopt;
}

absl::Status Unsupported(const Node& node) {
  const absl::string_view format = node.format();
  const std::string type = absl::StartsWith(format, "d:")   ? "decimal"
                           : absl::StartsWith(format, "ti") ? "interval"
                           : absl::StartsWith(format, "+u") ? "union"
                           : format == "+r"                 ? "run-end encoded"
                           : format == "n"                  ? "null"
                                                            : absl::StrCat("'", format, "'");
  return InvalidArgument(node.label(), " has the unsupported type ", type,
                         "; cast it to numbers or strings, or leave it out with columns");
}

absl::StatusOr<Node> Child(const Node& parent, const ArrowSchema* schema, const ArrowArray* array) {
  if (parent.array.release == nullptr && parent.array.length == 0) array = &kNoRows;
  if (schema == nullptr || array == nullptr) return parent.Damaged("a child is missing");
  if (parent.depth + 2 >= kMaxRank) {
    return InvalidArgument(parent.label(), " is nested more than ", parent.depth, " levels deep");
  }
  return Node{*schema, *array, parent.name, parent.fill, parent.depth + 1, parent.format() == "+m"};
}

absl::StatusOr<Node> Child(const Node& parent, int64_t which) {
  return Child(parent, which < parent.schema.n_children ? parent.schema.children[which] : nullptr,
               which < parent.array.n_children ? parent.array.children[which] : nullptr);
}

// Each writer has its own names for the two fields of a map's entries.
std::string KeyOf(const ArrowSchema& field, int64_t which, bool in_map) {
  if (in_map) return which == 0 ? "key" : "value";
  return field.name != nullptr ? field.name : "";
}

// Checks the rows, and makes them positions in the array's buffers, or nulls.
absl::Status Locate(const Node& node, Rows& rows) {
  const ArrowArray& array = node.array;
  if (node.schema.format == nullptr) return node.Damaged("it has no type");
  if (array.offset < 0 || array.length < 0 || std::max(array.offset, array.length) > kMaxRows) {
    return node.Damaged("its length or offset is impossible");
  }
  const bool fits =
      rows.listed ? std::all_of(rows.listed->begin(), rows.listed->end(),
                                [&](int64_t row) { return row < array.length; })
                  : rows.begin >= 0 && rows.count >= 0 && rows.count <= array.length - rows.begin;
  if (!fits) return node.Damaged("an offset or an index is out of range");
  rows.begin += array.offset;
  if (rows.listed) {
    for (int64_t& row : *rows.listed) row += row < 0 ? 0 : array.offset;
  }
  if (array.null_count == 0 || node.buffer(0) == nullptr || absl::StartsWith(node.format(), "+u")) {
    return absl::OkStatus();
  }
  for (int64_t i = 0; i < rows.count; ++i) {
    if (rows[i] < 0 || node.Bit(0, rows[i])) continue;
    if (!rows.listed) {
      std::vector<int64_t>& listed = rows.listed.emplace(rows.count);
      std::iota(listed.begin(), listed.end(), rows.begin);
    }
    (*rows.listed)[i] = kNull;
  }
  return absl::OkStatus();
}

// The 16 bytes of a string view: its size, and then its bytes, or where they are.
absl::StatusOr<absl::string_view> StringView(const Node& node, int64_t row) {
  constexpr int32_t kMaxInline = 12;
  const auto size = node.Load<int32_t>(1, row * 4);
  if (size >= 0 && size <= kMaxInline) {
    return absl::string_view(node.buffer(1) + row * 16 + 4, size);
  }
  const int64_t which = node.Load<int32_t>(1, row * 4 + 2);
  const int64_t start = node.Load<int32_t>(1, row * 4 + 3);
  const int64_t sizes = node.array.n_buffers - 1;
  if (size < 0 || which < 0 || 2 + which >= sizes || start < 0 ||
      start + size > node.Load<int64_t>(sizes, which)) {
    return node.Damaged("a view is out of range");
  }
  return absl::string_view(node.buffer(2 + which) + start, size);
}

// Whether a finite number became an infinite float.
bool Overflowed(const Value& number, const Tensor& scalar) {
  const absl::StatusOr<Tensor> wide = Cast(scalar, DType::kFloat64);
  const bool was_infinite =
      number.kind() == Value::Kind::kFloat && std::isinf(number.float_value());
  return !number.is_tensor() && wide.ok() && std::isinf(*wide->as<double>()) && !was_infinite;
}

class Reader {
 public:
  Reader(std::shared_ptr<const ArrowArray> owner, const ArrowOptions& options)
      : owner_(std::move(owner)), options_(options) {}

  absl::StatusOr<Value> Read(const Node& node, Rows rows) {
    SW_RETURN_IF_ERROR(Locate(node, rows));
    const absl::string_view format = node.format();
    if (node.schema.dictionary != nullptr) return ReadDictionary(node, rows);
    if (const std::optional<DType> dtype = NumberType(format)) {
      return ReadNumbers(node, rows, *dtype);
    }
    const auto is_any = [&](std::initializer_list<absl::string_view> formats) {
      return std::find(formats.begin(), formats.end(), format) != formats.end();
    };
    if (is_any({"u", "U", "vu"})) return ReadStrings(node, rows, Ragged::Kind::kText);
    if (is_any({"z", "Z", "vz"}) || absl::StartsWith(format, "w:")) {
      return ReadStrings(node, rows, Ragged::Kind::kBytes);
    }
    if (node.fill.values.size() > 1) return node.Misfit(node.fill.values[1]);
    if (is_any({"+l", "+L", "+vl", "+vL", "+m"})) return ReadLists(node, rows);
    if (absl::StartsWith(format, "+w:")) return ReadFixedLists(node, rows);
    if (format == "+s") return ReadStruct(node, rows);
    return Unsupported(node);
  }

  absl::StatusOr<Value> Nulls() {
    std::vector<std::pair<std::string, Value>> entries;
    std::map<std::string, std::vector<int64_t>> by_column;
    for (const auto& [name, rows] : nulls_) {
      by_column[name].insert(by_column[name].end(), rows.begin(), rows.end());
    }
    for (auto& [name, rows] : by_column) {
      if (rows.empty()) continue;
      std::sort(rows.begin(), rows.end());
      rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
      SW_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::FromValues<int64_t>({static_cast<int64_t>(rows.size())}, rows));
      entries.emplace_back(name, Value(std::move(tensor)));
    }
    return Value::Dict(std::move(entries));
  }

 private:
  absl::StatusOr<Tensor> Share(DType dtype, const char* data, int64_t begin, int64_t count) const {
    if (count == 0) return Tensor::Allocate(dtype, {0});
    return Tensor::Wrap(dtype, {count}, {}, data + begin * DTypeSize(dtype), owner_,
                        /*read_only=*/true);
  }

  // The offsets of a range of one row or more, less the first.
  absl::StatusOr<Tensor> ShareOffsets(const Node& node, const Rows& rows, bool wide) const {
    SW_ASSIGN_OR_RETURN(Tensor offsets, Share(wide ? DType::kInt64 : DType::kInt32, node.buffer(1),
                                              rows.begin, rows.count + 1));
    SW_ASSIGN_OR_RETURN(offsets, MakeContiguous(offsets));
    return FromZero(offsets);
  }

  void NoteNulls(const Node& node, const Rows& rows) {
    if (!rows.listed) return;
    std::vector<int64_t>& places = nulls_.emplace_back(node.name, std::vector<int64_t>()).second;
    for (int64_t i = 0; i < rows.count; ++i) {
      if (rows[i] == kNull) places.push_back(i);
    }
  }

  // Gives the bytes of each of the node's fills, which are `blank` for an unfilled null.
  absl::StatusOr<std::vector<std::string>> ReadFills(
      const Node& node, const Rows& rows, const std::string& blank,
      absl::FunctionRef<std::optional<std::string>(const Value&)> convert) {
    std::vector<std::string> fills;
    for (const Value& given : node.fill.values) {
      const std::optional<std::string> bytes = convert(given);
      const bool needed = !fills.empty() || (node.fill.named && !given.is_none());
      if (!bytes && needed) return node.Misfit(given);
      if (!bytes) NoteNulls(node, rows);
      fills.push_back(bytes.value_or(blank));
    }
    return fills;
  }

  absl::StatusOr<Value> ReadNumbers(const Node& node, const Rows& rows, DType dtype) {
    SW_RETURN_IF_ERROR(node.NeedBuffer(1));
    const int64_t size = DTypeSize(dtype);
    const auto convert = [&](const Value& given) -> std::optional<std::string> {
      const std::optional<Tensor> scalar =
          given.is_tensor() ? given.tensor() : ScalarOf(given, dtype).value_or(std::nullopt);
      if (!scalar || scalar->spec() != TensorSpec{dtype, {}}) return std::nullopt;
      if (IsFloat(dtype) && Overflowed(given, *scalar)) return std::nullopt;
      return std::string(scalar->bytes());
    };
    SW_ASSIGN_OR_RETURN(const auto fills, ReadFills(node, rows, std::string(size, '\0'), convert));
    if (!rows.listed && dtype != DType::kBool) {
      SW_ASSIGN_OR_RETURN(Tensor shared, Share(dtype, node.buffer(1), rows.begin, rows.count));
      return Value(std::move(shared));
    }
    SW_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(dtype, {rows.count}));
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = rows[i];
      if (row >= 0 && dtype == DType::kBool) {
        out.as<bool>()[i] = node.Bit(1, row);
      } else {
        const char* from = row < 0 ? fills[kNull - row].data() : node.buffer(1) + row * size;
        std::memcpy(out.data() + i * size, from, size);
      }
    }
    return Value(std::move(out));
  }

  absl::StatusOr<Value> ReadStrings(const Node& node, const Rows& rows, Ragged::Kind kind) {
    const absl::string_view format = node.format();
    const bool wide = format == "U" || format == "Z";
    int32_t width = -1;
    if (format[0] == 'w' && (!absl::SimpleAtoi(format.substr(2), &width) || width < 0)) {
      return Unsupported(node);
    }
    if (width != 0) SW_RETURN_IF_ERROR(node.NeedBuffer(1));
    const auto convert = [&](const Value& given) -> std::optional<std::string> {
      const bool fits = given.kind() == Value::Kind::kString ||
                        (given.kind() == Value::Kind::kBytes && kind == Ragged::Kind::kBytes);
      return fits ? std::optional(given.data()) : std::nullopt;
    };
    SW_ASSIGN_OR_RETURN(const auto fills, ReadFills(node, rows, "", convert));
    const auto between = [&](int64_t first, int64_t last) -> absl::StatusOr<absl::string_view> {
      const int64_t begin = node.LoadOffset(1, first, wide);
      const int64_t end = node.LoadOffset(1, last, wide);
      if (begin == end) return absl::string_view();
      if (begin < 0 || end < begin || node.buffer(2) == nullptr) {
        return node.Damaged("its offsets fall");
      }
      return absl::string_view(node.buffer(2) + begin, end - begin);
    };

    if (format.size() == 1 && !rows.listed && rows.count > 0) {
      SW_ASSIGN_OR_RETURN(const absl::string_view all,
                          between(rows.begin, rows.begin + rows.count));
      SW_ASSIGN_OR_RETURN(Tensor bytes,
                          Share(DType::kUint8, all.data(), 0, static_cast<int64_t>(all.size())));
      SW_ASSIGN_OR_RETURN(const Tensor offsets, ShareOffsets(node, rows, wide));
      absl::StatusOr<Value> shared = Ragged::Create(kind, Value(std::move(bytes)), offsets);
      return shared.ok() ? shared : Annotate(shared.status(), node.label());
    }
    std::vector<absl::string_view> strings(rows.count);
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = rows[i];
      if (row < 0) {
        strings[i] = fills[kNull - row];
      } else if (width >= 0) {
        strings[i] = {node.buffer(1) + row * width, static_cast<size_t>(width)};
      } else {
        SW_ASSIGN_OR_RETURN(strings[i],
                            format[0] == 'v' ? StringView(node, row) : between(row, row + 1));
      }
    }
    return Ragged::Strings(kind, strings);
  }

  absl::StatusOr<Value> ReadDictionary(const Node& node, const Rows& rows) {
    const std::optional<DType> dtype = NumberType(node.format());
    if (!dtype || !IsInteger(*dtype)) return node.Damaged("its indices are not integers");
    SW_RETURN_IF_ERROR(node.NeedBuffer(1));
    const int64_t size = DTypeSize(*dtype);
    std::vector<int64_t> indices(rows.count);
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = indices[i] = rows[i];
      if (row < 0) continue;
      indices[i] = size == 1   ? node.Load<uint8_t>(1, row)
                   : size == 2 ? node.Load<uint16_t>(1, row)
                   : size == 4 ? node.Load<uint32_t>(1, row)
                               : node.Load<int64_t>(1, row);
      if (indices[i] < 0) return node.Damaged("an index is negative");
    }
    SW_ASSIGN_OR_RETURN(const Node values,
                        Child(node, node.schema.dictionary, node.array.dictionary));
    return Read(values, Rows::List(std::move(indices)));
  }

  // The node of a list's items. A fill that is a list stands for a null list, and is taken apart.
  static absl::StatusOr<Node> Items(const Node& node) {
    SW_ASSIGN_OR_RETURN(Node items, Child(node, 0));
    const Value& fill = node.fill.values[0];
    if (!fill.is_leaf() && fill.kind() != Value::Kind::kDict) {
      items.fill.values = {Value()};
      items.fill.values.insert(items.fill.values.end(), fill.items().begin(), fill.items().end());
    }
    return items;
  }

  // Reads the items of lists, and moves the nulls among them to the rows that they are in.
  absl::StatusOr<Value> ReadItems(const Node& items, Rows rows,
                                  absl::FunctionRef<int64_t(int64_t item)> row_of) {
    const size_t known = nulls_.size();
    SW_ASSIGN_OR_RETURN(Value values, Read(items, std::move(rows)));
    for (size_t i = known; i < nulls_.size(); ++i) {
      for (int64_t& place : nulls_[i].second) place = row_of(place);
    }
    return values;
  }

  absl::StatusOr<Value> ReadLists(const Node& node, const Rows& rows) {
    const bool wide = node.format().back() == 'L';
    const bool view = node.format()[1] == 'v';
    SW_RETURN_IF_ERROR(node.NeedBuffer(1));
    if (view) SW_RETURN_IF_ERROR(node.NeedBuffer(2));
    SW_ASSIGN_OR_RETURN(const Node items, Items(node));
    if (node.fill.values[0].is_none()) NoteNulls(node, rows);

    Tensor offsets;
    Rows inner = Rows::List({});
    const auto offset = [&](int64_t i) -> int64_t {
      return offsets.dtype() == DType::kInt64 ? offsets.as<int64_t>()[i] : offsets.as<int32_t>()[i];
    };
    if (!view && !rows.listed && rows.count > 0) {
      SW_ASSIGN_OR_RETURN(offsets, ShareOffsets(node, rows, wide));
      inner = Rows::Range(node.LoadOffset(1, rows.begin, wide), offset(rows.count));
    } else {
      SW_ASSIGN_OR_RETURN(offsets, Tensor::Zeros(DType::kInt64, {rows.count + 1}));
      for (int64_t i = 0; i < rows.count; ++i) {
        SW_RETURN_IF_ERROR(AppendItems(node, items, rows[i], *inner.listed));
        inner.count = offsets.as<int64_t>()[i + 1] = static_cast<int64_t>(inner.listed->size());
      }
    }
    int64_t row = 0;  // Nulls mostly come in order.
    const auto row_of = [&](int64_t item) {
      if (offset(row) > item) row = 0;
      while (row + 1 < rows.count && offset(row + 1) <= item) ++row;
      return row;
    };
    SW_ASSIGN_OR_RETURN(const Value values, ReadItems(items, std::move(inner), row_of));
    absl::StatusOr<Value> lists =
        MapLeaves(values, [&](const Value& leaf) { return Ragged::Lists(leaf, offsets); });
    return lists.ok() ? lists : Annotate(lists.status(), node.label());
  }

  static absl::Status AppendItems(const Node& node, const Node& items, int64_t row,
                                  std::vector<int64_t>& inner) {
    if (row < 0) {
      const auto fills = static_cast<int64_t>(items.fill.values.size());
      for (int64_t item = 1; item < fills; ++item) inner.push_back(kNull - item);
      return absl::OkStatus();
    }
    const bool wide = node.format().back() == 'L';
    const int64_t begin = node.LoadOffset(1, row, wide);
    if (begin < 0) return node.Damaged("an offset is negative");
    const int64_t count = node.format()[1] == 'v'
                              ? node.LoadOffset(2, row, wide)
                              : std::max<int64_t>(node.LoadOffset(1, row + 1, wide), -1) - begin;
    if (count < 0 || count > std::max<int64_t>(items.array.length, 0) - begin) {
      return node.Damaged("an offset is out of range");
    }
    for (int64_t item = 0; item < count; ++item) inner.push_back(begin + item);
    return absl::OkStatus();
  }

  absl::StatusOr<Value> ReadFixedLists(const Node& node, const Rows& rows) {
    int32_t parsed = 0;
    if (!absl::SimpleAtoi(node.format().substr(3), &parsed) || parsed < 0) return Unsupported(node);
    const int64_t width = parsed;
    SW_RETURN_IF_ERROR(CheckedByteSize({node.array.offset + node.array.length, width}).status());
    SW_ASSIGN_OR_RETURN(const Node items, Items(node));
    const auto fills = static_cast<int64_t>(items.fill.values.size()) - 1;
    const bool whole = !node.fill.values[0].is_leaf() && fills == width;
    const bool is_list = !node.fill.values[0].is_leaf() && node.fill.values[0].keys().empty();
    if (!whole && (fills > 0 || (is_list && node.fill.named)))
      return node.Misfit(node.fill.values[0]);

    Rows inner = Rows::Range(rows.begin * width, rows.count * width);
    if (rows.listed) {
      std::vector<int64_t>& listed = inner.listed.emplace();
      for (const int64_t row : *rows.listed) {
        for (int64_t item = 0; item < width; ++item) {
          listed.push_back(row >= 0 ? row * width + item : whole ? kNull - 1 - item : kNull);
        }
      }
    }
    SW_ASSIGN_OR_RETURN(const Value values, ReadItems(items, std::move(inner),
                                                      [&](int64_t item) { return item / width; }));
    return MapLeaves(values, [&](const Value& leaf) -> absl::StatusOr<Value> {
      if (leaf.is_tensor()) {
        Shape shape = leaf.tensor().shape();
        shape[0] = width;
        shape.insert(shape.begin(), rows.count);
        return Value(leaf.tensor().Reshape(shape));
      }
      SW_ASSIGN_OR_RETURN(const Tensor offsets, Tensor::Allocate(DType::kInt64, {rows.count + 1}));
      for (int64_t i = 0; i <= rows.count; ++i) offsets.as<int64_t>()[i] = i * width;
      return Ragged::Lists(leaf, offsets);
    });
  }

  // A field's fill is its own, by its full name or in its struct's dict; or else its struct's.
  Fill FillOf(const Node& parent, const std::string& key, const std::string& name) const {
    const Value& outer = parent.fill.values[0];
    const Value* own = options_.fill.Find(name);
    if (own == nullptr) own = outer.Find(key);
    if (own != nullptr) return {{*own}, /*named=*/true};
    return {{outer.kind() == Value::Kind::kDict ? Value() : outer}};
  }

  bool IsWanted(const std::string& column) const {
    if (!options_.columns) return !absl::StartsWith(column, "__index_level_");
    return std::count(options_.columns->begin(), options_.columns->end(), column) > 0;
  }

  absl::StatusOr<Value> ReadStruct(const Node& node, const Rows& rows) {
    std::vector<std::pair<std::string, Value>> fields;
    std::set<std::string> keys;
    for (int64_t which = 0; which < node.schema.n_children; ++which) {
      SW_ASSIGN_OR_RETURN(Node field, Child(node, which));
      const std::string key = KeyOf(field.schema, which, node.in_map);
      if (node.depth == 0 && !IsWanted(key)) continue;
      field.name = node.name.empty() ? key : absl::StrCat(node.name, ".", key);
      if (!keys.insert(key).second) {
        return InvalidArgument(field.label(), " is there twice; rename one");
      }
      field.fill = FillOf(node, key, field.name);
      SW_ASSIGN_OR_RETURN(Value column, Read(field, rows));
      fields.emplace_back(key, std::move(column));
    }
    for (const std::string& key : node.fill.values[0].keys()) {
      if (node.depth == 0 || keys.count(key) > 0) continue;
      return InvalidArgument("fill names '", key, "', but the fields of ", node.label(), " are ",
                             absl::StrJoin(keys, ", "));
    }
    return Value::Dict(std::move(fields));
  }

  const std::shared_ptr<const ArrowArray> owner_;
  const ArrowOptions& options_;
  // By column, the unfilled nulls, as places among the rows that are being read.
  std::vector<std::pair<std::string, std::vector<int64_t>>> nulls_;
};

// Whether `name` is a column of the struct or, with `nested`, a field inside one.
bool HasField(const ArrowSchema& schema, absl::string_view name, bool nested, int depth = 0,
              bool in_map = false) {
  const absl::string_view format = absl::NullSafeStringView(schema.format);
  const bool is_struct = format == "+s";
  for (int64_t which = 0; which < schema.n_children && depth < kMaxRank; ++which) {
    const ArrowSchema* child = schema.children[which];
    if (child == nullptr) continue;
    const std::string key = KeyOf(*child, which, in_map);
    if (is_struct && name == key) return true;
    const std::string prefix = is_struct ? absl::StrCat(key, ".") : "";
    if (nested && absl::StartsWith(name, prefix) &&
        HasField(*child, name.substr(prefix.size()), nested, depth + 1, format == "+m")) {
      return true;
    }
  }
  return false;
}

absl::Status CheckNames(const ArrowSchema& schema, const ArrowOptions& options) {
  const auto check = [&](absl::Span<const std::string> names, const char* option, bool nested) {
    for (const std::string& name : names) {
      if (HasField(schema, name, nested)) continue;
      std::vector<absl::string_view> known;
      for (int64_t which = 0; which < schema.n_children; ++which) {
        const ArrowSchema* child = schema.children[which];
        if (child != nullptr && child->name != nullptr) known.emplace_back(child->name);
      }
      return InvalidArgument(option, " names '", name, "', but the columns are ",
                             absl::StrJoin(known, ", "));
    }
    return absl::OkStatus();
  };
  if (options.columns) SW_RETURN_IF_ERROR(check(*options.columns, "columns", /*nested=*/false));
  return check(options.fill.keys(), "fill", /*nested=*/true);
}

}  // namespace

absl::StatusOr<Chunk> ReadChunk(const ArrowSchema& schema, std::shared_ptr<const ArrowArray> array,
                                const ArrowOptions& options) {
  SW_RETURN_IF_ERROR(CheckNames(schema, options));
  const Node root{schema, array != nullptr ? *array : kNoRows, "", {{options.fill}}};
  Reader reader(std::move(array), options);
  Chunk chunk;
  SW_ASSIGN_OR_RETURN(chunk.columns, reader.Read(root, Rows::Range(0, root.array.length)));
  SW_ASSIGN_OR_RETURN(chunk.nulls, reader.Nulls());
  return chunk;
}

}  // namespace shardwise::arrow
