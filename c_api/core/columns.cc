#include "shardwise/columns.h"

#include "c_api/core/support.h"
#include "cc/columns/arrow.h"
#include "cc/columns/leaf_spec.h"

namespace shardwise::c_api {
namespace {

static_assert(SW_ITEMS_BYTES == static_cast<int>(LeafSpec::Items::kBytes));
static_assert(SW_ITEMS_BYTES == static_cast<int>(Ragged::Kind::kBytes));

// It lives as long as `value` does.
template <typename T>
const T* As(const sw_value* value) {
  return value == nullptr ? nullptr : Unwrap(value).object<T>().get();
}

}  // namespace

extern "C" {

sw_error* sw_value_create_strings(sw_items items, const sw_tensor* data, const sw_tensor* offsets,
                                  sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(data, offsets, out);
    if (items != SW_ITEMS_TEXT && items != SW_ITEMS_BYTES) {
      return InvalidArgument("strings hold text or bytes, not items of kind ", items);
    }
    const auto kind = static_cast<Ragged::Kind>(items);
    return Give(Ragged::Create(kind, Value(Unwrap(data)), Unwrap(offsets)), out);
  });
}

sw_error* sw_value_create_ragged(const sw_value* values, const sw_tensor* offsets, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(values, offsets, out);
    return Give(Ragged::Lists(Unwrap(values), Unwrap(offsets)), out);
  });
}

const sw_value* sw_value_ragged_values(const sw_value* value) {
  const auto* ragged = As<Ragged>(value);
  return ragged == nullptr ? nullptr : Lend<sw_value>(ragged->values());
}

const sw_tensor* sw_value_ragged_offsets(const sw_value* value) {
  const auto* ragged = As<Ragged>(value);
  return ragged == nullptr ? nullptr : Lend<sw_tensor>(ragged->offsets());
}

sw_items sw_value_items(const sw_value* value) {
  if (const auto* ragged = As<RaggedSpec>(value)) return static_cast<sw_items>(ragged->spec.items);
  const auto* ragged = As<Ragged>(value);
  if (ragged == nullptr) return SW_ITEMS_NUMBERS;
  if (ragged->kind() != Ragged::Kind::kLists) return static_cast<sw_items>(ragged->kind());
  return sw_value_items(sw_value_ragged_values(value));
}

sw_error* sw_value_create_ragged_row(const sw_tensor* tensor, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(tensor, out);
    if (Unwrap(tensor).rank() == 0) return InvalidArgument("a list needs an axis, unlike a scalar");
    return Give(Value::RaggedRow(Unwrap(tensor)), out);
  });
}

uint8_t sw_value_is_ragged_row(const sw_value* value) {
  return value != nullptr && Unwrap(value).is_ragged_row();
}

sw_error* sw_value_create_ragged_spec(sw_items items, sw_dtype dtype, const int64_t* shape,
                                      size_t rank, int32_t ragged_rank, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const ShapeView extents, ArrayArg(shape, rank, "shape"));
    if (dtype != 0) SW_RETURN_IF_ERROR(DTypeFromNumber(dtype).status());
    SW_ASSIGN_OR_RETURN(const LeafSpec spec, LeafSpec::Create(items, dtype, extents, ragged_rank));
    return Give(spec.ToValue(), out);
  });
}

int32_t sw_value_spec_ragged_rank(const sw_value* value) {
  const auto* ragged = As<RaggedSpec>(value);
  return ragged == nullptr ? 0 : ragged->spec.ragged_rank;
}

sw_error* sw_value_from_arrow(ArrowSchema* schema, ArrowArray* array, sw_value** out) {
  return Guard([&]() -> absl::Status {
    ArrowSchema no_schema = {};
    ArrowArray no_array = {};
    const absl::StatusOr<Value> imported =
        ImportArrow(schema != nullptr ? *schema : no_schema, array != nullptr ? *array : no_array);
    SW_REQUIRE(schema, array, out);
    return Give(imported, out);
  });
}

sw_error* sw_value_to_arrow(const sw_value* value, ArrowSchema* out_schema, ArrowArray* out_array) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(value, out_schema, out_array);
    return ExportArrow(Unwrap(value), *out_schema, *out_array);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
