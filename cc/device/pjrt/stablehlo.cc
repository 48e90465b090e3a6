// Programs are written in MLIR's generic syntax, which needs only one pattern for every operation.
//
// XLA computes with floats narrower than 32 bits by widening whole operations, which would round
// duplicates once instead of after each, and change NaNs that are only being moved. So such arrays
// pass through these programs as unsigned integers, and become floats only inside one arithmetic
// step.

#include "cc/device/pjrt/stablehlo.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/device/pjrt/types.h"

namespace shardwise::pjrt {
namespace {

std::string TypeOf(const TensorSpec& spec) {
  std::string type = "tensor<";
  for (const int64_t extent : spec.shape) absl::StrAppend(&type, extent, "x");
  return absl::StrCat(type, ElementTypeOf(spec.dtype).mlir, ">");
}

std::string ArrayAttribute(absl::string_view name, ShapeView numbers) {
  return absl::StrCat(name, " = array<i64", numbers.empty() ? "" : ": ",
                      absl::StrJoin(numbers, ", "), ">");
}

// The type in which elements of `dtype` are moved.
DType CarrierOf(DType dtype) {
  if (!IsFloat(dtype) || DTypeSize(dtype) > 2) return dtype;
  return DTypeSize(dtype) == 1 ? DType::kUint8 : DType::kUint16;
}

struct Node {
  std::string name;
  TensorSpec spec;
};

// The arguments and operations of a function or a region.
class Block {
 public:
  explicit Block(std::string prefix) : prefix_(std::move(prefix)) {}

  Node Argument(TensorSpec spec, absl::string_view attributes = "") {
    Node node = NewNode(std::move(spec));
    arguments_.push_back(absl::StrCat(node.name, ": ", TypeOf(node.spec), attributes));
    return node;
  }

  Node Op(absl::string_view op, absl::Span<const Node> operands, TensorSpec spec,
          absl::string_view attributes = "", absl::string_view region = "") {
    std::vector<std::string> names;
    std::vector<std::string> types;
    for (const Node& operand : operands) {
      names.push_back(operand.name);
      types.push_back(TypeOf(operand.spec));
    }
    Node node = NewNode(std::move(spec));
    absl::StrAppend(&body_, node.name, " = \"stablehlo.", op, "\"(", absl::StrJoin(names, ", "),
                    ")", region, " {", attributes, "} : (", absl::StrJoin(types, ", "), ") -> ",
                    TypeOf(node.spec), "\n");
    return node;
  }

  Node Bitcast(const Node& x, DType dtype) {
    return x.spec.dtype == dtype ? x : Op("bitcast_convert", {x}, {dtype, x.spec.shape});
  }
  Node Carried(const Node& x) { return Bitcast(x, CarrierOf(x.spec.dtype)); }
  Node Reshape(const Node& x, const Shape& shape) {
    return Op("reshape", {x}, {x.spec.dtype, shape});
  }
  Node Broadcast(const Node& scalar, const Shape& shape) {
    return Op("broadcast_in_dim", {scalar}, {scalar.spec.dtype, shape},
              ArrayAttribute("broadcast_dimensions", {}));
  }
  Node Flag(bool value) {
    return Op("constant", {}, {DType::kBool, {}},
              absl::StrCat("value = dense<", value ? "true" : "false", "> : tensor<i1>"));
  }
  Node Index(int64_t value) {
    return Op("constant", {}, {DType::kInt64, {}},
              absl::StrCat("value = dense<", value, "> : tensor<i64>"));
  }

  Node Slice(const Node& x, const Shape& start, const Shape& limit, const Shape& steps,
             const Shape& counts) {
    return Op("slice", {x}, {x.spec.dtype, counts},
              absl::StrCat(ArrayAttribute("start_indices", start), ", ",
                           ArrayAttribute("limit_indices", limit), ", ",
                           ArrayAttribute("strides", steps)));
  }

