/* A framework with its own buffers, on devices that Shardwise has no back end for, reshards a
 * matrix with boxes and transfers alone. */

#include "shardwise/plan.h"

#include "tests/c/check.h"

enum { ROWS = 16, COLUMNS = 7, MAX_POSITIONS = 6, UNWRITTEN = -1 };

static const int64_t shape[] = {ROWS, COLUMNS};

/* The framework's buffer on one device, which has room to spare. */
typedef struct {
  int32_t at[ROWS][COLUMNS];
} buffer;

static sw_layout* make_layout(const char* const* dims, const int64_t* sizes, size_t rank,
                              size_t num_devices, const char* spec) {
  static const char* const devices[MAX_POSITIONS] = {"device:NPU:0", "device:NPU:1",
                                                     "device:NPU:2", "device:NPU:3",
                                                     "device:NPU:4", "device:NPU:5"};
  sw_mesh* mesh;
  sw_layout* layout;
  CHECK_OK(sw_mesh_create(dims, NULL, sizes, rank, devices, NULL, num_devices, NULL, 0, &mesh));
  CHECK_OK(sw_layout_parse(mesh, spec, strlen(spec), SW_SPLIT_CEIL, &layout));
  sw_mesh_release(mesh);
  return layout;
}

/* Gives each position its part of the matrix whose elements count up from 0. */
static void fill(const sw_layout* layout, buffer* shards) {
  memset(shards, UNWRITTEN, MAX_POSITIONS * sizeof(buffer));
  for (int64_t position = 0; position < sw_layout_num_positions(layout); ++position) {
    sw_box_list* boxes;
    CHECK_OK(sw_layout_boxes(layout, shape, 2, position, &boxes));
    for (size_t b = 0; b < sw_box_list_count(boxes); ++b) {
      const int64_t* offset = sw_box_list_offset(boxes, b);
      const int64_t* local = sw_box_list_local_offset(boxes, b);
      const int64_t* extents = sw_box_list_extents(boxes, b);
      for (int64_t i = 0; i < extents[0]; ++i) {
        for (int64_t j = 0; j < extents[1]; ++j) {
          shards[position].at[local[0] + i][local[1] + j] =
              (int32_t)((offset[0] + i) * COLUMNS + offset[1] + j);
        }
      }
    }
    sw_box_list_release(boxes);
  }
}

/* What one position sends to another, with nothing to say where it belongs. */
typedef struct {
  int32_t elements[ROWS * COLUMNS];
  int written;
  int read;
} channel;

static channel channels[MAX_POSITIONS][MAX_POSITIONS];

static void send_all(const sw_plan* plan, int64_t source, const buffer* shard) {
  sw_transfer_list* list;
  CHECK_OK(sw_plan_outgoing(plan, source, &list));
  for (size_t t = 0; t < sw_transfer_list_count(list); ++t) {
    channel* to = &channels[source][sw_transfer_list_target(list, t)];
    const int64_t* offset = sw_transfer_list_source_offset(list, t);
    const int64_t* extents = sw_transfer_list_extents(list, t);
    for (int64_t i = 0; i < extents[0]; ++i) {
      for (int64_t j = 0; j < extents[1]; ++j) {
        to->elements[to->written++] = shard->at[offset[0] + i][offset[1] + j];
      }
    }
  }
  sw_transfer_list_release(list);
}

/* Returns the bytes that came from the target's own device. */
static int64_t receive_all(const sw_plan* plan, int64_t target, buffer* shard) {
  int64_t kept = 0;
  sw_transfer_list* list;
  CHECK_OK(sw_plan_incoming(plan, target, &list));
  for (size_t t = 0; t < sw_transfer_list_count(list); ++t) {
    const int64_t source = sw_transfer_list_source(list, t);
    channel* from = &channels[source][target];
    const int64_t* offset = sw_transfer_list_target_offset(list, t);
    const int64_t* extents = sw_transfer_list_extents(list, t);
    CHECK(sw_transfer_list_op(list, t) == SW_REDUCTION_NONE);
    CHECK(sw_transfer_list_same_device(list, t) == (source == target));
    for (int64_t i = 0; i < extents[0]; ++i) {
      for (int64_t j = 0; j < extents[1]; ++j) {
        CHECK(shard->at[offset[0] + i][offset[1] + j] == UNWRITTEN);
        shard->at[offset[0] + i][offset[1] + j] = from->elements[from->read++];
        if (source == target) kept += sizeof(int32_t);
      }
    }
  }
  sw_transfer_list_release(list);
  return kept;
}

