#include "c_api/layout/calls.h"
#include "cc/layout/text/description.h"

namespace shardwise::c_api {
namespace {

const Layout& LayoutArg(const sw_layout* layout) {
  return layout == nullptr ? Layout::Whole() : Unwrap(layout);
}

template <typename Field>
Field FieldAt(const sw_transfer_list* list, size_t index, Field Transfer::* field) {
  const Transfer* transfer = ItemAt(list, index);
  return transfer == nullptr ? Field() : transfer->*field;
}

}  // namespace

extern "C" {

sw_error* sw_plan_create(const int64_t* shape, size_t rank, const sw_layout* source,
                         const sw_layout* target, sw_plan** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const ShapeView view, ArrayArg(shape, rank, "shape"));
    return Give(ReshardPlan::Create(view, LayoutArg(source), LayoutArg(target)), out);
  });
}

void sw_plan_release(sw_plan* plan) { Release(plan); }

const int64_t* sw_plan_shape(const sw_plan* plan, size_t* out_rank) {
  return LendNumbers(plan == nullptr ? ShapeView() : Unwrap(plan).shape(), out_rank);
}

const sw_layout* sw_plan_source(const sw_plan* plan) {
  return plan == nullptr ? nullptr : Lend<sw_layout>(Unwrap(plan).source());
}

const sw_layout* sw_plan_target(const sw_plan* plan) {
  return plan == nullptr ? nullptr : Lend<sw_layout>(Unwrap(plan).target());
}

int64_t sw_plan_num_transfers(const sw_plan* plan) {
  return plan == nullptr ? 0 : Unwrap(plan).num_transfers();
}

uint8_t sw_plan_is_zero_filled(const sw_plan* plan, int64_t target) {
  return target >= 0 && target < sw_layout_num_positions(sw_plan_target(plan)) &&
         Unwrap(plan).IsZeroFilled(target);
}

sw_error* sw_plan_cost(const sw_plan* plan, int64_t element_size, int64_t* out_bytes_kept,
                       int64_t* out_bytes_moved, int64_t* out_peak_bytes) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(plan, out_bytes_kept, out_bytes_moved, out_peak_bytes);
    SW_ASSIGN_OR_RETURN(const PlanCost cost, Unwrap(plan).Cost(element_size));
    *out_bytes_kept = cost.bytes_kept;
    *out_bytes_moved = cost.bytes_moved;
    *out_peak_bytes = cost.peak_bytes;
    return absl::OkStatus();
  });
}

sw_error* sw_plan_validate(const sw_plan* plan) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(plan);
    return Unwrap(plan).Validate();
  });
}

sw_error* sw_plan_transfers(const sw_plan* plan, sw_transfer_list** out) {
  return GiveFrom(plan, out, [](const ReshardPlan& p) { return p.Transfers(); });
}

sw_error* sw_plan_incoming(const sw_plan* plan, int64_t target, sw_transfer_list** out) {
  return GiveFrom(plan, out, [&](const ReshardPlan& p) { return p.Incoming(target); });
}

sw_error* sw_plan_outgoing(const sw_plan* plan, int64_t source, sw_transfer_list** out) {
  return GiveFrom(plan, out, [&](const ReshardPlan& p) { return p.Outgoing(source); });
}

sw_error* sw_plan_transfers_of(const sw_plan* plan, int64_t position, sw_transfer_list** out) {
  return GiveFrom(plan, out, [&](const ReshardPlan& p) { return p.TransfersOf(position); });
}

void sw_transfer_list_release(sw_transfer_list* list) { Release(list); }

size_t sw_transfer_list_count(const sw_transfer_list* list) {
  return list == nullptr ? 0 : Unwrap(list).size();
}

int64_t sw_transfer_list_source(const sw_transfer_list* list, size_t index) {
  return FieldAt(list, index, &Transfer::source);
}

int64_t sw_transfer_list_target(const sw_transfer_list* list, size_t index) {
  return FieldAt(list, index, &Transfer::target);
}

const int64_t* sw_transfer_list_offset(const sw_transfer_list* list, size_t index) {
  return NumbersAt(list, index, &Transfer::offset);
}

const int64_t* sw_transfer_list_source_offset(const sw_transfer_list* list, size_t index) {
  return NumbersAt(list, index, &Transfer::source_offset);
}

const int64_t* sw_transfer_list_target_offset(const sw_transfer_list* list, size_t index) {
  return NumbersAt(list, index, &Transfer::target_offset);
}

const int64_t* sw_transfer_list_extents(const sw_transfer_list* list, size_t index) {
  return NumbersAt(list, index, &Transfer::extents);
}

sw_reduction sw_transfer_list_op(const sw_transfer_list* list, size_t index) {
  return static_cast<sw_reduction>(FieldAt(list, index, &Transfer::op));
}

uint8_t sw_transfer_list_same_device(const sw_transfer_list* list, size_t index) {
  return FieldAt(list, index, &Transfer::same_device);
}

sw_error* sw_transfer_list_describe(const sw_transfer_list* list, sw_value** out) {
  return GiveFrom(list, out, DescribeTransfers);
}

}  // extern "C"
}  // namespace shardwise::c_api
