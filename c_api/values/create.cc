// Creating, copying and releasing variables.

#include "c_api/layout/handles.h"
#include "c_api/values/handles.h"
#include "cc/values/creation.h"
#include "cc/values/distributed_variable.h"
#include "cc/values/sharded_variable.h"

namespace shardwise::c_api {

absl::StatusOr<VariableRequest> RequestArg(sw_dtype dtype, const int64_t* shape, size_t rank,
                                           const sw_value* initializer,
                                           const sw_variable_options* options) {
  VariableRequest request;
  SW_ASSIGN_OR_RETURN(request.dtype, DTypeFromNumber(dtype));
  SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
  SW_RETURN_IF_ERROR(CheckedByteSize(extents, DTypeSize(request.dtype)).status());
  request.shape = ToShape(extents);
  if (initializer != nullptr) {
    SW_ASSIGN_OR_RETURN(request.initializer, Initializer::FromValue(Unwrap(initializer)));
  }
  SW_ASSIGN_OR_RETURN(const sw_variable_options given, ReadOptions(options));
  SW_ASSIGN_OR_RETURN(const auto name, StringArg(given.name, given.name_size, "name"));
  SW_ASSIGN_OR_RETURN(const auto device, StringArg(given.device, given.device_size, "device"));
  request.device = std::string(device);
  if (given.tracker != nullptr) request.tracker = Unwrap(given.tracker);
  if (!name.empty()) request.options.name = std::string(name);
  request.options.trainable = given.non_trainable == 0;
  request.options.synchronization = static_cast<Synchronization>(given.synchronization);
  request.options.aggregation = static_cast<Aggregation>(given.aggregation);
  if (given.constraint != nullptr) request.options.constraint = Unwrap(given.constraint);
  SW_ASSIGN_OR_RETURN(request.options.optimizer, OptimizerArg(given.optimizer));
  SW_RETURN_IF_ERROR(CheckVariableOptions(request.options));
  return request;
}

extern "C" {

sw_error* sw_random_initializer(sw_distribution distribution, const int64_t* seed, size_t seed_size,
                                const sw_value* first, const sw_value* second, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(seed, out);
    if (seed_size != 2) return InvalidArgument("a seed is 2 integers, not ", seed_size);
    RandomSpec spec{static_cast<Distribution>(distribution), DType::kFloat32, {seed[0], seed[1]}};
    SW_RETURN_IF_ERROR(RandomGenerator::Create(spec).status());
    if (first != nullptr) spec.first = Unwrap(first);
    if (second != nullptr) spec.second = Unwrap(second);
    return Give(Initializer::Random(spec).ToValue(), out);
  });
}

sw_error* sw_variable_create(const sw_scope* scope, sw_dtype dtype, const int64_t* shape,
                             size_t rank, const sw_value* initializer,
                             const sw_variable_options* options, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const auto request, RequestArg(dtype, shape, rank, initializer, options));
    return Give(CreateVariable(ScopeArg(scope), request), out);
  });
}

sw_error* sw_variable_create_from_tensor(const sw_scope* scope, const sw_tensor* value,
                                         const sw_variable_options* options, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out);
    SW_ASSIGN_OR_RETURN(VariableRequest request,
                        RequestArg(sw_tensor_dtype(value), sw_tensor_shape(value),
                                   sw_tensor_rank(value), nullptr, options));
    request.initializer = Initializer::Array(Unwrap(value));
    return Give(CreateVariable(ScopeArg(scope), request), out);
  });
}

sw_error* sw_variable_create_distributed(const sw_scope* scope,
                                         const sw_variable* const* components, size_t count,
                                         uint8_t packed, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const auto given, HandlesArg(components, count, "components"));
    std::vector<std::shared_ptr<Variable>> plain;
    for (const std::shared_ptr<AbstractVariable>& component : given) {
      if (component->kind() != VariableKind::kPlain) {
        return InvalidArgument("component ", plain.size(), " is not a plain variable");
      }
      plain.push_back(std::static_pointer_cast<Variable>(component));
    }
    return Give(DistributedVariable::Create(ScopeArg(scope), std::move(plain), packed != 0), out);
  });
}

sw_error* sw_variable_create_sharded(const sw_scope* scope, const sw_layout* layout, sw_dtype dtype,
                                     const int64_t* shape, size_t rank, const sw_value* initializer,
                                     const sw_variable_options* options, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, out);
    return Give(ShardedVariable::Create(ScopeArg(scope), Unwrap(layout),
                                        RequestArg(dtype, shape, rank, initializer, options)),
                out);
  });
}

sw_error* sw_variable_copy(const sw_variable* variable, const sw_scope* scope, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    return Give(Unwrap(variable)->DeepCopy(ScopeArg(scope)), out);
  });
}

sw_error* sw_variable_share(const sw_variable* variable, sw_variable** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    return Give(Unwrap(variable), out);
  });
}

void sw_variable_release(sw_variable* variable) { Release(variable); }

sw_error* sw_variable_to_proto(const sw_variable* /*variable*/, sw_value** /*out*/) {
  return Guard([] {
    return absl::UnimplementedError("a variable has no proto form; save a checkpoint instead");
  });
}

sw_error* sw_variable_from_proto(const void* /*data*/, size_t /*data_size*/,
                                 sw_variable** /*out*/) {
  return Guard([] {
    return absl::UnimplementedError("a variable has no proto form; restore a checkpoint instead");
  });
}

sw_error* sw_variable_to_value(const sw_variable* variable, sw_value** out) {
  return ObjectToValue(variable, out);
}

sw_error* sw_variable_from_value(const sw_value* value, sw_variable** out) {
  return ObjectFromValue(value, "a variable", out);
}

}  // extern "C"
}  // namespace shardwise::c_api
