// Making layouts, and their text and wire forms.

#include <algorithm>
#include <climits>
#include <string>
#include <vector>

#include "c_api/layout/calls.h"
#include "cc/layout/text/description.h"
#include "cc/layout/text/notation.h"
#include "cc/layout/wire.h"

namespace shardwise::c_api {
namespace {

// A rank that is too large for an int stays too large for a layout.
int RankArg(size_t rank) { return static_cast<int>(std::min<size_t>(rank, INT_MAX)); }

}  // namespace

extern "C" {

sw_error* sw_split_from_name(const char* name, size_t name_size, sw_split* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(name, name_size, "name"));
    SW_ASSIGN_OR_RETURN(const SplitRule rule, ParseSplitRule(text));
    *out = static_cast<sw_split>(rule);
    return absl::OkStatus();
  });
}

sw_error* sw_layout_create(const sw_mesh* mesh, const char* const* specs, const size_t* spec_sizes,
                           size_t rank, sw_layout** out) {
  return GiveFrom(mesh, out, [&](const Mesh& m) -> absl::StatusOr<Layout> {
    SW_ASSIGN_OR_RETURN(const std::vector<std::string> names,
                        StringsArg(specs, spec_sizes, rank, "specs"));
    return Layout::FromSpecs(names, m);
  });
}

sw_error* sw_layout_parse(const sw_mesh* mesh, const char* spec, size_t spec_size,
                          sw_split default_split, sw_layout** out) {
  return GiveFromText(spec, spec_size, out, [&](absl::string_view text) -> absl::StatusOr<Layout> {
    SW_REQUIRE(mesh);
    return ParseLayout(text, Unwrap(mesh), static_cast<SplitRule>(default_split));
  });
}

sw_error* sw_layout_format(const sw_layout* layout, sw_value** out) {
  return GiveFrom(layout, out, [](const Layout& l) { return Value::String(FormatSpec(l)); });
}

sw_error* sw_layout_from_description(const sw_mesh* mesh, const sw_value* description,
                                     sw_layout** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(mesh, description, out);
    return Give(LayoutFromDescription(Unwrap(description), Unwrap(mesh)), out);
  });
}

sw_error* sw_layout_describe(const sw_layout* layout, sw_value** out) {
  return GiveFrom(layout, out, DescribeLayout);
}

sw_error* sw_layout_create_replicated(const sw_mesh* mesh, size_t rank, sw_layout** out) {
  return GiveFrom(mesh, out, [&](const Mesh& m) { return Layout::Replicated(m, RankArg(rank)); });
}

sw_error* sw_layout_create_batch_sharded(const sw_mesh* mesh, const char* dim_name,
                                         size_t dim_name_size, size_t rank, int64_t axis,
                                         sw_layout** out) {
  return GiveFrom(mesh, out, [&](const Mesh& m) -> absl::StatusOr<Layout> {
    SW_ASSIGN_OR_RETURN(const auto name, StringArg(dim_name, dim_name_size, "dim_name"));
    SW_ASSIGN_OR_RETURN(const int index, ResolveLayoutAxis(axis, RankArg(rank)));
    return Layout::BatchSharded(m, name, RankArg(rank), index);
  });
}

sw_error* sw_layout_create_single_device(const char* device, size_t device_size, sw_layout** out) {
  return GiveFromText(device, device_size, out, Layout::SingleDevice);
}

sw_error* sw_layout_from_string(const char* text, size_t text_size, sw_layout** out) {
  return GiveFromText(text, text_size, out, Layout::FromString);
}

sw_error* sw_layout_to_string(const sw_layout* layout, sw_value** out) {
  return GiveFrom(layout, out, [](const Layout& l) { return Value::String(l.ToString()); });
}

sw_error* sw_layout_from_proto(const void* data, size_t data_size, sw_layout** out) {
  return GiveFromText(data, data_size, out, DeserializeLayout);
}

sw_error* sw_layout_to_proto(const sw_layout* layout, sw_value** out) {
  return GiveFrom(layout, out, [](const Layout& l) { return Value::Bytes(SerializeLayout(l)); });
}

sw_error* sw_layout_to_parted(const sw_layout* layout, sw_layout** out) {
  return GiveFrom(layout, out, [](const Layout& l) { return l.ToParted(); });
}

sw_error* sw_layout_delete_axes(const sw_layout* layout, const int64_t* axes, size_t num_axes,
                                sw_layout** out) {
  return GiveFrom(layout, out, [&](const Layout& l) -> absl::StatusOr<Layout> {
    SW_ASSIGN_OR_RETURN(const ShapeView dropped, ArrayArg(axes, num_axes, "axes"));
    return l.Delete(dropped);
  });
}

sw_error* sw_layout_with_mesh(const sw_layout* layout, const sw_mesh* mesh, sw_layout** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(layout, mesh, out);
    return Give(Unwrap(layout).WithMesh(Unwrap(mesh)), out);
  });
}

sw_error* sw_layout_share(const sw_layout* layout, sw_layout** out) {
  return GiveFrom(layout, out, [](const Layout& l) { return l; });
}

void sw_layout_release(sw_layout* layout) { Release(layout); }

uint8_t sw_layout_equal(const sw_layout* layout, const sw_layout* other) {
  return layout != nullptr && other != nullptr && Unwrap(layout) == Unwrap(other);
}

int64_t sw_layout_hash(const sw_layout* layout) {
  return layout == nullptr ? 0 : static_cast<int64_t>(Unwrap(layout).Hash());
}

const sw_mesh* sw_layout_mesh(const sw_layout* layout) {
  return layout == nullptr ? nullptr : Lend<sw_mesh>(Unwrap(layout).mesh());
}

size_t sw_layout_rank(const sw_layout* layout) {
  return layout == nullptr ? 0 : Unwrap(layout).rank();
}

int64_t sw_layout_num_positions(const sw_layout* layout) {
  return layout == nullptr ? 0 : Unwrap(layout).num_positions();
}

sw_reduction sw_layout_partial_reduction(const sw_layout* layout) {
  return layout == nullptr ? 0 : static_cast<sw_reduction>(Unwrap(layout).partial().op);
}

uint8_t sw_layout_is_fully_replicated(const sw_layout* layout) {
  return layout != nullptr && Unwrap(layout).is_fully_replicated();
}

uint8_t sw_layout_is_single_device(const sw_layout* layout) {
  return layout != nullptr && Unwrap(layout).is_single_device();
}

uint8_t sw_layout_is_extended(const sw_layout* layout) {
  return layout != nullptr && Unwrap(layout).is_extended();
}

}  // extern "C"
}  // namespace shardwise::c_api
