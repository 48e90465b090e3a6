#include <algorithm>

#include "c_api/core/support.h"
#include "cc/base/limits.h"
#include "cc/columns/leaf_spec.h"

namespace shardwise::c_api {
namespace {

using Kind = Value::Kind;

sw_error* Create(sw_value** out, absl::FunctionRef<absl::StatusOr<Value>()> make) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(Value value, make());
    if (value.depth() > kMaxNestDepth) {
      return InvalidArgument("the value is nested more than ", kMaxNestDepth, " levels deep");
    }
    return Give(std::move(value), out);
  });
}

sw_error* CreateBytes(Value (*make)(std::string), const void* data, size_t size, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(const absl::string_view bytes, StringArg(data, size, "data"));
    return make(std::string(bytes));
  });
}

sw_error* CreateSequence(Value (*make)(std::vector<Value>), const sw_value* const* items,
                         size_t count, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(std::vector<Value> values, HandlesArg(items, count, "items"));
    return make(std::move(values));
  });
}

bool Is(const sw_value* value, Kind kind) {
  return value != nullptr && Unwrap(value).kind() == kind;
}

const TensorSpec* SpecOf(const sw_value* value) {
  if (Is(value, Kind::kSpec)) return &Unwrap(value).spec();
  const auto ragged = value != nullptr ? Unwrap(value).object<RaggedSpec>() : nullptr;
  return ragged != nullptr ? &ragged->spec : nullptr;
}

}  // namespace

extern "C" {

sw_error* sw_value_create_none(sw_value** out) {
  return Create(out, [] { return Value(); });
}

sw_error* sw_value_create_bool(uint8_t value, sw_value** out) {
  return Create(out, [&] { return Value::Bool(value != 0); });
}

sw_error* sw_value_create_int(int64_t value, sw_value** out) {
  return Create(out, [&] { return Value::Int(value); });
}

sw_error* sw_value_create_float(double value, sw_value** out) {
  return Create(out, [&] { return Value::Float(value); });
}

sw_error* sw_value_create_string(const char* text, size_t text_size, sw_value** out) {
  return CreateBytes(Value::String, text, text_size, out);
}

sw_error* sw_value_create_bytes(const void* data, size_t data_size, sw_value** out) {
  return CreateBytes(Value::Bytes, data, data_size, out);
}

sw_error* sw_value_create_opaque(const void* data, size_t data_size, sw_value** out) {
  return CreateBytes(Value::Opaque, data, data_size, out);
}

sw_error* sw_value_create_tensor(const sw_tensor* tensor, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_REQUIRE(tensor);
    return Value(Unwrap(tensor));
  });
}

sw_error* sw_value_create_spec(sw_dtype dtype, const int64_t* shape, size_t rank,
                               uint8_t unknown_rank, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(const DType type, DTypeFromNumber(dtype));
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    if (unknown_rank != 0 && rank != 0) return InvalidArgument("an unknown rank has no extents");
    if (rank > kMaxRank) return CheckedByteSize(extents).status();
    Shape known = ToShape(extents);
    std::replace(known.begin(), known.end(), kUnknownExtent, int64_t{1});
    SW_RETURN_IF_ERROR(CheckedByteSize(known, DTypeSize(type)).status());
    return Value(TensorSpec{type, ToShape(extents), unknown_rank != 0});
  });
}

sw_error* sw_value_create_tuple(const sw_value* const* items, size_t count, sw_value** out) {
  return CreateSequence(Value::Tuple, items, count, out);
}

sw_error* sw_value_create_list(const sw_value* const* items, size_t count, sw_value** out) {
  return CreateSequence(Value::List, items, count, out);
}

sw_error* sw_value_create_dict(const char* const* keys, const size_t* key_sizes,
                               const sw_value* const* items, size_t count, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_ASSIGN_OR_RETURN(auto names, StringsArg(keys, key_sizes, count, "keys"));
    SW_ASSIGN_OR_RETURN(auto values, HandlesArg(items, count, "items"));
    std::vector<std::pair<std::string, Value>> entries;
    entries.reserve(count);
    for (size_t i = 0; i < count; ++i) entries.emplace_back(names[i], std::move(values[i]));
    Value dict = Value::Dict(std::move(entries));
    if (dict.items().size() == count) return dict;
    std::sort(names.begin(), names.end());
    return InvalidArgument("the key '", *std::adjacent_find(names.begin(), names.end()),
                           "' is given twice");
  });
}

