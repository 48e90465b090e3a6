#include "cc/table/initial_rows.h"

#include <cmath>
#include <cstring>
#include <map>

#include "cc/base/mutex.h"
#include "cc/base/status.h"
#include "cc/formats/checksum.h"
#include "cc/kernels/update/cast.h"

namespace shardwise {
namespace {

constexpr double kDefaultStddev = 0.01;

absl::StatusOr<double> NumberOf(const Value& value, double if_none) {
  if (value.is_none()) return if_none;
  SW_ASSIGN_OR_RETURN(const Tensor number,
                      Initializer::Constant(value).MakeWhole(Scope(), DType::kFloat64, {}));
  return *number.as<double>();
}

}  // namespace

absl::StatusOr<RowRecipe> RowRecipe::Of(const Initializer& initializer) {
  RowRecipe recipe;
  if (initializer.kind() == Initializer::Kind::kRandom) {
    const RandomSpec spec = initializer.random_spec();
    recipe.distribution = static_cast<int64_t>(spec.distribution);
    recipe.seed = spec.seed;
    SW_ASSIGN_OR_RETURN(recipe.first, NumberOf(spec.first, 0));
    SW_ASSIGN_OR_RETURN(recipe.second, NumberOf(spec.second, 1));
    return recipe;
  }
  if (initializer.array() != nullptr || initializer.function() != nullptr) {
    return InvalidArgument(
        "a table's initializer is a number or a random initializer; to start from other rows, "
        "assign them");
  }
  SW_ASSIGN_OR_RETURN(recipe.first, NumberOf(initializer.ToValue(), 0));
  return recipe;
}

RowRecipe RowRecipe::NextDefault(const std::string& name) {
  static Mutex mutex;
  static auto* const uses = new std::map<uint64_t, int64_t>;
  const uint64_t hash = Xxh3(name);
  const MutexLock lock(mutex);
  return {static_cast<int64_t>(Distribution::kNormal),
          {static_cast<int64_t>(hash), (*uses)[hash]++},
          0,
          kDefaultStddev};
}

absl::StatusOr<std::shared_ptr<const InitialRows>> InitialRows::Create(const RowRecipe& recipe,
                                                                       DType dtype, int64_t dim) {
  auto rows = std::make_shared<InitialRows>();
  rows->recipe_ = recipe;
  rows->dim_ = dim;
  const Value first = Value::Float(recipe.first);
  if (recipe.distribution != 0) {
    SW_ASSIGN_OR_RETURN(
        rows->generator_,
        RandomGenerator::Create({static_cast<Distribution>(recipe.distribution), dtype, recipe.seed,
                                 first, Value::Float(recipe.second)}));
    return rows;
  }
  SW_ASSIGN_OR_RETURN(rows->constant_,
                      Initializer::Constant(first).MakeWhole(Scope(), dtype, {dim}));
  SW_ASSIGN_OR_RETURN(const Tensor kept, Cast(rows->constant_.Row(0), DType::kFloat64));
  if (std::isfinite(*kept.as<double>())) return rows;
  return InvalidArgument("the initializer must be finite in ", DTypeName(dtype), ", but is ",
                         recipe.first);
}

void InitialRows::Fill(Keys keys, char* const* rows) const noexcept {
  if (generator_) return generator_->FillRows(keys, dim_, rows);
  const int64_t bytes = constant_.num_bytes();
  for (size_t i = 0; i < keys.size(); ++i) std::memcpy(rows[i], constant_.data(), bytes);
}

}  // namespace shardwise
