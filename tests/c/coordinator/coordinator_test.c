/* One thread is the coordinator and the worker, and no callback is used. */

#include "shardwise/coordinator.h"

#include "tests/c/check.h"

enum { kRows = 6 };

typedef struct {
  sw_server* worker;
  sw_server* ps;
  sw_coordinator* coordinator;
  sw_credentials credentials;
} World;

static void join_cluster(sw_cluster* cluster, sw_role role, const char* name, World* world,
                         sw_server** server) {
  CHECK_OK(sw_server_create(role, NULL, 0, &world->credentials, server));
  CHECK(sw_server_role(*server) == role);
  const char* address = sw_server_address(*server);
  CHECK_OK(sw_cluster_set_member(cluster, role, name, strlen(name), address, strlen(address)));
}

static void start(World* world) {
  static const char kToken[] = "a token for this test alone";
  world->credentials.struct_size = sizeof world->credentials;
  world->credentials.token = kToken;
  world->credentials.token_size = sizeof kToken - 1;
  sw_cluster* cluster = NULL;
  CHECK_OK(sw_cluster_create(&world->credentials, &cluster));
  join_cluster(cluster, SW_ROLE_WORKER, "worker:0", world, &world->worker);
  join_cluster(cluster, SW_ROLE_PARAMETER_SERVER, "ps:0", world, &world->ps);

  sw_coordinator_options options = {.struct_size = sizeof options, .updates = 9};
  CHECK_ERROR(sw_coordinator_create(cluster, &options, &world->coordinator),
              SW_CODE_INVALID_ARGUMENT, "updates");
  CHECK_OK(sw_coordinator_create(cluster, NULL, &world->coordinator));
  sw_cluster_release(cluster);
}

/* Takes a task of (iterator or row, counts), counts its row, and then succeeds or fails. */
static void run_step(sw_server* worker, int succeed) {
  sw_task* task = NULL;
  CHECK_OK(sw_server_take_task(worker, -1, &task));
  CHECK(strcmp(sw_function_name(sw_task_function(task)), "step") == 0);
  const sw_value* first = sw_value_item(sw_task_args(task), 0);
  sw_value* row = NULL;
  if (sw_value_get_kind(first) == SW_VALUE_OBJECT) {
    sw_iterator* rows = NULL;
    CHECK_OK(sw_iterator_from_value(first, &rows));
    CHECK_OK(sw_iterator_next(rows, sw_task_scope(task), &row));
    sw_iterator_release(rows);
  } else {
    CHECK_OK(sw_value_share(first, &row));
  }
  const int64_t one = 1;
  sw_tensor* delta = NULL;
  sw_variable* counts = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT64, NULL, 0, &one, sizeof one, &delta));
  CHECK_OK(sw_variable_from_value(sw_value_item(sw_task_args(task), 1), &counts));
  CHECK_OK(sw_variable_run(counts, sw_task_scope(task), SW_OP_SCATTER_ADD, sw_value_tensor(row),
                           delta, 0, NULL));
  CHECK_OK(succeed ? sw_task_finish(task, row)
                   : sw_task_fail(task, SW_CODE_INTERNAL, TEXT("on purpose")));
  CHECK_ERROR(sw_task_finish(task, NULL), SW_CODE_FAILED_PRECONDITION, "already finished");
  sw_variable_release(counts);
  sw_tensor_release(delta);
  sw_value_release(row);
  sw_task_release(task);
}

static void check_counts(const sw_variable* counts, int64_t expected) {
  sw_tensor* read = NULL;
  CHECK_OK(sw_variable_run(counts, NULL, SW_OP_READ_VALUE, NULL, NULL, 0, &read));
  for (int i = 0; i < kRows; ++i) CHECK(((const int64_t*)sw_tensor_data(read))[i] == expected);
  sw_tensor_release(read);
}

static int64_t scalar_of(const sw_value* value) {
  return *(const int64_t*)sw_tensor_data(sw_value_tensor(value));
}