sw_error* sw_value_share(const sw_value* value, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out);
    return Give(Unwrap(value), out);
  });
}

void sw_value_release(sw_value* value) { Release(value); }

sw_value_kind sw_value_get_kind(const sw_value* value) {
  return value == nullptr ? SW_VALUE_NONE : static_cast<sw_value_kind>(Unwrap(value).kind());
}

uint8_t sw_value_bool(const sw_value* value) {
  return Is(value, Kind::kBool) && Unwrap(value).bool_value();
}

int64_t sw_value_int(const sw_value* value) {
  return Is(value, Kind::kInt) ? Unwrap(value).int_value() : 0;
}

double sw_value_float(const sw_value* value) {
  return Is(value, Kind::kFloat) ? Unwrap(value).float_value() : 0;
}

const char* sw_value_data(const sw_value* value, size_t* out_size) {
  const bool has = Is(value, Kind::kString) || Is(value, Kind::kBytes) || Is(value, Kind::kOpaque);
  return LendString(has ? &Unwrap(value).data() : nullptr, out_size);
}

const sw_tensor* sw_value_tensor(const sw_value* value) {
  return Is(value, Kind::kTensor) ? Lend<sw_tensor>(Unwrap(value).tensor()) : nullptr;
}

sw_dtype sw_value_spec_dtype(const sw_value* value) {
  const TensorSpec* spec = SpecOf(value);
  return spec != nullptr ? static_cast<sw_dtype>(spec->dtype) : 0;
}

const int64_t* sw_value_spec_shape(const sw_value* value, size_t* out_rank) {
  const TensorSpec* spec = SpecOf(value);
  const bool known = spec != nullptr && !spec->unknown_rank;
  if (out_rank != nullptr) *out_rank = known ? spec->shape.size() : 0;
  return known ? spec->shape.data() : nullptr;
}

const char* sw_value_object_type(const sw_value* value) {
  return Is(value, Kind::kObject) ? Unwrap(value).object()->type_name() : nullptr;
}

size_t sw_value_count(const sw_value* value) {
  return value == nullptr ? 0 : Unwrap(value).items().size();
}

const sw_value* sw_value_item(const sw_value* value, size_t index) {
  return index < sw_value_count(value) ? Lend<sw_value>(Unwrap(value).items()[index]) : nullptr;
}

const char* sw_value_key(const sw_value* value, size_t index, size_t* out_size) {
  const bool has = Is(value, Kind::kDict) && index < sw_value_count(value);
  return LendString(has ? &Unwrap(value).keys()[index] : nullptr, out_size);
}

const sw_value* sw_value_find(const sw_value* value, const char* key, size_t key_size) {
  if (value == nullptr || (key == nullptr && key_size > 0)) return nullptr;
  const Value* found = Unwrap(value).Find({key, key_size});
  return found == nullptr ? nullptr : Lend<sw_value>(*found);
}

sw_error* sw_value_flatten(const sw_value* value, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_REQUIRE(value);
    return Value::List(Flatten(Unwrap(value)));
  });
}

sw_error* sw_value_pack_as(const sw_value* structure, const sw_value* leaves, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_REQUIRE(structure, leaves);
    if (!Is(leaves, Kind::kList) && !Is(leaves, Kind::kTuple)) {
      return InvalidArgument("the leaves must be a list or tuple, not ", Unwrap(leaves).ToString());
    }
    return PackAs(Unwrap(structure), Unwrap(leaves).items());
  });
}

sw_error* sw_value_to_string(const sw_value* value, sw_value** out) {
  return Create(out, [&]() -> absl::StatusOr<Value> {
    SW_REQUIRE(value);
    return Value::String(Unwrap(value).ToString());
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
