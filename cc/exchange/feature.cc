#include "cc/exchange/feature.h"

#include <algorithm>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"
#include "cc/kernels/update/pool.h"
#include "cc/values/distributed_variable.h"

namespace shardwise::exchange {
namespace {

Source SourceOf(std::shared_ptr<Table> table) {
  Source source;
  source.is_remote = !table->is_local();
  source.identity = {source.is_remote ? table->remote_shards()[0]->identity()
                                      : reinterpret_cast<uintptr_t>(table.get()),
                     false};
  source.dtype = table->options().dtype;
  source.row_shape = {source.width = table->options().dim};
  source.table = std::move(table);
  return source;
}

absl::StatusOr<Source> SourceOf(const Scope& scope, std::shared_ptr<AbstractVariable> variable) {
  if (const auto distributed = AsDistributed(variable)) {
    SW_ASSIGN_OR_RETURN(variable, distributed->Resolve(scope));
  }
  SW_RETURN_IF_ERROR(variable->Initialize(scope));
  const bool sharded = variable->kind() == VariableKind::kSharded;
  Source source;
  source.identity = {reinterpret_cast<uintptr_t>(variable.get()), sharded};
  if (!sharded || !variable->components().empty()) {
    const auto& first = sharded ? *variable->components()[0] : static_cast<Variable&>(*variable);
    source.identity.first = first.storage()->identity();
    source.is_remote = first.storage()->is_remote();
  }
  source.dtype = variable->dtype();
  source.row_shape =
      ToShape(ShapeView(variable->shape()).subspan(variable->shape().empty() ? 0 : 1));
  source.width = NumElements(source.row_shape);
  source.variable = std::move(variable);
  return source;
}

// Turns `feature.shape` from that of the keys into that of the bags.
absl::Status ReadBags(const Lookup& lookup, Feature& feature) {
  std::vector<int64_t>& bounds = feature.bounds;
  if (!lookup.offsets) {
    if (lookup.include_last_offset) return InvalidArgument("include_last_offset needs offsets");
    if (feature.shape.empty()) return InvalidArgument("without offsets, keys need an axis to pool");
    const int64_t length = feature.shape.back();
    feature.shape.pop_back();
    bounds.resize(NumElements(feature.shape) + 1);
    for (size_t bag = 1; bag < bounds.size(); ++bag) bounds[bag] = bounds[bag - 1] + length;
    return absl::OkStatus();
  }
  if (feature.shape.size() != 1 || lookup.offsets->rank() != 1) {
    return InvalidArgument("with offsets, both they and the keys must have one axis, not shapes ",
                           ShapeToString(lookup.offsets->shape()), " and ",
                           ShapeToString(feature.shape));
  }
  SW_ASSIGN_OR_RETURN(const Tensor offsets, AsInt64(*lookup.offsets, "offsets"));
  bounds.assign(KeysOf(offsets).begin(), KeysOf(offsets).end());
  const int64_t count = feature.num_keys;
  if (const auto fall = std::is_sorted_until(bounds.begin(), bounds.end()); fall != bounds.end()) {
    return InvalidArgument("offsets must not fall, but offset ", fall - bounds.begin(), " is ",
                           *fall, " after ", fall[-1]);
  }
  if (!bounds.empty() && bounds.back() > count) {
    return InvalidArgument("the offsets run to ", bounds.back(), ", past the ", count, " keys");
  }
  if (!lookup.include_last_offset) bounds.push_back(count);
  if (bounds.empty() || bounds.back() != count) {
    return InvalidArgument("with include_last_offset, the last offset must be ", count,
                           ", the number of keys");
  }
  if (bounds.front() != 0) return InvalidArgument("offsets must start at 0");
  feature.shape = {feature.num_bags()};
  return absl::OkStatus();
}

absl::Status ReadWeights(const Tensor& weights, const Shape& key_shape, Feature& feature) {
  if (feature.pooling != PoolingMode::kSum) {
    return InvalidArgument(
        "weights go with the mode 'sum'; for a weighted mean, divide them first");
  }
  if (weights.shape() != key_shape || !IsFloat(weights.dtype())) {
    return InvalidArgument("weights must be floats of the keys' shape ", ShapeToString(key_shape),
                           ", not ", weights.spec().ToString());
  }
  const DType dtype = SumType(feature.source.dtype);
  SW_ASSIGN_OR_RETURN(feature.weights,
                      weights.dtype() == dtype ? Clone(weights) : Cast(weights, dtype));
  const double largest = Optimizer().LargestGradient(dtype);
  if (AllWithin(dtype, feature.weights.data(), feature.num_keys, largest)) return absl::OkStatus();
  return InvalidArgument("a weight is NaN or infinite");
}

absl::Status ReadOperands(const Lookup& lookup, Feature& feature) {
  const Source& source = feature.source;
  if (lookup.pooling < PoolingMode::kNone || lookup.pooling > PoolingMode::kMean) {
    return InvalidArgument("unknown pooling ", static_cast<int>(lookup.pooling));
  }
  if (lookup.missing < Missing::kInitial || lookup.missing > Missing::kError) {
    return InvalidArgument("unknown choice for missing keys, ", static_cast<int>(lookup.missing));
  }
  feature.pooling = lookup.pooling;
  feature.missing = source.table != nullptr ? lookup.missing : Missing::kInitial;
  if (!feature.pools() && (lookup.offsets || lookup.weights || lookup.include_last_offset)) {
    return InvalidArgument("offsets and weights need a mode of pooling");
  }
  if (!lookup.keys) {
    if (source.table != nullptr || feature.pools()) return InvalidArgument("it needs keys");
    feature.whole = true;
    feature.shape = source.variable->shape();
    return absl::OkStatus();
  }
  SW_ASSIGN_OR_RETURN(const Tensor keys, AsInt64(*lookup.keys));
  feature.num_keys = keys.num_elements();
  feature.keys = keys.Reshape({feature.num_keys});
  if (source.variable != nullptr) {
    SW_RETURN_IF_ERROR(CheckOperation(source.dtype, source.variable->shape(),
                                      {OpCode::kSparseRead, feature.keys}));
  }
  feature.shape = keys.shape();
  if (feature.pools()) SW_RETURN_IF_ERROR(ReadBags(lookup, feature));
  if (lookup.weights) SW_RETURN_IF_ERROR(ReadWeights(*lookup.weights, keys.shape(), feature));
  feature.shape.insert(feature.shape.end(), source.row_shape.begin(), source.row_shape.end());
  return CheckedByteSize(feature.shape, DTypeSize(source.dtype)).status();
}

}  // namespace

absl::StatusOr<Feature> Feature::Of(const Scope& scope, const Lookup& lookup) {
  if ((lookup.table == nullptr) == (lookup.variable == nullptr)) {
    return InvalidArgument("the lookup '", lookup.name, "' needs either a table or a variable");
  }
  Feature feature;
  feature.name = lookup.name;
  SW_ASSIGN_OR_RETURN(feature.source, lookup.table != nullptr ? SourceOf(lookup.table)
                                                              : SourceOf(scope, lookup.variable));
  if (const absl::Status status = ReadOperands(lookup, feature); !status.ok()) {
    return Annotate(status, feature.label());
  }
  return feature;
}

std::string Feature::label() const {
  const std::string of = source.table != nullptr
                             ? source.table->options().label()
                             : absl::StrCat("variable '", source.variable->options().name, "'");
  return name.empty() ? of : absl::StrCat("feature '", name, "' of ", of);
}

}  // namespace shardwise::exchange
