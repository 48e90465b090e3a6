// The stages that call the user's functions.

#include <algorithm>
#include <cmath>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/elements.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace shardwise::data {
namespace {

// Elements must not depend on who reads them, so there is no scope. And to readers OUT_OF_RANGE
// means the end, which a function's failure must never pass for.
absl::StatusOr<Value> Invoke(const Function& function, const Value& args) {
  absl::StatusOr<Value> result = function.Call(Scope(), args);
  if (!absl::IsOutOfRange(result.status())) return result;
  return FailedPrecondition("a dataset's function failed: ", result.status().message());
}

absl::StatusOr<Value> InvokeOn(const Function& function, const Value& element) {
  return Invoke(function,
                element.kind() == Value::Kind::kTuple ? element : Value::Tuple({element}));
}

// A plain number becomes a scalar of the `stated` dtype if it fits one; else it stays as it is.
template <typename T>
absl::StatusOr<Tensor> ScalarOf(T number, const TensorSpec* stated) {
  SW_ASSIGN_OR_RETURN(Tensor plain, Tensor::FromValues<T>({}, {number}));
  if (stated == nullptr) return plain;
  SW_ASSIGN_OR_RETURN(Tensor cast, Cast(plain, stated->dtype));
  if (IsFloat(stated->dtype) || IsComplex(stated->dtype)) return cast;
  SW_ASSIGN_OR_RETURN(const Tensor back, Cast(cast, plain.dtype()));
  const bool sign_lost = InfoOf(stated->dtype).kind == DTypeKind::kUnsigned && std::signbit(number);
  return *back.as<T>() == number && !sign_lost ? cast : plain;
}

// Arrays are copied, since the function may write to their memory again.
absl::StatusOr<Tensor> ToTensor(const Value& leaf, const TensorSpec* stated, const char* stage) {
  switch (leaf.kind()) {
    case Value::Kind::kTensor:
      return Clone(leaf.tensor());
    case Value::Kind::kBool:
      return ScalarOf(leaf.bool_value(), stated);
    case Value::Kind::kInt:
      return ScalarOf(leaf.int_value(), stated);
    case Value::Kind::kFloat:
      return ScalarOf(leaf.float_value(), stated);
    default:
      return InvalidArgument(stage,
                             "'s function must give arrays or numbers, alone or in tuples "
                             "and dicts, but gave ",
                             leaf.ToString());
  }
}

bool Fits(const Tensor& tensor, const TensorSpec& spec) {
  const auto same = [](int64_t extent, int64_t stated) {
    return stated == kUnknownExtent || stated == extent;
  };
  return tensor.dtype() == spec.dtype &&
         (spec.unknown_rank || std::equal(tensor.shape().begin(), tensor.shape().end(),
                                          spec.shape.begin(), spec.shape.end(), same));
}

// Makes an element of what a stage's function returned, checked against the spec stated for it.
absl::StatusOr<Value> ToElement(const Value& result, const Recipe& recipe) {
  const char* stage = StageName(recipe.kind);
  const Value nest = ListsToTuples(result);
  const bool checked = !recipe.nest.is_none();
  const auto mismatch = [&] {
    return InvalidArgument(stage, "'s function gave ", result.ToString(),
                           ", which does not fit its element_spec ", recipe.nest.ToString());
  };
  if (checked && !SameStructure(nest, recipe.nest)) return mismatch();
  const std::vector<Value> specs = checked ? Flatten(recipe.nest) : std::vector<Value>();
  size_t leaves = 0;
  const auto convert = [&](const Value& leaf) -> absl::StatusOr<Value> {
    const TensorSpec* stated = checked ? &specs[leaves].spec() : nullptr;
    ++leaves;
    SW_ASSIGN_OR_RETURN(Tensor tensor, ToTensor(leaf, stated, stage));
    if (checked && !Fits(tensor, *stated)) return mismatch();
    return Value(std::move(tensor));
  };
  SW_ASSIGN_OR_RETURN(Value element, MapLeaves(nest, convert));
  if (leaves == 0) return InvalidArgument(stage, "'s function gave no array: ", result.ToString());
  return element;
}

// The stated spec; or else the first element's dtypes and ranks, as its extents prove nothing.
absl::StatusOr<Value> StatedOrFirstSpec(const Stage& stage) {
  if (!stage.recipe().nest.is_none()) return stage.recipe().nest;
  SW_RETURN_IF_ERROR(stage.Measure().status());
  Walk walk;
  SW_ASSIGN_OR_RETURN(const std::optional<Element> first,
                      stage.Open(0, 0, /*prefetch=*/false)->Next(walk, true));
  if (!first) {
    return FailedPrecondition(StageName(stage.recipe().kind),
                              " has no element to learn a spec from; give it an element_spec");
  }
  return MapLeaves(first->value, [](const Value& leaf) {
    return Value(TensorSpec{leaf.tensor().dtype(), Shape(leaf.tensor().rank(), kUnknownExtent)});
  });
}

absl::Status CheckStatedSpec(Recipe& recipe) {
  if (recipe.nest.is_none()) return absl::OkStatus();
  if (!IsNestOf(Value::Kind::kSpec, recipe.nest)) {
    return InvalidArgument("element_spec must be a nest of tensor specs, not ",
                           recipe.nest.ToString());
  }
  recipe.nest = ListsToTuples(recipe.nest);
  return absl::OkStatus();
}

class GeneratorStream final : public Stream {
 public:
  explicit GeneratorStream(const Recipe& recipe) : recipe_(recipe) {}

