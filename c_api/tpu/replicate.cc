#include "c_api/core/timeout.h"
#include "c_api/layout/handles.h"
#include "c_api/tpu/handles.h"

namespace shardwise::c_api {
namespace {

Value InputsArg(const sw_value* inputs) {
  return inputs == nullptr ? Value::Tuple({}) : Unwrap(inputs);
}

Tensor InputArg(const sw_tensor* input) { return input == nullptr ? Tensor() : Unwrap(input); }

absl::StatusOr<Collective> CollectiveArg(sw_collective kind, const sw_collective_options* given) {
  SW_ASSIGN_OR_RETURN(const sw_collective_options options, ReadOptions(given));
  Collective collective;
  collective.kind = static_cast<CollectiveKind>(kind);
  SW_ASSIGN_OR_RETURN(collective.dims, StringsArg(options.dims, nullptr, options.num_dims, "dims"));
  if (options.reduction != 0) collective.reduction = static_cast<Reduction>(options.reduction);
  collective.split_axis = options.split_axis;
  collective.concat_axis = options.concat_axis;
  collective.root = options.root;
  return collective;
}

absl::Status GiveResult(Tensor result, sw_tensor** out) {
  if (out == nullptr) return absl::OkStatus();
  *out = nullptr;
  return result.has_value() ? Give(std::move(result), out) : absl::OkStatus();
}

}  // namespace

extern "C" {

sw_error* sw_replicate(const sw_scope* scope, const sw_function* function, const sw_mesh* mesh,
                       const sw_value* inputs, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(function, mesh, out);
    SW_ASSIGN_OR_RETURN(std::vector<Value> results, Replicate(ScopeArg(scope), *Unwrap(function),
                                                              Unwrap(mesh), InputsArg(inputs)));
    return Give(Value::List(std::move(results)), out);
  });
}

sw_error* sw_replicas_create(const sw_scope* scope, const sw_mesh* mesh, const sw_value* inputs,
                             const sw_replicas_options* options, sw_replicas** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(mesh, out);
    SW_ASSIGN_OR_RETURN(const sw_replicas_options read, ReadOptions(options));
    const auto exchanges = read.exchange_on_creating_thread != 0
                               ? Rendezvous::Exchanges::kOnCreatingThread
                               : Rendezvous::Exchanges::kOnAnyThread;
    return Give(Replicas::Create(ScopeArg(scope), Unwrap(mesh), InputsArg(inputs), exchanges), out);
  });
}

size_t sw_replicas_count(const sw_replicas* replicas) {
  return replicas == nullptr ? 0 : Unwrap(replicas)->size();
}

sw_error* sw_replicas_open(sw_replicas* replicas, size_t index, sw_replica** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replicas, out);
    return Give(Unwrap(replicas)->Open(static_cast<int64_t>(index)), out);
  });
}

sw_error* sw_replicas_join(sw_replicas* replicas, double timeout, uint8_t* out_done) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replicas, out_done);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    SW_ASSIGN_OR_RETURN(*out_done, Unwrap(replicas)->Join(limit));
    return absl::OkStatus();
  });
}

void sw_replicas_cancel(sw_replicas* replicas) {
  sw_error_release(Guard([&] {
    if (replicas != nullptr) Unwrap(replicas)->Cancel();
    return absl::OkStatus();
  }));
}

void sw_replicas_release(sw_replicas* replicas) { Release(replicas); }

int64_t sw_replica_id(const sw_replica* replica) {
  return replica == nullptr ? 0 : Unwrap(replica)->id();
}

int64_t sw_replica_num_replicas(const sw_replica* replica) {
  return replica == nullptr ? 0 : Unwrap(replica)->mesh().num_positions();
}

const int64_t* sw_replica_coordinates(const sw_replica* replica, size_t* out_count) {
  const ShapeView coordinates = replica == nullptr ? ShapeView() : Unwrap(replica)->coordinates();
  if (out_count != nullptr) *out_count = coordinates.size();
  return coordinates.data();
}

const char* sw_replica_device(const sw_replica* replica) {
  return replica == nullptr ? nullptr : Unwrap(replica)->device().c_str();
}

sw_error* sw_replica_mesh(const sw_replica* replica, sw_mesh** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replica, out);
    return Give(Unwrap(replica)->mesh(), out);
  });
}

const sw_value* sw_replica_inputs(const sw_replica* replica) {
  return replica == nullptr ? nullptr : Lend<sw_value>(Unwrap(replica)->inputs());
}

sw_error* sw_replica_scope(const sw_replica* replica, sw_scope** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replica, out);
    return Give(Unwrap(replica)->Enter(), out);
  });
}

sw_error* sw_replica_collective(sw_replica* replica, sw_collective collective,
                                const sw_tensor* input, const sw_collective_options* options,
                                sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replica);
    SW_ASSIGN_OR_RETURN(const Collective request, CollectiveArg(collective, options));
    SW_ASSIGN_OR_RETURN(Tensor result, Unwrap(replica)->Run(request, InputArg(input)));
    return GiveResult(std::move(result), out);
  });
}

sw_error* sw_replica_start(sw_replica* replica, sw_collective collective, const sw_tensor* input,
                           const sw_collective_options* options) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replica);
    SW_ASSIGN_OR_RETURN(const Collective request, CollectiveArg(collective, options));
    return Unwrap(replica)->Start(request, InputArg(input));
  });
}

sw_error* sw_replica_wait(sw_replica* replica, double timeout, uint8_t* out_done, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replica, out_done);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    SW_ASSIGN_OR_RETURN(std::optional<Tensor> result, Unwrap(replica)->Wait(limit));
    *out_done = result.has_value();
    return GiveResult(std::move(result).value_or(Tensor()), out);
  });
}

sw_error* sw_replica_finish(sw_replica* replica, const sw_error* failure) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(replica);
    return Unwrap(replica)->Finish(ErrorStatus(failure));
  });
}

uint8_t sw_replica_equal(const sw_replica* a, const sw_replica* b) {
  return a != nullptr && b != nullptr && Unwrap(a) == Unwrap(b);
}

void sw_replica_release(sw_replica* replica) { Release(replica); }

}  // extern "C"

}  // namespace shardwise::c_api
