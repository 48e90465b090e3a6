// What a layout says about shards: their indices, shapes, boxes and pictures.

#include <utility>
#include <vector>

#include "c_api/layout/calls.h"
#include "cc/layout/text/description.h"
#include "cc/layout/text/picture.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<Value> ShapeValue(const absl::StatusOr<Shape>& shape) {
  if (!shape.ok()) return shape.status();
  return DescribeShape(*shape);
}

}  // namespace

extern "C" {

sw_error* sw_layout_num_shards(const sw_layout* layout, int64_t axis, int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, out);
    SW_ASSIGN_OR_RETURN(const int index, ResolveLayoutAxis(axis, Unwrap(layout).rank()));
    *out = Unwrap(layout).num_shards(index);
    return absl::OkStatus();
  });
}

sw_error* sw_layout_offset_to_shard(const sw_layout* layout, sw_value** out) {
  return GiveFrom(layout, out, [](const Layout& l) {
    std::vector<Value> rows(l.num_positions());
    for (int64_t p = 0; p < l.num_positions(); ++p) rows[p] = DescribeShape(l.ShardIndices(p));
    return Value::List(std::move(rows));
  });
}

sw_error* sw_layout_shard_number(const sw_layout* layout, const int64_t* indices, size_t rank,
                                 int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, out);
    SW_ASSIGN_OR_RETURN(const ShapeView view, ArrayArg(indices, rank, "indices"));
    SW_ASSIGN_OR_RETURN(*out, Unwrap(layout).ShardNumber(view));
    return absl::OkStatus();
  });
}

sw_error* sw_layout_local_shape(const sw_layout* layout, const int64_t* shape, size_t rank,
                                int64_t position, sw_value** out) {
  return GiveForShape(layout, shape, rank, out, [&](const Layout& l, ShapeView view) {
    return ShapeValue(l.LocalShape(view, position));
  });
}

sw_error* sw_layout_uniform_local_shape(const sw_layout* layout, const int64_t* shape, size_t rank,
                                        sw_value** out) {
  return GiveForShape(layout, shape, rank, out, [](const Layout& l, ShapeView view) {
    return ShapeValue(l.LocalShape(view));
  });
}

sw_error* sw_layout_global_shape(const sw_layout* layout, const sw_value* local_shapes,
                                 sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, local_shapes, out);
    std::vector<Shape> shapes;
    for (const Value& item : Unwrap(local_shapes).items()) {
      SW_ASSIGN_OR_RETURN(shapes.emplace_back(), ShapeFromDescription(item));
    }
    return Give(ShapeValue(Unwrap(layout).GlobalShape(shapes)), out);
  });
}

sw_error* sw_layout_boxes(const sw_layout* layout, const int64_t* shape, size_t rank,
                          int64_t position, sw_box_list** out) {
  return GiveForShape(layout, shape, rank, out,
                      [&](const Layout& l, ShapeView view) { return l.Boxes(view, position); });
}

void sw_box_list_release(sw_box_list* list) { Release(list); }

size_t sw_box_list_count(const sw_box_list* list) {
  return list == nullptr ? 0 : Unwrap(list).size();
}

const int64_t* sw_box_list_offset(const sw_box_list* list, size_t index) {
  return NumbersAt(list, index, &Box::offset);
}

const int64_t* sw_box_list_extents(const sw_box_list* list, size_t index) {
  return NumbersAt(list, index, &Box::extents);
}

const int64_t* sw_box_list_local_offset(const sw_box_list* list, size_t index) {
  return NumbersAt(list, index, &Box::local_offset);
}

sw_error* sw_box_list_describe(const sw_box_list* list, sw_value** out) {
  return GiveFrom(list, out, DescribeBoxes);
}

sw_error* sw_layout_draw(const sw_layout* layout, const int64_t* shape, size_t rank,
                         sw_picture picture, sw_value** out) {
  return GiveForShape(layout, shape, rank, out,
                      [&](const Layout& l, ShapeView view) -> absl::StatusOr<Value> {
                        if (picture == SW_PICTURE_SVG) return TextValue(DrawSvg(l, view));
                        if (picture != SW_PICTURE_TEXT && picture != SW_PICTURE_COLOR_TEXT) {
                          return InvalidArgument("there is no kind of picture ", picture);
                        }
                        return TextValue(DrawText(l, view, picture == SW_PICTURE_COLOR_TEXT));
                      });
}

sw_error* sw_layout_example_shape(const sw_layout* layout, sw_value** out) {
  return GiveFrom(layout, out, [](const Layout& l) { return ShapeValue(ExampleShape(l)); });
}

}  // extern "C"
}  // namespace shardwise::c_api