static void test_steps(World* world, const sw_function* step, const sw_per_worker_values* dataset,
                       const sw_value* counts) {
  sw_iterator* rows = NULL;
  sw_value* leaf = NULL;
  sw_value* args = NULL;
  CHECK_OK(sw_per_worker_values_iterate(dataset, NULL, &rows));
  CHECK_ERROR(sw_iterator_next(rows, NULL, &leaf), SW_CODE_UNIMPLEMENTED, "scheduled function");
  CHECK_OK(sw_iterator_to_value(rows, &leaf));
  const sw_value* items[] = {leaf, counts};
  CHECK_OK(sw_value_create_tuple(items, 2, &args));
  sw_remote_value* value = NULL;
  CHECK_ERROR(sw_coordinator_schedule(world->coordinator, step, leaf, NULL, -1, &value),
              SW_CODE_INVALID_ARGUMENT, "tuple");

  /* The first attempt fails, so its row is drawn again. */
  for (int i = -1; i < kRows; ++i) {
    sw_value* result = NULL;
    uint8_t done = 0;
    CHECK_OK(sw_coordinator_schedule(world->coordinator, step, args, NULL, -1, &value));
    CHECK(sw_remote_value_state(value) == SW_REMOTE_NOT_READY);
    CHECK_OK(sw_remote_value_get(value, 0, &result));
    CHECK(result == NULL);
    run_step(world->worker, i >= 0);
    if (i < 0) {
      CHECK_ERROR(sw_remote_value_wait(value, -1, &done), SW_CODE_INTERNAL, "on purpose");
      CHECK(sw_coordinator_is_failing(world->coordinator));
      CHECK_ERROR(sw_coordinator_join(world->coordinator, -1, &done), SW_CODE_INTERNAL, "purpose");
    } else {
      CHECK_OK(sw_remote_value_get(value, -1, &result));
      CHECK(scalar_of(result) == i);
    }
    sw_value_release(result);
    sw_remote_value_release(value);
  }
  sw_value_release(args);
  sw_value_release(leaf);
  sw_iterator_release(rows);
}

static void test_map(World* world, const sw_function* step, const sw_per_worker_values* dataset,
                     const sw_value* counts) {
  sw_value* args = NULL;
  sw_value* values = NULL;
  sw_value* results = NULL;
  CHECK_OK(sw_value_create_tuple(&counts, 1, &args));
  CHECK_OK(sw_coordinator_map(world->coordinator, step, dataset, args, NULL, -1, &values));
  for (int i = 0; i < kRows; ++i) run_step(world->worker, 1);
  CHECK_OK(sw_fetch(values, -1, &results));
  CHECK(sw_value_count(results) == kRows);
  for (int i = 0; i < kRows; ++i) CHECK(scalar_of(sw_value_item(results, i)) == i);
  sw_value_release(results);
  sw_value_release(values);
  sw_value_release(args);
}

static uint8_t yes_the_second_time(void* asked) { return ++*(int*)asked >= 2; }

/* A server that has gone would be awaited for a minute. */
static void test_interrupt(void) {
  World world = {0};
  start(&world);
  sw_variable* variable = NULL;
  sw_tensor* value = NULL;
  int asked = 0;
  CHECK_OK(sw_coordinator_create_variable(world.coordinator, NULL, SW_DTYPE_INT64, NULL, 0, NULL,
                                          NULL, &variable));
  sw_server_release(world.ps);
  sw_set_interrupt_check(yes_the_second_time, &asked);
  CHECK_ERROR(sw_variable_run(variable, NULL, SW_OP_READ_VALUE, NULL, NULL, 0, &value),
              SW_CODE_CANCELLED, "interrupted");
  sw_set_interrupt_check(NULL, NULL);
  CHECK(asked == 2);
  sw_variable_release(variable);
  sw_coordinator_release(world.coordinator);
  sw_server_release(world.worker);
}