 private:
  Result Produce(Walk& /*walk*/, bool /*want_value*/) override {
    const Value no_args = Value::Tuple({});
    if (next_ == nullptr) {
      SW_ASSIGN_OR_RETURN(const Value opened, Invoke(*recipe_.function, no_args));
      next_ = opened.object<Function>();
      if (next_ == nullptr) {
        return InvalidArgument("a generator must return a function that gives its elements, not ",
                               opened.ToString());
      }
    }
    SW_ASSIGN_OR_RETURN(const Value result, Invoke(*next_, no_args));
    if (result.is_none()) return std::nullopt;
    Element element;
    SW_ASSIGN_OR_RETURN(element.value, ToElement(result, recipe_));
    for (const Value& leaf : Flatten(element.value)) {
      const absl::string_view bytes = leaf.tensor().bytes();
      element.origin = Mix(element.origin, XXH3_64bits(bytes.data(), bytes.size()));
    }
    return element;
  }

  const Recipe& recipe_;
  std::shared_ptr<Function> next_;
};

class Generator final : public SequentialStage {
 public:
  using SequentialStage::SequentialStage;

 private:
  absl::StatusOr<Value> ComputeSpec() const override { return StatedOrFirstSpec(*this); }

  std::unique_ptr<Stream> OpenSequential(uint64_t /*epoch*/) const override {
    return std::make_unique<GeneratorStream>(recipe());
  }
};

absl::StatusOr<Value> Mapped(const Recipe& recipe, const Value& element) {
  SW_ASSIGN_OR_RETURN(const Value result, InvokeOn(*recipe.function, element));
  return ToElement(result, recipe);
}

class MapStream final : public Stream {
 public:
  MapStream(std::unique_ptr<Stream> input, const Recipe& recipe)
      : input_(std::move(input)), recipe_(recipe) {}

  bool Wait(std::chrono::nanoseconds timeout) override { return input_->Wait(timeout); }

 private:
  Result Produce(Walk& walk, bool want_value) override {
    SW_ASSIGN_OR_RETURN(std::optional<Element> next, input_->Next(walk, want_value));
    if (next && want_value) {
      SW_ASSIGN_OR_RETURN(next->value, Mapped(recipe_, next->value));
    }
    return next;
  }

  const std::unique_ptr<Stream> input_;
  const Recipe& recipe_;
};

class Map final : public Stage {
 public:
  using Stage::Stage;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override {
    SW_ASSIGN_OR_RETURN(const Value element, input().Fetch(walk, epoch, index));
    return Mapped(recipe(), element);
  }

 private:
  absl::StatusOr<Length> ComputeLength() const override { return input().length(); }
  absl::StatusOr<Value> ComputeSpec() const override { return StatedOrFirstSpec(*this); }

  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<MapStream>(input().Open(epoch), recipe());
  }
};

absl::StatusOr<bool> Verdict(const Value& result) {
  if (result.kind() == Value::Kind::kBool) return result.bool_value();
  if (result.is_tensor() && result.tensor().spec() == TensorSpec{DType::kBool, {}}) {
    return *result.tensor().data() != 0;
  }
  return InvalidArgument("filter's function must give one boolean, but gave ", result.ToString());
}

class FilterStream final : public Stream {
 public:
  FilterStream(std::unique_ptr<Stream> input, const Function& predicate)
      : input_(std::move(input)), predicate_(predicate) {}

 private:
  Result Produce(Walk& walk, bool /*want_value*/) override {
    while (true) {
      SW_ASSIGN_OR_RETURN(std::optional<Element> next, input_->Next(walk, true));
      if (!next) return next;
      SW_ASSIGN_OR_RETURN(const Value result, InvokeOn(predicate_, next->value));
      SW_ASSIGN_OR_RETURN(const bool keep, Verdict(result));
      if (keep) return next;
    }
  }

  const std::unique_ptr<Stream> input_;
  const Function& predicate_;
};

class Filter final : public SequentialStage {
 public:
  using SequentialStage::SequentialStage;

 private:
  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<FilterStream>(input().Open(epoch), *recipe().function);
  }
};

}  // namespace

absl::StatusOr<StagePtr> NewGenerator(Recipe recipe) {
  SW_RETURN_IF_ERROR(CheckStatedSpec(recipe));
  return std::make_shared<Generator>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewMap(Recipe recipe) {
  SW_RETURN_IF_ERROR(CheckStatedSpec(recipe));
  return std::make_shared<Map>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewFilter(Recipe recipe) {
  return std::make_shared<Filter>(std::move(recipe));
}

}  // namespace shardwise::data
