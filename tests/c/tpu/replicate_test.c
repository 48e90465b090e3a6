#include <math.h>

#include "shardwise/shardwise.h"
#include "tests/c/check.h"

enum { REPLICAS = 4 };

static sw_mesh* grid(void) {
  sw_mesh* mesh;
  CHECK_OK(sw_mesh_parse(TEXT("x=2,y=2"), &mesh));
  return mesh;
}

static sw_tensor* scalar(int64_t value) {
  sw_tensor* tensor;
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT64, NULL, 0, &value, sizeof value, &tensor));
  return tensor;
}

static int64_t take_scalar(sw_tensor* tensor) {
  int64_t value;
  CHECK_OK(sw_tensor_read(tensor, &value, sizeof value));
  sw_tensor_release(tensor);
  return value;
}

static sw_replicas* open_all(sw_replica* replicas[REPLICAS]) {
  sw_mesh* mesh = grid();
  sw_replicas* run;
  CHECK_OK(sw_replicas_create(NULL, mesh, NULL, NULL, &run));
  sw_mesh_release(mesh);
  CHECK(sw_replicas_count(run) == REPLICAS);
  for (size_t i = 0; i < REPLICAS; ++i) CHECK_OK(sw_replicas_open(run, i, &replicas[i]));
  return run;
}

/* Sums replica ids over all replicas, except that the one at `*failing` fails. */
static sw_error* sum_ids(void* failing, const sw_scope* scope, const sw_value* args,
                         sw_value** out) {
  sw_replica* replica;
  sw_replica* threads_own;
  sw_tensor* sum;
  CHECK(sw_value_count(args) == 0);
  CHECK_OK(sw_enclosing_tpu_context(scope, &replica));
  CHECK_OK(sw_enclosing_tpu_context(NULL, &threads_own));
  CHECK(sw_replica_equal(replica, threads_own));
  sw_tensor* id = scalar(sw_replica_id(replica));
  sw_error* error = sw_replica_id(replica) == *(const int64_t*)failing
                        ? sw_error_create(SW_CODE_NOT_FOUND, TEXT("lost"))
                        : sw_replica_collective(replica, SW_COLLECTIVE_ALL_REDUCE, id, NULL, &sum);
  if (error == NULL) error = sw_value_create_int(take_scalar(sum), out);
  sw_tensor_release(id);
  sw_replica_release(threads_own);
  sw_replica_release(replica);
  return error;
}

static void test_callbacks(void) {
  int64_t failing = -1;
  sw_mesh* mesh = grid();
  sw_function* function;
  sw_value* sums;
  CHECK_OK(sw_function_create(NULL, 0, sum_ids, &failing, NULL, &function));
  CHECK_OK(sw_replicate(NULL, function, mesh, NULL, &sums));
  CHECK(sw_value_count(sums) == REPLICAS);
  for (size_t i = 0; i < REPLICAS; ++i) CHECK(sw_value_int(sw_value_item(sums, i)) == 6);
  sw_value_release(sums);

  failing = 2;
  CHECK_ERROR(sw_replicate(NULL, function, mesh, NULL, &sums), SW_CODE_NOT_FOUND,
              "replica 2 (x=1, y=0): lost");
  CHECK_ERROR(sw_replicate(NULL, NULL, mesh, NULL, &sums), SW_CODE_INVALID_ARGUMENT, "function");
  sw_function_release(function);
  sw_mesh_release(mesh);
}

static void test_one_thread_drives_all(void) {
  const char* const along_x[] = {"x"};
  sw_collective_options options = {.struct_size = sizeof options,
                                   .dims = along_x,
                                   .num_dims = 1,
                                   .reduction = SW_REDUCTION_PRODUCT};
  sw_replica* replicas[REPLICAS];
  sw_replicas* run = open_all(replicas);
  uint8_t done;
  sw_tensor* result;
  for (int i = 0; i < REPLICAS; ++i) {
    const int64_t* coordinates = sw_replica_coordinates(replicas[i], NULL);
    CHECK(coordinates[0] == i / 2 && coordinates[1] == i % 2);
    sw_tensor* mine = scalar(i + 2);
    CHECK_OK(sw_replica_start(replicas[i], SW_COLLECTIVE_ALL_REDUCE, mine, &options));
    sw_tensor_release(mine);
    if (i < 2) {
      CHECK_OK(sw_replica_wait(replicas[i], 0, &done, &result));
      CHECK(!done && result == NULL);
    }
  }
  CHECK_ERROR(sw_replica_wait(replicas[0], NAN, &done, &result), SW_CODE_INVALID_ARGUMENT,
              "not a number");
  for (int i = 0; i < REPLICAS; ++i) {
    CHECK_OK(sw_replicas_join(run, 0, &done));
    CHECK(!done);
    CHECK_OK(sw_replica_wait(replicas[i], 0, &done, &result));
    CHECK(done && take_scalar(result) == (i % 2 == 0 ? 2 * 4 : 3 * 5));
    CHECK_OK(sw_replica_finish(replicas[i], NULL));
    CHECK_ERROR(sw_replica_finish(replicas[i], NULL), SW_CODE_FAILED_PRECONDITION, "already");
    sw_replica_release(replicas[i]);
  }
  CHECK_OK(sw_replicas_join(run, 0, &done));
  CHECK(done);
  sw_replicas_release(run);
}