static void test_memory_and_lost_workers(void) {
  World world = {0};
  start(&world);
  sw_server_options options = {.struct_size = sizeof options, .memory = -1};
  sw_server* small = NULL;
  CHECK_ERROR(
      sw_server_create_with_options(SW_ROLE_WORKER, NULL, 0, &world.credentials, &options, &small),
      SW_CODE_INVALID_ARGUMENT, "memory");
  CHECK_ERROR(sw_parse_byte_size(TEXT("lots"), &options.memory), SW_CODE_INVALID_ARGUMENT, "64M");
  CHECK_OK(sw_parse_byte_size(TEXT("2K"), &options.memory));
  CHECK_OK(
      sw_server_create_with_options(SW_ROLE_WORKER, NULL, 0, &world.credentials, &options, &small));
  const char* address = sw_server_address(small);
  sw_value* status = NULL;
  CHECK_OK(sw_query_status(address, strlen(address), &world.credentials, -1, &status));
  CHECK(sw_value_int(sw_value_find(status, TEXT("memory_limit"))) == 2048);

  const int64_t zero = 0;
  sw_tensor* first = NULL;
  sw_per_worker_values* seen = NULL;
  sw_value* lost = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT64, NULL, 0, &zero, sizeof zero, &first));
  CHECK_OK(sw_coordinator_create_per_worker_variable(world.coordinator, first, &seen));
  CHECK_OK(sw_per_worker_values_lost_workers(seen, &lost));
  CHECK(sw_value_get_kind(lost) == SW_VALUE_LIST && sw_value_count(lost) == 0);
  sw_value_release(lost);
  sw_per_worker_values_release(seen);
  sw_tensor_release(first);
  sw_value_release(status);
  sw_server_release(small);
  sw_coordinator_release(world.coordinator);
  sw_server_release(world.worker);
  sw_server_release(world.ps);
}

static void test_null_handles(void) {
  uint8_t flag = 0;
  sw_task* task = NULL;
  CHECK_ERROR(sw_coordinator_join(NULL, 0, &flag), SW_CODE_INVALID_ARGUMENT, "coordinator");
  CHECK_ERROR(sw_remote_value_wait(NULL, 0, &flag), SW_CODE_INVALID_ARGUMENT, "value");
  CHECK_ERROR(sw_server_take_task(NULL, 0, &task), SW_CODE_INVALID_ARGUMENT, "server");
  CHECK(sw_server_address(NULL) == NULL && sw_task_args(NULL) == NULL);
  CHECK(!sw_coordinator_is_failing(NULL) && sw_per_worker_values_kind(NULL) == 0);
  sw_coordinator_cancel(NULL);
  sw_server_drain(NULL);
}

int main(void) {
  World world = {0};
  start(&world);
  const int64_t shape[] = {kRows};
  const sw_placement_options placement = {.struct_size = sizeof placement, .shards = 2};
  const sw_per_worker_dataset_options shared = {.struct_size = sizeof shared, .shard = 1};
  sw_variable* counts = NULL;
  sw_value* leaf = NULL;
  sw_dataset* range = NULL;
  sw_per_worker_values* dataset = NULL;
  sw_function* step = NULL;
  CHECK_OK(sw_coordinator_create_variable(world.coordinator, NULL, SW_DTYPE_INT64, shape, 1, NULL,
                                          &placement, &counts));
  CHECK_OK(sw_variable_to_value(counts, &leaf));
  CHECK_OK(sw_dataset_range(0, kRows, 1, &range));
  CHECK_OK(sw_coordinator_create_per_worker_dataset(world.coordinator, range, &shared, &dataset));
  CHECK_OK(sw_function_from_name(TEXT("step"), &step));

  test_steps(&world, step, dataset, leaf);
  check_counts(counts, 1);
  test_map(&world, step, dataset, leaf);
  test_interrupt();
  test_memory_and_lost_workers();
  test_null_handles();

  sw_value* status = NULL;
  const char* address = sw_server_address(world.ps);
  CHECK_OK(sw_query_status(address, strlen(address), &world.credentials, -1, &status));
  CHECK(sw_value_int(sw_value_find(status, TEXT("commits"))) == (int64_t)2 * kRows);

  /* What a coordinator made keeps it alive. */
  sw_coordinator_release(world.coordinator);
  check_counts(counts, 2);
  sw_value_release(status);
  sw_function_release(step);
  sw_per_worker_values_release(dataset);
  sw_dataset_release(range);
  sw_value_release(leaf);
  sw_variable_release(counts);
  sw_server_release(world.worker);
  sw_server_release(world.ps);
  return 0;
}
