/* Makes a handle of every type, each from the others where it can be, and releases them in a seeded
 * order. After each release, every handle that is left must still work. */

#include "shardwise/shardwise.h"
#include "tests/c/check.h"

/* clang-format off */
#define FOR_EACH_HANDLE(X) \
  X(tensor) X(value) X(mesh) X(layout) X(box_list) X(plan) X(transfer_list) X(dtensor) X(random) \
  X(function) X(group) X(lazy_tracker) X(scope) X(frame) X(variable) X(replicas) X(replica) \
  X(dataset) X(iterator) X(rules) X(checkpoint) X(program) X(cluster) X(server) X(coordinator) \
  X(remote_value) X(task) X(per_worker_values) X(table) X(pulled) X(saving)
/* clang-format on */

#define FIELD(type) sw_##type* type;
typedef struct {
  FOR_EACH_HANDLE(FIELD)
} Handles;

#define RELEASER(type)                     \
  static void release_##type(Handles* h) { \
    sw_##type##_release(h->type);          \
    h->type = NULL;                        \
  }
FOR_EACH_HANDLE(RELEASER)

static const int64_t kShape[] = {2};
static const int64_t kElements[] = {3, 4};
static int live_user_data;

static void release_user_data(void* data) {
  free(data);
  --live_user_data;
}

static void* new_user_data(void) {
  ++live_user_data;
  return memcpy(malloc(sizeof kElements), kElements, sizeof kElements);
}

static sw_error* give_first(void* data, const sw_scope* scope, const sw_value* args,
                            sw_value** out) {
  (void)scope, (void)args;
  return sw_value_create_int(*(const int64_t*)data, out);
}

static void make_local_handles(Handles* h) {
  void* data = new_user_data();
  CHECK_OK(sw_tensor_wrap(SW_DTYPE_INT64, kShape, 1, NULL, data, 1, data, release_user_data,
                          &h->tensor));
  CHECK_OK(sw_value_create_tensor(h->tensor, &h->value));
  CHECK_OK(sw_function_create(TEXT("first"), give_first, new_user_data(), release_user_data,
                              &h->function));
  CHECK_OK(sw_group_create(0, 1, h->function, &h->group));
  CHECK_OK(sw_mesh_parse(TEXT("x=1"), &h->mesh));
  CHECK_OK(sw_layout_parse(h->mesh, TEXT("x"), SW_SPLIT_EVEN, &h->layout));
  CHECK_OK(sw_layout_boxes(h->layout, kShape, 1, 0, &h->box_list));
  CHECK_OK(sw_plan_create(kShape, 1, h->layout, h->layout, &h->plan));
  CHECK_OK(sw_plan_transfers(h->plan, &h->transfer_list));
  CHECK_OK(
      sw_dtensor_from_parts((const sw_tensor**)&h->tensor, 1, h->layout, NULL, 0, &h->dtensor));
  CHECK_OK(sw_random_create(SW_DISTRIBUTION_UNIFORM, SW_DTYPE_INT64, kElements, 2, NULL, NULL,
                            &h->random));
  CHECK_OK(sw_lazy_tracker_create(&h->lazy_tracker));
  const sw_variable_options lazy = {
      .struct_size = sizeof lazy, .constraint = h->function, .tracker = h->lazy_tracker};
  CHECK_OK(sw_variable_create_from_tensor(NULL, h->tensor, &lazy, &h->variable));
  CHECK_OK(sw_table_create(1, NULL, &h->table));
  const sw_lookup lookup = {.struct_size = sizeof lookup, .table = h->table, .keys = h->tensor};
  CHECK_OK(sw_pull(NULL, &lookup, 1, &h->pulled));
  CHECK_OK(sw_replicas_create(NULL, h->mesh, h->value, NULL, &h->replicas));
  CHECK_OK(sw_replicas_open(h->replicas, 0, &h->replica));
  CHECK_OK(sw_replica_scope(h->replica, &h->scope));
  CHECK_OK(sw_current_frame(h->scope, &h->frame));

  sw_dataset* rows = NULL;
  sw_dataset* mapped = NULL;
  CHECK_OK(sw_dataset_from_numpy(h->value, &rows));
  CHECK_OK(sw_dataset_repeat(rows, -1, &h->dataset));
  CHECK_OK(sw_dataset_map(h->dataset, h->function, NULL, &mapped));
  CHECK_OK(sw_dataset_iterate(mapped, &h->iterator));
  sw_dataset_release(mapped);
  sw_dataset_release(rows);

  char path[1024];
  const size_t size = (size_t)snprintf(path, sizeof path, "%s/x.npy", scratch_folder());
  const sw_save_options quickly = {.struct_size = sizeof quickly, .no_sync = 1};
  const char* key = "x";
  const char* rule = "*=x";
  sw_value* state = NULL;
  CHECK_OK(sw_value_create_dict(&key, NULL, (const sw_value**)&h->value, 1, &state));
  CHECK_OK(sw_start_save(NULL, path, size, state, &quickly, &h->saving));
  CHECK_OK(sw_wait_for_saves());
  sw_value_release(state);
  CHECK_OK(sw_checkpoint_open(path, size, NULL, &h->checkpoint));
  CHECK_OK(sw_rules_create(h->mesh, &rule, NULL, 1, SW_SPLIT_EVEN, &h->rules));
  CHECK_OK(sw_program_create(TEXT("func.func @main() { return }"), NULL, &h->program));
}