static void test_a_released_replica_frees_the_others(void) {
  sw_replica* replicas[REPLICAS];
  uint8_t done;
  sw_replicas_release(open_all(replicas));
  CHECK_OK(sw_replica_start(replicas[0], SW_COLLECTIVE_BARRIER, NULL, NULL));
  for (int i = REPLICAS - 1; i > 0; --i) sw_replica_release(replicas[i]);
  CHECK_ERROR(sw_replica_wait(replicas[0], -1, &done, NULL), SW_CODE_ABORTED, "replica 3");
  sw_replica_release(replicas[0]);
}

static void test_explicit_scopes(void) {
  sw_replica* replicas[REPLICAS];
  sw_replicas* run = open_all(replicas);
  sw_scope* inside;
  sw_scope* deeper;
  sw_scope* outside;
  sw_replica* found;
  sw_frame* frame;
  CHECK_OK(sw_replica_scope(replicas[1], &inside));
  CHECK_OK(sw_scope_with_frame(inside, TEXT("body"), &deeper));
  CHECK_OK(sw_enclosing_tpu_context_and_frame(deeper, &found, &frame));
  CHECK(sw_replica_equal(found, replicas[1]) && !sw_replica_equal(found, replicas[0]));
  CHECK(strcmp(sw_frame_name(frame), "replicate") == 0);
  sw_frame_release(frame);
  sw_replica_release(found);

  CHECK_OK(sw_outside_or_skip_tpu_context(deeper, &outside));
  CHECK_OK(sw_enclosing_tpu_context(outside, &found));
  CHECK(found == NULL);
  CHECK_OK(sw_current_frame(outside, &frame));
  CHECK(strcmp(sw_frame_name(frame), "body") == 0);
  sw_frame_release(frame);
  CHECK_OK(sw_enclosing_tpu_context(NULL, &found));
  CHECK(found == NULL);

  sw_scope_release(outside);
  sw_scope_release(deeper);
  sw_scope_release(inside);
  for (int i = 0; i < REPLICAS; ++i) sw_replica_release(replicas[i]);
  sw_replicas_release(run);
}

static sw_error* echo(void* unused, const sw_scope* scope, const sw_value* args, sw_value** out) {
  const sw_tensor* receive = sw_value_tensor(sw_value_item(args, 0));
  (void)unused, (void)scope, (void)out;
  return sw_tensor_read(sw_value_tensor(sw_value_item(args, 1)), sw_tensor_data(receive),
                        sw_tensor_byte_size(receive));
}

static void test_a_group_on_the_callers_engine(void) {
  sw_mesh* local = grid();
  sw_function* engine;
  sw_group* group;
  sw_mesh* mesh;
  int32_t rank = -1;
  CHECK_OK(sw_mesh_group(local, &group));
  CHECK(group == NULL);
  CHECK_OK(sw_function_create(NULL, 0, echo, NULL, NULL, &engine));
  CHECK_OK(sw_group_create(0, 1, engine, &group));
  CHECK_OK(sw_mesh_create_on_group(local, group, NULL, 0, &mesh));
  sw_group_release(group);
  CHECK_OK(sw_mesh_rank_of_position(mesh, 3, &rank));
  CHECK(rank == 0);
  CHECK_ERROR(sw_mesh_rank_of_position(mesh, 4, &rank), SW_CODE_INVALID_ARGUMENT, "");
  CHECK_OK(sw_mesh_group(mesh, &group));
  CHECK_OK(sw_group_barrier(group));
  sw_group_release(group);
  sw_function_release(engine);
  sw_mesh_release(mesh);
  sw_mesh_release(local);
}

int main(void) {
  test_callbacks();
  test_one_thread_drives_all();
  test_a_released_replica_frees_the_others();
  test_explicit_scopes();
  test_a_group_on_the_callers_engine();
  return 0;
}
