// A variable's first value, as a recipe that can be followed for any part of it.
//
//   const Initializer ones = Initializer::Constant(Value::Int(1));
//   SW_ASSIGN_OR_RETURN(Tensor shard, ones.MakeShard(scope, dtype, shape, layout, position));

#ifndef SHARDWISE_CC_VALUES_INITIALIZER_H_
#define SHARDWISE_CC_VALUES_INITIALIZER_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/context/function.h"
#include "cc/context/scope.h"
#include "cc/kernels/random/random.h"
#include "cc/layout/layout.h"

namespace shardwise {

// Immutable. The default is zeros.
class Initializer {
 public:
  enum class Kind : uint8_t { kZeros, kConstant, kArray, kRandom, kFunction };

  Initializer() = default;
  // Every element is `scalar`, a number or a tensor of rank 0, cast to the variable's type. An
  // integer type must hold it exactly.
  static Initializer Constant(Value scalar) { return {Kind::kConstant, std::move(scalar)}; }
  // The elements of `array`, which has the variable's type and shape. It is shared, not copied.
  static Initializer Array(Tensor array) { return {Kind::kArray, Value(std::move(array))}; }
  // What the generator gives for the whole shape, whatever the layout. `spec.dtype` is ignored.
  static Initializer Random(const RandomSpec& spec);
  // Calls `function(offset, extents)`, with two tuples of integers, for each box. It returns a
  // tensor of those extents, which is cast to the variable's type.
  static Initializer OfBox(std::shared_ptr<Function> function) {
    return {Kind::kFunction, Value(std::move(function))};
  }

  // The form in which an initializer crosses the C ABI and the wire: none, a scalar, an array, a
  // function, or for a generator the dict {"distribution", "seed", "first", "second"}.
  const Value& ToValue() const { return value_; }
  static absl::StatusOr<Initializer> FromValue(const Value& value);

  Kind kind() const { return kind_; }
  const Tensor* array() const { return kind_ == Kind::kArray ? &value_.tensor() : nullptr; }
  std::shared_ptr<Function> function() const { return value_.object<Function>(); }
  // Only for Kind::kRandom.
  RandomSpec random_spec() const;

  // Whether it suits such a variable. Makes no array, and calls no function.
  absl::Status Check(DType dtype, const Shape& shape) const;

  // A new contiguous tensor with one box of the first value of a variable of `shape`.
  absl::StatusOr<Tensor> MakeBox(const Scope& scope, DType dtype, const Shape& shape,
                                 const Shape& offset, const Shape& extents) const;
  // Likewise for all of it, and for all that `position` holds under `layout`.
  absl::StatusOr<Tensor> MakeWhole(const Scope& scope, DType dtype, const Shape& shape) const;
  absl::StatusOr<Tensor> MakeShard(const Scope& scope, DType dtype, const Shape& shape,
                                   const Layout& layout, int64_t position) const;

 private:
  Initializer(Kind kind, Value value) : kind_(kind), value_(std::move(value)) {}

  absl::StatusOr<Tensor> Make(const Scope& scope, DType dtype, const Shape& shape,
                              const Shape& local_shape, absl::Span<const Box> boxes) const;
  absl::Status Fill(const Scope& scope, const Shape& shape, const Shape& offset,
                    const Tensor& out) const;

  Kind kind_ = Kind::kZeros;
  Value value_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_INITIALIZER_H_
