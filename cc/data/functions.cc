// The stages that call the user's functions.

#include "cc/data/functions.h"

#include <algorithm>
#include <utility>

#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/columns/rows.h"
#include "cc/data/elements.h"
#include "cc/data/failures.h"
#include "cc/data/permutation.h"
#include "cc/data/stages.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace shardwise::data {
namespace {

// A function that cannot be found or loaded would fail on every element, so that is none's fault.
absl::StatusOr<Value> InvokeOn(const Function& function, const Value& element) {
  absl::StatusOr<Value> result =
      Invoke(function, element.kind() == Value::Kind::kTuple ? element : Value::Tuple({element}));
  if (result.ok() || !function.Load().ok()) return result;
  return OfElement(result.status());
}

// Arrays are copied, since the function may write to their memory again. Nothing for what cannot be
// a leaf. Where a spec is stated, it decides a number's dtype, and whether an array is a list.
absl::StatusOr<std::optional<Value>> ToLeaf(const Value& given,
                                            const std::optional<LeafSpec>& stated) {
  if (given.kind() == Value::Kind::kString || given.kind() == Value::Kind::kBytes) return given;
  if (given.is_tensor() || given.object<Ragged>() != nullptr) {
    SW_ASSIGN_OR_RETURN(Value copy, CloneLeaf(given));
    if (!stated || !copy.is_tensor()) return copy;
    const bool is_list = stated->ragged_rank == 0 && copy.tensor().rank() > 0;
    return is_list ? Value::RaggedRow(copy.tensor()) : Value(copy.tensor());
  }
  SW_ASSIGN_OR_RETURN(std::optional<Tensor> scalar,
                      ScalarOf(given, stated ? std::optional(stated->dtype) : std::nullopt));
  if (!scalar) return std::nullopt;
  return Value(*std::move(scalar));
}

// Makes a column of a list of numbers, strings or lists, and gives an empty array the stated type.
// What does not fit is left as it is, to be refused later.
absl::StatusOr<Value> ToColumn(const Value& given, const LeafSpec& stated) {
  const bool is_list = !given.is_leaf() && given.kind() != Value::Kind::kDict;
  if (!stated.shape.empty() &&
      (is_list ? given.items().empty() : given.is_tensor() && given.tensor().shape() == Shape{0})) {
    return NoRows(stated);
  }
  if (!is_list || stated.shape.empty()) return given;
  std::vector<Value> rows;
  for (const Value& item : given.items()) {
    SW_ASSIGN_OR_RETURN(const Value inner, ToColumn(item, stated.Row()));
    SW_ASSIGN_OR_RETURN(std::optional<Value> row, ToLeaf(inner, stated.Row()));
    if (!row) return given;
    rows.push_back(*std::move(row));
  }
  absl::StatusOr<Value> column = Stack(rows);
  return absl::IsInvalidArgument(column.status()) ? given : column;
}

// Where strings or lists are stated, a list is one leaf, and not a part of the nest.
absl::StatusOr<Value> JoinStatedLists(const Value& given, const Value& specs) {
  if (const auto stated = specs.object<RaggedSpec>()) return ToColumn(given, stated->spec);
  if (given.is_leaf() || given.items().size() != specs.items().size()) return given;
  std::vector<Value> items;
  for (size_t i = 0; i < given.items().size(); ++i) {
    SW_ASSIGN_OR_RETURN(items.emplace_back(), JoinStatedLists(given.items()[i], specs.items()[i]));
  }
  return given.WithItems(std::move(items));
}

// Makes an element of what a stage's function returned, checked against the spec stated for it.
absl::StatusOr<Value> ToElement(const Value& result, const Recipe& recipe) {
  const char* stage = StageName(recipe.kind);
  SW_ASSIGN_OR_RETURN(const Value joined, JoinStatedLists(result, recipe.nest));
  const Value nest = ListsToTuples(joined);
  const bool checked = !recipe.nest.is_none();
  const auto mismatch = [&](const std::string& where) {
    return InvalidArgument(stage, "'s function gave ", result.ToString(),
                           ", which does not fit its element_spec ", recipe.nest.ToString(), where);
  };
  if (checked && !SameStructure(nest, recipe.nest)) return mismatch("");
  const std::vector<Value> specs = checked ? Flatten(recipe.nest) : std::vector<Value>();
  size_t leaves = 0;
  const auto where = [&] { return nest.is_leaf() ? "" : " at " + PathOfLeaf(nest, leaves); };
  const auto convert = [&](const Value& given) -> absl::StatusOr<Value> {
    const std::optional<LeafSpec> stated =
        checked ? LeafSpec::FromValue(specs[leaves]) : std::nullopt;
    SW_ASSIGN_OR_RETURN(std::optional<Value> leaf, ToLeaf(given, stated));
    if (!leaf) {
      return InvalidArgument(stage,
                             "'s function must give arrays or numbers, strings or Raggeds, alone "
                             "or in tuples and dicts, but gave ",
                             given.ToString(), where());
    }
    if (stated && !SpecOfLeaf(*leaf).value_or(LeafSpec()).Fits(*stated)) return mismatch(where());
    ++leaves;
    return *std::move(leaf);
  };
  SW_ASSIGN_OR_RETURN(Value element, MapLeaves(nest, convert));
  if (leaves == 0) return InvalidArgument(stage, "'s function gave no array: ", result.ToString());
  return element;
}

// The stated spec; or else the types and ranks of the first element that does not fail, as its
// extents prove nothing.
absl::StatusOr<Value> StatedOrFirstSpec(const Stage& stage) {
  constexpr int kMaxTries = 1000;
  if (!stage.recipe().nest.is_none()) return stage.recipe().nest;
  SW_RETURN_IF_ERROR(stage.Measure().status());
  Walk walk(stage);
  const std::unique_ptr<Stream> stream = stage.Open(0, 0, /*prefetch=*/false);
  Stream::Result first = stream->Next(walk, true);
  const absl::Status failure = first.status();
  for (int tries = 1; IsOfElement(first.status()) && tries < kMaxTries; ++tries) {
    first = stream->Next(walk, true);
  }
  if (!first.ok() || !first->has_value()) {
    if (!IsOfElement(failure)) SW_RETURN_IF_ERROR(failure);
    if (!failure.ok()) {
      return Error(
          failure.code(), failure.message(),
          "\nThe first elements all fail, so map cannot learn its spec; state element_spec.");
    }
    return FailedPrecondition(StageName(stage.recipe().kind),
                              " has no element to learn a spec from; give it an element_spec");
  }
  return MapLeaves((*first)->value, [](const Value& leaf) {
    LeafSpec spec = SpecOfLeaf(leaf).value_or(LeafSpec());
    std::fill(spec.shape.begin(), spec.shape.end(), kUnknownExtent);
    return spec.ToValue();
  });
}

uint64_t HashLeaf(uint64_t hash, const Value& leaf) {
  if (const auto ragged = leaf.object<Ragged>()) {
    return HashLeaf(HashLeaf(hash, Value(ragged->offsets())), ragged->values());
  }
  const absl::string_view bytes = leaf.is_tensor() ? leaf.tensor().bytes() : leaf.data();
  return Mix(hash, XXH3_64bits(bytes.data(), bytes.size()));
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
    for (const Value& leaf : Flatten(element.value))
      element.origin = HashLeaf(element.origin, leaf);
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

class MapStream final : public Stream {
 public:
  MapStream(std::unique_ptr<Stream> input, const Map& stage)
      : input_(std::move(input)), stage_(stage) {}

  bool Wait(std::chrono::nanoseconds timeout) override { return input_->Wait(timeout); }

 private:
  Result Produce(Walk& walk, bool want_value) override {
    SW_ASSIGN_OR_RETURN(std::optional<Element> next, input_->Next(walk, want_value));
    if (next && want_value) {
      SW_ASSIGN_OR_RETURN(next->value, stage_.Apply(next->value));
    }
    return next;
  }

  const std::unique_ptr<Stream> input_;
  const Map& stage_;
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

absl::StatusOr<Value> Invoke(const Function& function, const Value& args) {
  absl::StatusOr<Value> result = function.Call(Scope(), args);
  if (!absl::IsOutOfRange(result.status())) return result;
  return FailedPrecondition("a dataset's function failed: ", result.status().message());
}

absl::StatusOr<Value> CheckStatedSpec(const Value& specs) {
  if (specs.is_none()) return specs;
  const std::vector<Value> leaves = Flatten(specs);
  if (leaves.empty() || !std::all_of(leaves.begin(), leaves.end(), LeafSpec::FromValue)) {
    return InvalidArgument("element_spec must be a nest of tensor specs, not ", specs.ToString());
  }
  return ListsToTuples(specs);
}

absl::Status CheckParallelCalls(int64_t calls) {
  if (calls >= 1 && calls <= kMaxThreads) return absl::OkStatus();
  return InvalidArgument("num_parallel_calls must be from 1 to ", kMaxThreads, ", not ", calls);
}

absl::StatusOr<Value> Map::Apply(const Value& element) const {
  SW_ASSIGN_OR_RETURN(const Value result, InvokeOn(*recipe().function, element));
  absl::StatusOr<Value> mapped = ToElement(result, recipe());
  return mapped.ok() ? mapped : OfElement(mapped.status());
}

absl::StatusOr<Value> Map::Fetch(Walk& walk, uint64_t epoch, int64_t index) const {
  SW_ASSIGN_OR_RETURN(const Value element, input().Fetch(walk, epoch, index));
  return Apply(element);
}

void Map::Expect(Walk& walk, uint64_t epoch, int64_t index) const {
  input().Expect(walk, epoch, index);
}

absl::StatusOr<Value> Map::ComputeSpec() const { return StatedOrFirstSpec(*this); }

std::unique_ptr<Stream> Map::OpenSequential(uint64_t epoch) const {
  return std::make_unique<MapStream>(input().Open(epoch), *this);
}

absl::StatusOr<StagePtr> NewGenerator(Recipe recipe) {
  SW_ASSIGN_OR_RETURN(recipe.nest, CheckStatedSpec(recipe.nest));
  return std::make_shared<Generator>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewMap(Recipe recipe) {
  SW_ASSIGN_OR_RETURN(recipe.nest, CheckStatedSpec(recipe.nest));
  return std::make_shared<Map>(std::move(recipe));
}

absl::StatusOr<StagePtr> NewFilter(Recipe recipe) {
  return std::make_shared<Filter>(std::move(recipe));
}

}  // namespace shardwise::data