static void make_cluster_handles(Handles* h) {
  const sw_credentials token = {.struct_size = sizeof token, .token = "secret", .token_size = 6};
  CHECK_OK(sw_cluster_create(&token, &h->cluster));
  CHECK_OK(sw_server_create(SW_ROLE_WORKER, NULL, 0, &token, &h->server));
  const char* address = sw_server_address(h->server);
  CHECK_OK(sw_cluster_set_member(h->cluster, SW_ROLE_WORKER, TEXT("w"), address, strlen(address)));
  CHECK_OK(sw_coordinator_create(h->cluster, NULL, &h->coordinator));
  CHECK_OK(sw_coordinator_schedule(h->coordinator, h->function, NULL, NULL, -1, &h->remote_value));
  CHECK_OK(sw_server_take_task(h->server, -1, &h->task));
  CHECK_OK(
      sw_coordinator_create_per_worker_variable(h->coordinator, h->tensor, &h->per_worker_values));
}

static void check_elements(const sw_tensor* tensor) {
  CHECK(memcmp(sw_tensor_data(tensor), kElements, sizeof kElements) == 0);
}

/* These two take what the call has written to `*out`. */
static void check_tensor(sw_error* error, sw_tensor** out) {
  CHECK_OK(error);
  check_elements(*out);
  sw_tensor_release(*out);
}

static void check_value(sw_error* error, sw_value** out) {
  CHECK_OK(error);
  CHECK(sw_value_get_kind(*out) != SW_VALUE_NONE);
  sw_value_release(*out);
}

static void use_arrays(const Handles* h) {
  sw_tensor* t = NULL;
  sw_value* v = NULL;
  if (h->tensor) check_elements(h->tensor);
  if (h->value) check_elements(sw_value_tensor(h->value));
  if (h->mesh) check_value(sw_mesh_describe(h->mesh, &v), &v);
  if (h->layout) check_value(sw_layout_to_string(h->layout, &v), &v);
  if (h->box_list) CHECK(sw_box_list_extents(h->box_list, 0)[0] == 2);
  if (h->plan) check_value(sw_layout_to_string(sw_plan_source(h->plan), &v), &v);
  if (h->transfer_list) CHECK(sw_transfer_list_extents(h->transfer_list, 0)[0] == 2);
  if (h->dtensor) check_tensor(sw_dtensor_to_array(h->dtensor, NULL, &t), &t);
  if (h->checkpoint) check_tensor(sw_checkpoint_read(h->checkpoint, TEXT("x"), NULL, &t), &t);
  if (h->dataset) check_value(sw_dataset_at(h->dataset, 5, &v), &v);
  if (h->iterator) check_value(sw_iterator_next(h->iterator, NULL, &v), &v);
  if (h->table) check_value(sw_table_status(h->table, NULL, &v), &v);
  if (h->pulled) CHECK(sw_tensor_shape(sw_pulled_value(h->pulled, 0))[0] == 2);
  /* The variable stays lazy until what it was made of has gone. */
  if (h->variable && !h->tensor) {
    check_tensor(sw_variable_run(h->variable, NULL, SW_OP_READ_VALUE, NULL, NULL, 0, &t), &t);
  }
}

static void use_the_rest(const Handles* h) {
  sw_value* v = NULL;
  int64_t waiting = 0;
  uint8_t done = 0;
  if (h->function) check_value(sw_function_call(h->function, NULL, NULL, &v), &v);
  if (h->saving) CHECK_OK(sw_saving_wait(h->saving, 0, &done));
  if (h->group) CHECK(sw_group_size(h->group) == 1);
  if (h->lazy_tracker) CHECK_OK(sw_lazy_tracker_num_waiting(h->lazy_tracker, &waiting));
  if (h->scope) check_value(sw_scope_device(h->scope, &v), &v);
  if (h->frame) CHECK(strcmp(sw_frame_name(h->frame), "replicate") == 0);
  if (h->replica) {
    check_elements(sw_value_tensor(sw_replica_inputs(h->replica)));
    CHECK_OK(sw_replica_collective(h->replica, SW_COLLECTIVE_BARRIER, NULL, NULL, NULL));
  }
  if (h->cluster) check_value(sw_cluster_members(h->cluster, &v), &v);
  if (h->server) CHECK(strlen(sw_server_address(h->server)) > 0);
  if (h->coordinator) check_value(sw_coordinator_status(h->coordinator, &v), &v);
  if (h->task) check_value(sw_current_task(sw_task_scope(h->task), &v), &v);
  if (h->per_worker_values) {
    check_value(sw_per_worker_values_components(h->per_worker_values, &v), &v);
  }
  /* These report a replica or a task that was released unfinished. */
  if (h->replicas) sw_error_release(sw_replicas_join(h->replicas, 0, &done));
  if (h->remote_value) sw_error_release(sw_remote_value_wait(h->remote_value, 0, &done));
}

int main(void) {
#define ENTRY(type) release_##type,
  void (*releasers[])(Handles*) = {FOR_EACH_HANDLE(ENTRY)};
  uint64_t random = 1;
  for (int round = 0; round < 20; ++round) {
    Handles handles;
    make_local_handles(&handles);
    make_cluster_handles(&handles);
    for (size_t left = sizeof releasers / sizeof *releasers; left > 0; --left) {
      random = random * 6364136223846793005U + 1442695040888963407U;
      const size_t chosen = (random >> 33) % left;
      void (*const release)(Handles*) = releasers[chosen];
      releasers[chosen] = releasers[left - 1];
      releasers[left - 1] = release;
      release(&handles);
      use_arrays(&handles);
      use_the_rest(&handles);
    }
    CHECK(live_user_data == 0);
  }
  return 0;
}
