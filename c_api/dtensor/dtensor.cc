#include "shardwise/dtensor.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "c_api/dtensor/handles.h"
#include "c_api/layout/handles.h"
#include "cc/dtensor/pack.h"
#include "cc/dtensor/relayout.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<Value> ListOf(absl::StatusOr<std::vector<Tensor>> tensors) {
  SW_RETURN_IF_ERROR(tensors.status());
  std::vector<Value> items;
  items.reserve(tensors->size());
  for (Tensor& tensor : *tensors) items.emplace_back(std::move(tensor));
  return Value::List(std::move(items));
}

absl::StatusOr<std::optional<Shape>> OptionalShapeArg(const int64_t* shape, size_t rank) {
  SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
  return rank == 0 ? std::nullopt : std::optional(ToShape(extents));
}

}  // namespace

extern "C" {

sw_error* sw_tensor_unpack(const sw_tensor* array, const sw_layout* layout, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(array, layout, out);
    return Give(ListOf(Unpack(Unwrap(array), Unwrap(layout))), out);
  });
}

sw_error* sw_tensor_join(const sw_tensor* const* parts, size_t count, const sw_layout* layout,
                         const int64_t* shape, size_t rank, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, out);
    SW_ASSIGN_OR_RETURN(const std::vector<Tensor> shards, HandlesArg(parts, count, "parts"));
    SW_ASSIGN_OR_RETURN(const auto whole, OptionalShapeArg(shape, rank));
    return Give(Join(shards, Unwrap(layout), whole), out);
  });
}

sw_error* sw_dtensor_from_array(const sw_tensor* array, const sw_layout* layout,
                                uint8_t make_sparse, sw_dtensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(array, layout, out);
    return Give(PackArray(Unwrap(array), Unwrap(layout), make_sparse != 0), out);
  });
}

sw_error* sw_dtensor_from_parts(const sw_tensor* const* parts, size_t count,
                                const sw_layout* layout, const int64_t* shape, size_t rank,
                                sw_dtensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, out);
    SW_ASSIGN_OR_RETURN(std::vector<Tensor> shards, HandlesArg(parts, count, "parts"));
    SW_ASSIGN_OR_RETURN(const auto whole, OptionalShapeArg(shape, rank));
    return Give(Pack(std::move(shards), Unwrap(layout), whole), out);
  });
}

sw_error* sw_dtensor_to_array(const sw_dtensor* tensor, const sw_scope* scope, sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    return Give(ToArray(ScopeArg(scope), *Unwrap(tensor)), out);
  });
}

sw_error* sw_dtensor_relayout(const sw_dtensor* tensor, const sw_scope* scope,
                              const sw_layout* layout, int64_t staging_bytes, sw_dtensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, layout, out);
    return Give(Relayout(ScopeArg(scope), *Unwrap(tensor), Unwrap(layout),
                         staging_bytes == 0 ? kDefaultStagingBytes : staging_bytes),
                out);
  });
}

void sw_dtensor_release(sw_dtensor* tensor) { Release(tensor); }

sw_dtype sw_dtensor_dtype(const sw_dtensor* tensor) {
  return tensor == nullptr ? 0 : static_cast<sw_dtype>(Unwrap(tensor)->dtype());
}

const int64_t* sw_dtensor_shape(const sw_dtensor* tensor, size_t* out_rank) {
  if (out_rank != nullptr) *out_rank = tensor == nullptr ? 0 : Unwrap(tensor)->shape().size();
  return tensor == nullptr ? nullptr : Unwrap(tensor)->shape().data();
}

sw_error* sw_dtensor_layout(const sw_dtensor* tensor, sw_layout** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    return Give(Unwrap(tensor)->layout(), out);
  });
}

uint8_t sw_dtensor_is_sparse(const sw_dtensor* tensor) {
  return tensor != nullptr && Unwrap(tensor)->is_sparse() ? 1 : 0;
}

size_t sw_dtensor_num_components(const sw_dtensor* tensor) {
  return tensor == nullptr ? 0 : Unwrap(tensor)->storages().size();
}

sw_error* sw_dtensor_component(const sw_dtensor* tensor, const sw_scope* scope, size_t index,
                               sw_tensor** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    return Give(Unwrap(tensor)->Component(ScopeArg(scope), static_cast<int64_t>(index)), out);
  });
}

sw_error* sw_dtensor_components(const sw_dtensor* tensor, const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    return Give(ListOf(Unwrap(tensor)->Components(ScopeArg(scope))), out);
  });
}

sw_error* sw_dtensor_sparse_component(const sw_dtensor* tensor, const sw_scope* scope, size_t index,
                                      sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    SW_ASSIGN_OR_RETURN(
        const SparseTensor sparse,
        Unwrap(tensor)->SparseComponent(ScopeArg(scope), static_cast<int64_t>(index)));
    std::vector<Value> extents;
    for (const int64_t extent : sparse.dense_shape) extents.push_back(Value::Int(extent));
    return Give(Value::Dict({{"indices", Value(sparse.indices)},
                             {"values", Value(sparse.values)},
                             {"dense_shape", Value::Tuple(std::move(extents))}}),
                out);
  });
}

sw_error* sw_dtensor_to_value(const sw_dtensor* tensor, sw_value** out) {
  return ObjectToValue(tensor, out);
}

sw_error* sw_dtensor_from_value(const sw_value* value, sw_dtensor** out) {
  return ObjectFromValue(value, "a distributed tensor", out);
}

}  // extern "C"

}  // namespace shardwise::c_api