  std::string AsRegion(const Node& result) const {
    return absl::StrCat(" ({\n^bb0(", absl::StrJoin(arguments_, ", "), "):\n", body_,
                        "stablehlo.return ", result.name, " : ", TypeOf(result.spec), "\n})");
  }
  std::string AsModule(const Node& result) const {
    return absl::StrCat("module @shardwise {\nfunc.func @main(", absl::StrJoin(arguments_, ", "),
                        ") -> ", TypeOf(result.spec), " {\n", body_, "return ", result.name, " : ",
                        TypeOf(result.spec), "\n}\n}\n");
  }

 private:
  Node NewNode(TensorSpec spec) { return {absl::StrCat("%", prefix_, count_++), std::move(spec)}; }

  const std::string prefix_;
  int count_ = 0;
  std::vector<std::string> arguments_;
  std::string body_;
};

constexpr absl::string_view kDonated = " {tf.aliasing_output = 0 : i32}";

// Combines two carried arrays whose elements are really `dtype`.
Node Apply(Block& block, Combine combine, DType dtype, const Node& old, const Node& update) {
  if (combine == Combine::kUpdate) return update;
  const Node a = block.Bitcast(old, dtype);
  const Node b = block.Bitcast(update, dtype);
  if (combine == Combine::kMin || combine == Combine::kMax) {
    const Node replaces =
        block.Op("compare", {b, a}, {DType::kBool, a.spec.shape},
                 absl::StrCat("comparison_direction = #stablehlo<comparison_direction ",
                              combine == Combine::kMin ? "LT>" : "GT>"));
    return block.Op("select", {replaces, update, old}, old.spec);
  }
  constexpr const char* kNames[] = {"", "add", "subtract", "multiply", "divide"};
  return block.Carried(block.Op(kNames[static_cast<int>(combine)], {a, b}, a.spec));
}

Node AsRows(Block& block, const Node& array, int64_t width) {
  return block.Reshape(block.Carried(array), {NumElements(array.spec.shape) / width, width});
}

// The extents of the smallest box around a slice.
Shape BoxOf(const Shape& counts, const Shape& steps) {
  Shape box;
  for (size_t i = 0; i < counts.size(); ++i) box.push_back((counts[i] - 1) * steps[i] + 1);
  return box;
}

// `leading`, and then each entry of `start` as a scalar.
std::vector<Node> WithStart(Block& block, std::vector<Node> leading, const Node& start) {
  for (int64_t i = 0; i < start.spec.shape[0]; ++i) {
    leading.push_back(block.Reshape(block.Slice(start, {i}, {i + 1}, {1}, {1}), {}));
  }
  return leading;
}

Node ReadBox(Block& block, const Node& array, const Node& start, const Shape& box) {
  return block.Op("dynamic_slice", WithStart(block, {array}, start), {array.spec.dtype, box},
                  ArrayAttribute("slice_sizes", box));
}

// Moves the elements of `x` `steps` apart, with `filler` between them.
Node Spread(Block& block, const Node& x, const Node& filler, const Shape& steps) {
  const Shape none(steps.size(), 0);
  Shape gaps = steps;
  for (int64_t& gap : gaps) --gap;
  return block.Op("pad", {x, filler}, {x.spec.dtype, BoxOf(x.spec.shape, steps)},
                  absl::StrCat(ArrayAttribute("edge_padding_low", none), ", ",
                               ArrayAttribute("edge_padding_high", none), ", ",
                               ArrayAttribute("interior_padding", gaps)));
}

// A scalar to fill places that will be overwritten. Unlike a constant, it suits every dtype.
Node FirstElement(Block& block, const Node& x) {
  const Shape ones(x.spec.shape.size(), 1);
  return block.Reshape(block.Slice(x, Shape(ones.size(), 0), ones, ones, ones), {});
}

TensorSpec StartSpec(const TensorSpec& array) {
  return {DType::kInt64, {static_cast<int64_t>(array.shape.size())}};
}

}  // namespace

std::string CopyProgram(const TensorSpec& array) {
  Block main("v");
  return main.AsModule(main.Argument(array));
}

std::string JoinProgram(const TensorSpec& array, absl::Span<const Shape> offsets,
                        absl::Span<const Shape> extents) {
  Block main("v");
  Node whole;
  for (size_t i = 0; i < offsets.size(); ++i) {
    const Node piece = main.Carried(main.Argument({array.dtype, extents[i]}));
    if (i == 0) whole = main.Broadcast(FirstElement(main, piece), array.shape);
    std::vector<Node> operands = {whole, piece};
    for (const int64_t index : offsets[i]) operands.push_back(main.Index(index));
    whole = main.Op("dynamic_update_slice", operands, whole.spec);
  }
  return main.AsModule(main.Bitcast(whole, array.dtype));
}

std::string CombineProgram(const TensorSpec& array, Combine combine) {
  Block main("v");
  const Node old = main.Carried(main.Argument(array, kDonated));
  const Node value = main.Carried(main.Argument(array));
  return main.AsModule(main.Bitcast(Apply(main, combine, array.dtype, old, value), array.dtype));
}

std::string GatherProgram(const TensorSpec& array, int64_t width, int64_t count) {
  Block main("v");
  const Node table = AsRows(main, main.Argument(array), width);
  const Node rows = main.Argument({DType::kInt64, {count, 1}});
  const Node picked = main.Op(
      "gather", {table, rows}, {table.spec.dtype, {count, width}},
      absl::StrCat("dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims ",
                   "= [0], start_index_map = [0], index_vector_dim = 1>, ",
                   ArrayAttribute("slice_sizes", {1, width})));
  return main.AsModule(main.Bitcast(picked, array.dtype));
}

std::string ScatterProgram(const TensorSpec& array, int64_t width, int64_t count, Combine combine,
                           bool scalar_update) {
  Block main("v");
  const Node table = AsRows(main, main.Argument(array, kDonated), width);
  const Node rows = main.Argument({DType::kInt64, {count, 1}});
  const Shape all = {count, width};
  Node updates = main.Carried(main.Argument({array.dtype, scalar_update ? Shape() : all}));
  if (scalar_update) updates = main.Broadcast(updates, all);

  Block step("s");
  const Node old = step.Argument({table.spec.dtype, {}});
  const Node update = step.Argument(old.spec);
  const Node scattered = main.Op(
      "scatter", {table, rows, updates}, table.spec,
      "scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], "
      "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>",
      step.AsRegion(Apply(step, combine, array.dtype, old, update)));
  return main.AsModule(main.Bitcast(main.Reshape(scattered, array.shape), array.dtype));
}

std::string SliceReadProgram(const TensorSpec& array, const Shape& counts, const Shape& steps) {
  Block main("v");
  const Node whole = main.Carried(main.Argument(array));
  const Node box = ReadBox(main, whole, main.Argument(StartSpec(array)), BoxOf(counts, steps));
  const Node slice = main.Slice(box, Shape(counts.size(), 0), box.spec.shape, steps, counts);
  return main.AsModule(main.Bitcast(slice, array.dtype));
}

std::string SliceAssignProgram(const TensorSpec& array, const Shape& counts, const Shape& steps) {
  Block main("v");
  const Node whole = main.Carried(main.Argument(array, kDonated));
  const Node start = main.Argument(StartSpec(array));
  Node value = main.Carried(main.Argument({array.dtype, counts}));
  if (const Shape box = BoxOf(counts, steps); box != counts) {
    const Node anything = FirstElement(main, value);
    const Node chosen =
        Spread(main, main.Broadcast(main.Flag(true), counts), main.Flag(false), steps);
    value = main.Op(
        "select", {chosen, Spread(main, value, anything, steps), ReadBox(main, whole, start, box)},
        {value.spec.dtype, box});
  }
  const Node updated =
      main.Op("dynamic_update_slice", WithStart(main, {whole, value}, start), whole.spec);
  return main.AsModule(main.Bitcast(updated, array.dtype));
}

}  // namespace shardwise::pjrt
