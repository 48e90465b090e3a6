#include "cc/layout/text/description.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/layout/text/names.h"

namespace shardwise {
namespace {

constexpr absl::string_view kLayoutKeys[] = {"specs", "split",   "sizes", "segments",
                                             "units", "partial", "parted"};

template <typename Items, typename Describe>
std::vector<Value> Each(const Items& items, Describe describe) {
  std::vector<Value> values;
  values.reserve(items.size());
  for (const auto& item : items) values.push_back(describe(item));
  return values;
}

Value Text(absl::string_view text) { return Value::String(std::string(text)); }
Value TextOrNone(absl::string_view text) { return text.empty() ? Value() : Text(text); }
Value Texts(const std::vector<std::string>& texts) { return Value::Tuple(Each(texts, Text)); }
Value IntOrNone(std::optional<int64_t> number) { return number ? Value::Int(*number) : Value(); }
Value IntsOrNone(ShapeView numbers) { return numbers.empty() ? Value() : DescribeShape(numbers); }

bool IsSequence(const Value& value) {
  return value.kind() == Value::Kind::kTuple || value.kind() == Value::Kind::kList;
}

absl::Status Expect(const Value& value, bool ok, absl::string_view what) {
  return ok ? absl::OkStatus() : InvalidArgument("expected ", what, ", not ", value.ToString());
}

absl::StatusOr<std::string> ReadText(const Value& value, absl::string_view what) {
  SW_RETURN_IF_ERROR(Expect(value, value.kind() == Value::Kind::kString, what));
  return value.data();
}

absl::StatusOr<int64_t> ReadInt(const Value& value) {
  SW_RETURN_IF_ERROR(Expect(value, value.kind() == Value::Kind::kInt, "an integer"));
  return value.int_value();
}

// Reads one axis's entry, which is not none, of the list under `key`.
absl::Status ReadAxisEntry(absl::string_view key, const Value& entry, AxisLayout& axis) {
  if (key == "specs") {
    for (const Value& dim : IsSequence(entry) ? entry.items() : absl::MakeConstSpan(&entry, 1)) {
      SW_ASSIGN_OR_RETURN(axis.dims.emplace_back(), ReadText(dim, "a mesh dimension's name"));
    }
  } else if (key == "split") {
    SW_ASSIGN_OR_RETURN(const std::string name, ReadText(entry, "a split rule's name"));
    SW_ASSIGN_OR_RETURN(axis.split, ParseSplitRule(name));
  } else if (key == "units") {
    SW_ASSIGN_OR_RETURN(axis.unit, ReadInt(entry));
  } else {
    SW_ASSIGN_OR_RETURN(const Shape numbers, ShapeFromDescription(entry));
    SW_RETURN_IF_ERROR(Expect(entry, !numbers.empty(), "at least one number"));
    (key == "sizes" ? axis.sizes : axis.segments).assign(numbers.begin(), numbers.end());
  }
  return absl::OkStatus();
}

absl::Status ReadPartial(const Value& value, Partial& partial) {
  SW_RETURN_IF_ERROR(Expect(value, value.kind() == Value::Kind::kDict,
                            "a dict from mesh dimension to 'sum', 'min' or 'max'"));
  for (size_t i = 0; i < value.keys().size(); ++i) {
    SW_ASSIGN_OR_RETURN(const std::string name,
                        ReadText(value.items()[i], "'sum', 'min' or 'max'"));
    SW_ASSIGN_OR_RETURN(const PartialOp op, ParsePartialOp(name));
    SW_RETURN_IF_ERROR(partial.Add(value.keys()[i], op));
  }
  return absl::OkStatus();
}

struct LayoutParts {
  std::vector<AxisLayout> axes;
  Partial partial;
  bool parted = false;
};

absl::Status ReadLayoutEntry(absl::string_view key, const Value& value, LayoutParts& parts) {
  if (std::find(std::begin(kLayoutKeys), std::end(kLayoutKeys), key) == std::end(kLayoutKeys)) {
    return InvalidArgument("a layout has only ", absl::StrJoin(kLayoutKeys, ", "));
  }
  if (value.is_none()) return absl::OkStatus();
  if (key == "partial") return ReadPartial(value, parts.partial);
  if (key == "parted") {
    parts.parted = value.bool_value();
    return Expect(value, value.kind() == Value::Kind::kBool, "a boolean");
  }
  SW_RETURN_IF_ERROR(Expect(value, IsSequence(value) && value.items().size() == parts.axes.size(),
                            "an entry for each axis"));
  for (size_t axis = 0; axis < parts.axes.size(); ++axis) {
    const Value& entry = value.items()[axis];
    if (!entry.is_none()) SW_RETURN_IF_ERROR(ReadAxisEntry(key, entry, parts.axes[axis]));
  }
  return absl::OkStatus();
}

}  // namespace

Value DescribeShape(ShapeView shape) { return Value::Tuple(Each(shape, Value::Int)); }

Value DescribeDeviceName(const DeviceName& name) {
  return Value::Dict({{"job", TextOrNone(name.job)},
                      {"replica", IntOrNone(name.replica)},
                      {"task", IntOrNone(name.task)},
                      {"type", TextOrNone(name.type)},
                      {"index", IntOrNone(name.index)},
                      {"name", Text(name.ToString())}});
}

Value DescribeMesh(const Mesh& mesh) {
  const MeshOptions& options = mesh.options();
  const auto pair = [](const MeshDim& dim) {
    return Value::Tuple({Text(dim.name), Value::Int(dim.size)});
  };
  return Value::Dict({{"name", Text(options.name)},
                      {"dims", Value::Tuple(Each(options.dims, pair))},
                      {"strides", DescribeShape(mesh.strides())},
                      {"global_ids", DescribeShape(options.global_ids)},
                      {"local_ids", DescribeShape(options.local_ids)},
                      {"local_positions", DescribeShape(mesh.local_positions())},
                      {"local_devices", Texts(options.local_devices)},
                      {"global_devices", Texts(options.global_devices)},
                      {"use_xla_spmd", Value::Bool(options.use_xla_spmd)},
                      {"single_device", TextOrNone(mesh.single_device())}});
}

Value DescribeLayout(const Layout& layout) {
  std::vector<Value> specs;
  std::vector<Value> split;
  std::vector<Value> sizes;
  std::vector<Value> segments;
  std::vector<Value> units;
  for (const AxisLayout& axis : layout.axes()) {
    specs.push_back(axis.dims.size() > 1 ? Texts(axis.dims)
                                         : TextOrNone(absl::StrJoin(axis.dims, "")));
    split.push_back(axis.split == SplitRule::kEven ? Value() : Text(SplitRuleName(axis.split)));
    sizes.push_back(IntsOrNone(axis.sizes));
    segments.push_back(IntsOrNone(axis.segments));
    units.push_back(axis.unit == 1 ? Value() : Value::Int(axis.unit));
  }
  std::vector<std::pair<std::string, Value>> partial;
  for (const std::string& dim : layout.partial().dims) {
    partial.emplace_back(dim, Text(PartialOpName(layout.partial().op)));
  }
  return Value::Dict({{"specs", Value::Tuple(std::move(specs))},
                      {"split", Value::Tuple(std::move(split))},
                      {"sizes", Value::Tuple(std::move(sizes))},
                      {"segments", Value::Tuple(std::move(segments))},
                      {"units", Value::Tuple(std::move(units))},
                      {"partial", Value::Dict(std::move(partial))},
                      {"parted", Value::Bool(layout.is_parted())}});
}

Value DescribeBoxes(absl::Span<const Box> boxes) {
  return Value::List(Each(boxes, [](const Box& box) {
    return Value::Tuple(
        {DescribeShape(box.offset), DescribeShape(box.extents), DescribeShape(box.local_offset)});
  }));
}

Value DescribeTransfers(absl::Span<const Transfer> transfers) {
  return Value::List(Each(transfers, [](const Transfer& t) {
    return Value::Tuple({Value::Int(t.source), Value::Int(t.target), DescribeShape(t.source_offset),
                         DescribeShape(t.target_offset), DescribeShape(t.extents),
                         DescribeShape(t.offset),
                         t.op == PartialOp::kNone ? Value() : Text(PartialOpName(t.op)),
                         Value::Bool(t.same_device)});
  }));
}

absl::StatusOr<Shape> ShapeFromDescription(const Value& description) {
  SW_RETURN_IF_ERROR(Expect(description, IsSequence(description), "a sequence of integers"));
  Shape shape(description.items().size());
  for (size_t i = 0; i < shape.size(); ++i) {
    SW_ASSIGN_OR_RETURN(shape[i], ReadInt(description.items()[i]));
  }
  return shape;
}

absl::StatusOr<Layout> LayoutFromDescription(const Value& description, const Mesh& mesh) {
  const Value* specs = description.Find("specs");
  SW_RETURN_IF_ERROR(Expect(description, specs != nullptr && IsSequence(*specs),
                            "a dict whose 'specs' has an entry for each axis"));
  LayoutParts parts;
  parts.axes.resize(specs->items().size());
  for (size_t i = 0; i < description.keys().size(); ++i) {
    const std::string& key = description.keys()[i];
    SW_RETURN_IF_ERROR(Annotate(ReadLayoutEntry(key, description.items()[i], parts), Quote(key)));
  }
  return Layout::Create(std::move(parts.axes), mesh, std::move(parts.partial), parts.parted);
}

}  // namespace shardwise