static void check_reshard(const sw_layout* source, const sw_layout* target) {
  static buffer before[MAX_POSITIONS];
  static buffer after[MAX_POSITIONS];
  static buffer wanted[MAX_POSITIONS];
  fill(source, before);
  fill(target, wanted);
  memset(after, UNWRITTEN, sizeof after);
  memset(channels, 0, sizeof channels);

  sw_plan* plan;
  CHECK_OK(sw_plan_create(shape, 2, source, target, &plan));
  CHECK_OK(sw_plan_validate(plan));
  int64_t kept = 0;
  for (int64_t p = 0; p < sw_layout_num_positions(source); ++p) send_all(plan, p, &before[p]);
  for (int64_t p = 0; p < sw_layout_num_positions(target); ++p) {
    kept += receive_all(plan, p, &after[p]);
  }
  CHECK(memcmp(after, wanted, sizeof after) == 0);

  int64_t sent = 0;
  for (int from = 0; from < MAX_POSITIONS; ++from) {
    for (int to = 0; to < MAX_POSITIONS; ++to) {
      CHECK(channels[from][to].read == channels[from][to].written);
      sent += channels[from][to].written * (int64_t)sizeof(int32_t);
    }
  }
  int64_t bytes_kept;
  int64_t bytes_moved;
  int64_t peak_bytes;
  CHECK_OK(sw_plan_cost(plan, sizeof(int32_t), &bytes_kept, &bytes_moved, &peak_bytes));
  CHECK(bytes_kept == kept && bytes_moved == sent - kept);
  sw_plan_release(plan);
}

static void test_own_copy_loop(void) {
  const char* const dims[] = {"tp", "dp"};
  const int64_t grid[] = {2, 3};
  const int64_t line[] = {4};
  sw_layout* layouts[] = {
      make_layout(dims, grid, 2, 6, "tp,dp"),
      make_layout(dims, grid, 2, 6, "-,dp+tp"),
      make_layout(dims, grid, 2, 6, "dp[9:0:7],-"),
      make_layout(dims, line, 1, 4, "tp@2:1:1/2~replicate,-"),
  };
  const size_t count = sizeof layouts / sizeof layouts[0];
  for (size_t i = 0; i < count * count; ++i) check_reshard(layouts[i / count], layouts[i % count]);
  for (size_t i = 0; i < count; ++i) sw_layout_release(layouts[i]);
}

static void test_lists_outlive_their_plan_and_check_their_bounds(void) {
  sw_plan* plan;
  sw_transfer_list* list;
  CHECK_OK(sw_plan_create(shape, 2, NULL, NULL, &plan));
  CHECK_ERROR(sw_plan_incoming(plan, 1, &list), SW_CODE_INVALID_ARGUMENT, "position 1");
  CHECK(!sw_plan_is_zero_filled(plan, -1) && !sw_plan_is_zero_filled(NULL, 0));
  CHECK_OK(sw_plan_transfers(plan, &list));
  sw_plan_release(plan);
  CHECK(sw_transfer_list_count(list) == 1 && sw_transfer_list_extents(list, 0)[1] == COLUMNS);
  CHECK(sw_transfer_list_extents(list, 1) == NULL && sw_transfer_list_count(NULL) == 0);
  sw_transfer_list_release(list);
  CHECK_ERROR(sw_plan_create(NULL, 2, NULL, NULL, &plan), SW_CODE_INVALID_ARGUMENT, "shape");
}

int main(void) {
  test_own_copy_loop();
  test_lists_outlive_their_plan_and_check_their_bounds();
  return 0;
}
