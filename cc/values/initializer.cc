#include "cc/values/initializer.h"

#include <cstring>
#include <vector>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"

namespace shardwise {
namespace {

Value TupleOf(ShapeView numbers) {
  std::vector<Value> items;
  for (const int64_t number : numbers) items.push_back(Value::Int(number));
  return Value::Tuple(std::move(items));
}

absl::StatusOr<double> NumberOf(const Tensor& scalar) {
  SW_ASSIGN_OR_RETURN(const Tensor wide, Cast(scalar, DType::kFloat64));
  double number = 0;
  std::memcpy(&number, wide.data(), sizeof number);
  return number;
}

// A float may be rounded, but an integer must be the very number.
absl::StatusOr<Tensor> ScalarOf(const Value& value, DType dtype) {
  absl::StatusOr<Tensor> scalar = InvalidArgument("a constant is a number, not ", value.ToString());
  if (value.kind() == Value::Kind::kBool)
    scalar = Tensor::FromValues<bool>({}, {value.bool_value()});
  if (value.kind() == Value::Kind::kInt)
    scalar = Tensor::FromValues<int64_t>({}, {value.int_value()});
  if (value.kind() == Value::Kind::kFloat) {
    scalar = Tensor::FromValues<double>({}, {value.float_value()});
  }
  if (value.is_tensor() && value.tensor().rank() == 0) scalar = value.tensor();
  SW_RETURN_IF_ERROR(scalar.status());
  SW_ASSIGN_OR_RETURN(Tensor cast, Cast(*scalar, dtype));
  if (IsFloat(dtype) || IsComplex(dtype)) return cast;
  SW_ASSIGN_OR_RETURN(const double given, NumberOf(*scalar));
  SW_ASSIGN_OR_RETURN(const double kept, NumberOf(cast));
  if (kept != given) return InvalidArgument(DTypeName(dtype), " cannot hold the number ", given);
  return cast;
}

absl::StatusOr<RandomSpec> RandomSpecOf(const Value& value, DType dtype) {
  const auto is_int = [](const Value& item) { return item.kind() == Value::Kind::kInt; };
  const Value* distribution = value.Find("distribution");
  const Value* seed = value.Find("seed");
  const Value* first = value.Find("first");
  const Value* second = value.Find("second");
  if (value.items().size() != 4 || distribution == nullptr || seed == nullptr || first == nullptr ||
      second == nullptr || !is_int(*distribution) || seed->items().size() != 2 ||
      !is_int(seed->items()[0]) || !is_int(seed->items()[1])) {
    return InvalidArgument("an initializer is a number, an array, a function or a generator, not ",
                           value.ToString());
  }
  return RandomSpec{static_cast<Distribution>(distribution->int_value()),
                    dtype,
                    {seed->items()[0].int_value(), seed->items()[1].int_value()},
                    *first,
                    *second};
}

absl::StatusOr<RandomGenerator> GeneratorOf(const Value& value, DType dtype) {
  SW_ASSIGN_OR_RETURN(const RandomSpec spec, RandomSpecOf(value, dtype));
  return RandomGenerator::Create(spec);
}

}  // namespace

Initializer Initializer::Random(const RandomSpec& spec) {
  return {Kind::kRandom,
          Value::Dict({{"distribution", Value::Int(static_cast<int64_t>(spec.distribution))},
                       {"seed", TupleOf(spec.seed)},
                       {"first", spec.first},
                       {"second", spec.second}})};
}

absl::StatusOr<Initializer> Initializer::FromValue(const Value& value) {
  if (value.is_none()) return Initializer();
  if (value.is_tensor() && value.tensor().rank() > 0) return Array(value.tensor());
  if (auto function = value.object<Function>()) return OfBox(std::move(function));
  if (ScalarOf(value, DType::kComplex128).ok()) return Constant(value);
  SW_ASSIGN_OR_RETURN(const RandomSpec spec, RandomSpecOf(value, DType::kFloat32));
  return Random(spec);
}

RandomSpec Initializer::random_spec() const { return *RandomSpecOf(value_, DType::kFloat32); }

absl::Status Initializer::Check(DType dtype, const Shape& shape) const {
  SW_RETURN_IF_ERROR(CheckedByteSize(shape, DTypeSize(dtype)).status());
  if (kind_ == Kind::kConstant) return ScalarOf(value_, dtype).status();
  if (kind_ == Kind::kRandom) {
    SW_ASSIGN_OR_RETURN(const RandomGenerator generator, GeneratorOf(value_, dtype));
    return generator.CheckShape(shape);
  }
  if (const TensorSpec spec{dtype, shape}; kind_ == Kind::kArray && array()->spec() != spec) {
    return InvalidArgument("the variable is ", spec.ToString(), ", but its initial value is ",
                           array()->spec().ToString());
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Initializer::MakeBox(const Scope& scope, DType dtype, const Shape& shape,
                                            const Shape& offset, const Shape& extents) const {
  bool inside = offset.size() == shape.size() && extents.size() == shape.size();
  for (size_t i = 0; inside && i < shape.size(); ++i) {
    inside = offset[i] >= 0 && offset[i] <= shape[i] && extents[i] >= 0 &&
             extents[i] <= shape[i] - offset[i];
  }
  if (!inside) {
    return InvalidArgument("the box of ", ShapeToString(extents), " at ", ShapeToString(offset),
                           " is not inside ", ShapeToString(shape));
  }
  return Make(scope, dtype, shape, extents, {{offset, extents, Shape(shape.size(), 0)}});
}

absl::StatusOr<Tensor> Initializer::MakeWhole(const Scope& scope, DType dtype,
                                              const Shape& shape) const {
  return MakeBox(scope, dtype, shape, Shape(shape.size(), 0), shape);
}

absl::StatusOr<Tensor> Initializer::MakeShard(const Scope& scope, DType dtype, const Shape& shape,
                                              const Layout& layout, int64_t position) const {
  SW_ASSIGN_OR_RETURN(const Shape local_shape, layout.LocalShape(shape, position));
  SW_ASSIGN_OR_RETURN(const std::vector<Box> boxes, layout.Boxes(shape, position));
  return Make(scope, dtype, shape, local_shape, boxes);
}

absl::StatusOr<Tensor> Initializer::Make(const Scope& scope, DType dtype, const Shape& shape,
                                         const Shape& local_shape,
                                         absl::Span<const Box> boxes) const {
  SW_RETURN_IF_ERROR(Check(dtype, shape));
  if (kind_ == Kind::kZeros || NumElements(local_shape) == 0) {
    return Tensor::Zeros(dtype, local_shape);
  }
  SW_ASSIGN_OR_RETURN(Tensor local, Tensor::Allocate(dtype, local_shape));
  for (const Box& box : boxes) {
    SW_RETURN_IF_ERROR(Fill(scope, shape, box.offset, local.Slice(box.local_offset, box.extents)));
  }
  return local;
}

absl::Status Initializer::Fill(const Scope& scope, const Shape& shape, const Shape& offset,
                               const Tensor& out) const {
  if (kind_ == Kind::kArray) return Copy(array()->Slice(offset, out.shape()), out);
  if (kind_ == Kind::kRandom) {
    SW_ASSIGN_OR_RETURN(const RandomGenerator generator, GeneratorOf(value_, out.dtype()));
    return generator.Fill(shape, offset, out);
  }
  Tensor source;
  if (kind_ == Kind::kConstant) {
    SW_ASSIGN_OR_RETURN(source, ScalarOf(value_, out.dtype()));
    SW_ASSIGN_OR_RETURN(source, source.BroadcastTo(out.shape()));
    return Copy(source, out);
  }
  SW_ASSIGN_OR_RETURN(
      const Value made,
      function()->Call(scope, Value::Tuple({TupleOf(offset), TupleOf(out.shape())})));
  if (!made.is_tensor() || made.tensor().shape() != out.shape()) {
    return InvalidArgument("the initializer must return an array of shape ",
                           ShapeToString(out.shape()), " for the box at ", ShapeToString(offset),
                           ", not ", made.ToString());
  }
  SW_ASSIGN_OR_RETURN(source, Cast(made.tensor(), out.dtype()));
  return Copy(source, out);
}

}  // namespace shardwise
