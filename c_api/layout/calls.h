// The shapes that most functions of this module have.

#ifndef SHARDWISE_C_API_LAYOUT_CALLS_H_
#define SHARDWISE_C_API_LAYOUT_CALLS_H_

#include <cstddef>
#include <string>
#include <utility>

#include "c_api/layout/handles.h"

namespace shardwise::c_api {

// Gives `make(text)`.
template <typename Out, typename Make>
sw_error* GiveFromText(const void* text, size_t size, Out** out, Make make) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view view, StringArg(text, size, "text"));
    return Give<Out>(make(view), out);
  });
}

// Gives `make(Unwrap(handle))`.
template <typename Handle, typename Out, typename Make>
sw_error* GiveFrom(const Handle* handle, Out** out, Make make) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(handle, out);
    return Give<Out>(make(Unwrap(handle)), out);
  });
}

// Gives `make(Unwrap(handle), shape)`.
template <typename Handle, typename Out, typename Make>
sw_error* GiveForShape(const Handle* handle, const int64_t* shape, size_t rank, Out** out,
                       Make make) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(handle, out);
    SW_ASSIGN_OR_RETURN(const ShapeView view, ArrayArg(shape, rank, "shape"));
    return Give<Out>(make(Unwrap(handle), view), out);
  });
}

inline absl::StatusOr<Value> TextValue(absl::StatusOr<std::string> text) {
  if (!text.ok()) return text.status();
  return Value::String(*std::move(text));
}

// Lends `numbers` as the result of a function with a `size_t* out_count`, which may be null.
inline const int64_t* LendNumbers(absl::Span<const int64_t> numbers, size_t* out_count) {
  if (out_count != nullptr) *out_count = numbers.size();
  return numbers.data();
}

// An item of a list handle, or null if there is none.
template <typename List>
const typename Wrapped<List>::value_type* ItemAt(const List* list, size_t index) {
  return list != nullptr && index < Unwrap(list).size() ? &Unwrap(list)[index] : nullptr;
}

template <typename List, typename Item>
const int64_t* NumbersAt(const List* list, size_t index, Shape Item::* field) {
  const Item* item = ItemAt(list, index);
  return item == nullptr ? nullptr : (item->*field).data();
}

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_LAYOUT_CALLS_H_
