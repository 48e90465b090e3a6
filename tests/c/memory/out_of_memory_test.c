/* Each call runs out of memory at its first allocation, then at its second, and so on until it
 * succeeds. Every failure must be RESOURCE_EXHAUSTED, and the results show that none changed
 * anything. The leak checker sees to the rest. */

#include "shardwise/shardwise.h"
#include "tests/c/check.h"
#include "tests/c/memory/failing_new.h"

static int64_t failures_in_a_row; /* One, or all that follow. */
static int64_t refusals;

static int succeeded(int line, sw_error* error) {
  const int ran_out = stop_failing_allocations();
  const int failed = error != NULL;
  refusals += failed;
  check_error_at(__FILE__, line, error, failed && ran_out ? SW_CODE_RESOURCE_EXHAUSTED : SW_CODE_OK,
                 "");
  return !failed;
}

#define SWEEP(call)                                 \
  for (int64_t successes = 0;; ++successes) {       \
    fail_allocations(successes, failures_in_a_row); \
    if (succeeded(__LINE__, (call))) break;         \
  }

/* A release cannot fail, so it must do without memory. */
#define RELEASE(type, handle) \
  (fail_allocations(0, INT64_MAX), sw_##type##_release(handle), (void)stop_failing_allocations())

static const int64_t kShape[] = {4, 2};
static const int64_t kElements[] = {0, 1, 2, 3, 4, 5, 6, 7};

typedef struct {
  sw_tensor* array;
  sw_value* leaf; /* Of the array. */
  sw_mesh* mesh;
  sw_layout* rows;
  sw_layout* columns;
} World;

static void check_multiple(const sw_tensor* tensor, int64_t factor) {
  int64_t elements[8];
  CHECK_OK(sw_tensor_read(tensor, elements, sizeof elements));
  for (int i = 0; i < 8; ++i) CHECK(elements[i] == factor * kElements[i]);
}

static void check_variable(const sw_variable* variable, int64_t factor) {
  sw_tensor* value = NULL;
  SWEEP(sw_variable_run(variable, NULL, SW_OP_READ_VALUE, NULL, NULL, 0, &value))
  check_multiple(value, factor);
  RELEASE(tensor, value);
}

static void count_release(void* count) { ++*(int64_t*)count; }

static sw_error* wrap(int64_t* calls, int64_t* releases, sw_tensor** out) {
  ++*calls;
  return sw_tensor_wrap(SW_DTYPE_INT64, kShape, 2, NULL, kElements, 1, releases, count_release,
                        out);
}

static void test_tensors_and_values(const World* world) {
  int64_t calls = 0;
  int64_t releases = 0;
  sw_tensor* tensors[3];
  struct DLManagedTensorVersioned* managed = NULL;
  SWEEP(wrap(&calls, &releases, &tensors[0]))
  SWEEP(sw_tensor_cast(tensors[0], SW_DTYPE_FLOAT32, &tensors[1]))
  SWEEP(sw_tensor_to_dlpack(tensors[0], &managed))
  CHECK_OK(sw_tensor_from_dlpack(managed, &tensors[2]));
  for (int i = 0; i < 3; ++i) RELEASE(tensor, tensors[i]);
  CHECK(calls > 1 && releases == calls);

  const char* keys[] = {"a key that is too long for a small string", "b"};
  const sw_value* items[] = {world->leaf, world->leaf};
  sw_value* values[4];
  SWEEP(sw_value_create_dict(keys, NULL, items, 2, &values[0]))
  SWEEP(sw_value_flatten(values[0], &values[1]))
  SWEEP(sw_value_pack_as(values[0], values[1], &values[2]))
  SWEEP(sw_value_to_string(values[2], &values[3]))
  for (int i = 0; i < 4; ++i) RELEASE(value, values[i]);
}

static void test_layouts(const World* world) {
  sw_value* forms[5];
  sw_layout* read[4];
  size_t size = 0;
  SWEEP(sw_layout_to_string(world->rows, &forms[0]))
  const char* data = sw_value_data(forms[0], &size);
  SWEEP(sw_layout_from_string(data, size, &read[0]))
  SWEEP(sw_layout_to_proto(world->rows, &forms[1]))
  data = sw_value_data(forms[1], &size);
  SWEEP(sw_layout_from_proto(data, size, &read[1]))
  SWEEP(sw_layout_describe(world->rows, &forms[2]))
  SWEEP(sw_layout_from_description(world->mesh, forms[2], &read[2]))
  SWEEP(sw_layout_to_torch(world->rows, kShape, 2, &forms[3]))
  data = sw_value_data(forms[3], &size);
  SWEEP(sw_layout_from_torch(world->mesh, data, size, kShape, 2, &read[3]))
  SWEEP(sw_layout_draw(world->rows, kShape, 2, SW_PICTURE_SVG, &forms[4]))
  for (int i = 0; i < 4; ++i) CHECK(sw_layout_equal(read[i], world->rows));
  for (int i = 0; i < 4; ++i) RELEASE(layout, read[i]);
  for (int i = 0; i < 5; ++i) RELEASE(value, forms[i]);

  sw_plan* plan = NULL;
  sw_transfer_list* transfers = NULL;
  SWEEP(sw_plan_create(kShape, 2, world->rows, world->columns, &plan))
  SWEEP(sw_plan_validate(plan))
  SWEEP(sw_plan_transfers(plan, &transfers))
  CHECK(sw_transfer_list_count(transfers) == 4);
  RELEASE(transfer_list, transfers);
  RELEASE(plan, plan);
}

static void test_distributed_tensors(const World* world) {
  const int64_t seed[] = {1, 2};
  sw_random* random = NULL;
  sw_dtensor* tensors[3];
  SWEEP(sw_random_create(SW_DISTRIBUTION_NORMAL, SW_DTYPE_FLOAT32, seed, 2, NULL, NULL, &random))
  for (uint8_t sparse = 0; sparse < 2; ++sparse) {
    sw_tensor* whole = NULL;
    SWEEP(sw_dtensor_from_array(world->array, world->rows, sparse, &tensors[0]))
    SWEEP(sw_dtensor_relayout(tensors[0], NULL, world->columns, 0, &tensors[1]))
    SWEEP(sw_dtensor_to_array(tensors[1], NULL, &whole))
    SWEEP(sw_random_dtensor(random, kShape, 2, world->rows, 0, &tensors[2]))
    check_multiple(whole, 1);
    RELEASE(tensor, whole);
    for (int i = 0; i < 3; ++i) RELEASE(dtensor, tensors[i]);
  }
  RELEASE(random, random);
}

static void test_variables(const World* world) {
  const char* devices[] = {"CPU:0", "CPU:1"};
  sw_lazy_tracker* tracker = NULL;
  sw_scope* lazy = NULL;
  sw_scope* mirrored = NULL;
  sw_tensor* every_row = NULL;
  sw_variable* variables[3];
  SWEEP(sw_tensor_create(SW_DTYPE_INT64, kShape, 1, kElements, 4 * sizeof(int64_t), &every_row))
  SWEEP(sw_lazy_tracker_create(&tracker))
  SWEEP(sw_scope_with_lazy_variables(NULL, tracker, &lazy))
  SWEEP(sw_scope_with_mirrored_variables(lazy, devices, NULL, 2, 0, &mirrored))
  SWEEP(sw_variable_create_from_tensor(NULL, world->array, NULL, &variables[0]))
  SWEEP(sw_variable_create_from_tensor(mirrored, world->array, NULL, &variables[1]))
  SWEEP(sw_variable_create_sharded(NULL, world->rows, SW_DTYPE_INT64, kShape, 2, world->leaf, NULL,
                                   &variables[2]))
  for (int i = 0; i < 3; ++i) {
    sw_tensor* value = NULL;
    /* A write that fails may have reached some shards, so theirs are ones that can be repeated. */
    const int adds = sw_variable_get_kind(variables[i]) != SW_VARIABLE_SHARDED;
    const sw_op whole = adds ? SW_OP_ASSIGN_ADD : SW_OP_ASSIGN;
    const sw_op by_row = adds ? SW_OP_SCATTER_ADD : SW_OP_SCATTER_UPDATE;
    SWEEP(sw_variable_run(variables[i], NULL, whole, NULL, world->array, 0, NULL))
    check_variable(variables[i], 1 + adds);
    SWEEP(sw_variable_run(variables[i], NULL, by_row, every_row, world->array, 0, NULL))
    SWEEP(sw_variable_run(variables[i], NULL, SW_OP_SPARSE_READ, every_row, NULL, 0, &value))
    check_multiple(value, 1 + 2 * adds);
    RELEASE(tensor, value);
    RELEASE(variable, variables[i]);
  }
  RELEASE(tensor, every_row);
  RELEASE(scope, mirrored);
  RELEASE(scope, lazy);
  RELEASE(lazy_tracker, tracker);
}

static sw_error* all_reduce(void* array, const sw_scope* scope, const sw_value* args,
                            sw_value** out) {
  (void)args;
  sw_replica* replica = NULL;
  sw_tensor* sum = NULL;
  sw_error* error = sw_enclosing_tpu_context(scope, &replica);
  if (!error) error = sw_replica_collective(replica, SW_COLLECTIVE_ALL_REDUCE, array, NULL, &sum);
  if (!error) error = sw_value_create_tensor(sum, out);
  sw_tensor_release(sum);
  sw_replica_release(replica);
  return error;
}

static void test_replicate(const World* world) {
  sw_function* function = NULL;
  sw_value* sums = NULL;
  SWEEP(sw_function_create(NULL, 0, all_reduce, world->array, NULL, &function))
  SWEEP(sw_replicate(NULL, function, world->mesh, NULL, &sums))
  check_multiple(sw_value_tensor(sw_value_item(sums, 1)), 2);
  RELEASE(value, sums);
  RELEASE(function, function);
}

static sw_error* identity(void* unused, const sw_scope* scope, const sw_value* args,
                          sw_value** out) {
  (void)unused, (void)scope;
  return sw_value_share(sw_value_item(args, 0), out);
}

static void test_datasets(const World* world) {
  sw_function* function = NULL;
  sw_dataset* stages[6];
  sw_value* graph = NULL;
  SWEEP(sw_function_create(TEXT("identity"), identity, NULL, NULL, &function))
  SWEEP(sw_register_function(TEXT("identity"), function))
  SWEEP(sw_dataset_from_numpy(world->leaf, &stages[0]))
  SWEEP(sw_dataset_shuffle(stages[0], 1, 0, &stages[1]))
  SWEEP(sw_dataset_batch(stages[1], 2, 0, &stages[2]))
  SWEEP(sw_dataset_map(stages[2], function, NULL, &stages[3]))
  SWEEP(sw_serialize_dataset_to_graph(stages[3], &graph))
  SWEEP(sw_deserialize_dataset_from_graph(graph, &stages[4]))
  SWEEP(sw_dataset_unbatch(stages[4], &stages[5]))
  for (int last = 1; last < 6; last += 4) { /* An indexed dataset, and a sequential one. */
    sw_iterator* iterator = NULL;
    sw_value* value = NULL;
    int seen = 0;
    SWEEP(sw_dataset_iterate(stages[last], &iterator))
    for (int i = 0; i < 4; ++i) {
      SWEEP(sw_iterator_next(iterator, NULL, &value))
      seen |= 1 << *(const int64_t*)sw_tensor_data(sw_value_tensor(value));
      RELEASE(value, value);
    }
    CHECK(seen == 0x55);
    SWEEP(sw_iterator_save(iterator, &value))
    size_t size = 0;
    const char* state = sw_value_data(value, &size);
    SWEEP(sw_iterator_restore(iterator, state, size))
    RELEASE(value, value);
    RELEASE(iterator, iterator);
  }
  for (int i = 0; i < 6; ++i) RELEASE(dataset, stages[i]);
  RELEASE(value, graph);
  RELEASE(function, function);
}

static void test_checkpoints(const World* world, const char* name) {
  char path[1024];
  const size_t size = (size_t)snprintf(path, sizeof path, "%s/%s", scratch_folder(), name);
  const sw_save_options options = {.struct_size = sizeof options, .no_sync = 1};
  const char* key = "w";
  sw_variable* variable = NULL;
  sw_value* values[4];
  sw_checkpoint* checkpoint = NULL;
  sw_tensor* read = NULL;
  CHECK_OK(sw_variable_create_sharded(NULL, world->rows, SW_DTYPE_INT64, kShape, 2, world->leaf,
                                      NULL, &variable));
  SWEEP(sw_variable_to_value(variable, &values[0]))
  SWEEP(sw_value_create_dict(&key, NULL, (const sw_value**)values, 1, &values[1]))
  SWEEP(sw_save(NULL, path, size, values[1], &options))
  CHECK_OK(sw_variable_run(variable, NULL, SW_OP_ASSIGN_ADD, NULL, world->array, 0, NULL));
  SWEEP(sw_restore(NULL, path, size, values[1], NULL, &values[2]))
  check_variable(variable, 1);
  SWEEP(sw_checkpoint_open(path, size, NULL, &checkpoint))
  SWEEP(sw_checkpoint_verify(checkpoint, NULL, NULL, &values[3]))
  SWEEP(sw_checkpoint_read(checkpoint, TEXT("w"), NULL, &read))
  check_multiple(read, 1);
  RELEASE(tensor, read);
  RELEASE(checkpoint, checkpoint);
  for (int i = 0; i < 4; ++i) RELEASE(value, values[i]);
  RELEASE(variable, variable);
}

/* Large buffers are mapped, and do not come from operator new. */
static void test_more_than_the_address_space(const World* world) {
  const int64_t shape[] = {(int64_t)1 << 50, 2};
  const int64_t strides[] = {0, 0};
  const sw_code code = SW_CODE_RESOURCE_EXHAUSTED;
  sw_tensor* view = NULL;
  sw_tensor* tensor = NULL;
  sw_dtensor* packed = NULL;
  sw_variable* variable = NULL;
  CHECK_OK(sw_tensor_wrap(SW_DTYPE_INT64, shape, 2, strides, kElements, 1, NULL, NULL, &view));
  CHECK_ERROR(sw_tensor_copy(view, &tensor), code, "out of memory");
  CHECK_ERROR(sw_dtensor_from_array(view, world->rows, 0, &packed), code, "out of memory");
  CHECK_ERROR(sw_variable_create_from_tensor(NULL, view, NULL, &variable), code, "out of memory");
  sw_tensor_release(view);
}

/* A push that is refused takes no step, on the table or on the variable beside it. */
static void test_tables(const World* world) {
  const int64_t shape[] = {4, 2, 1};
  const float ones[] = {1, 1, 1, 1, 1, 1, 1, 1};
  sw_value *adagrad, *leaf, *status;
  sw_table* table;
  sw_variable* variable;
  sw_tensor *gradient, *keys, *rows;
  sw_pulled* pulled;
  int64_t steps = 0;
  SWEEP(sw_optimizer_adagrad(1, 1e-10, 0, 0, &adagrad))
  const sw_table_options options = {.struct_size = sizeof options, .optimizer = adagrad, .ttl = 5};
  const sw_variable_options trained = {.struct_size = sizeof trained, .optimizer = adagrad};
  SWEEP(sw_table_create(1, &options, &table))
  SWEEP(sw_tensor_create(SW_DTYPE_FLOAT32, shape, 3, ones, sizeof ones, &gradient))
  SWEEP(sw_variable_create_from_tensor(NULL, gradient, &trained, &variable))
  const sw_lookup lookups[] = {
      {.struct_size = sizeof(sw_lookup), .variable = variable},
      {.struct_size = sizeof(sw_lookup), .table = table, .keys = world->array}};
  const sw_tensor* gradients[] = {gradient, gradient};
  SWEEP(sw_pull(NULL, lookups, 2, &pulled))
  SWEEP(sw_pulled_push(pulled, NULL, gradients, 2))
  SWEEP(sw_push(NULL, lookups, 2, gradients, 2))
  RELEASE(pulled, pulled);
  SWEEP(sw_prefetch(NULL, lookups, 2, &pulled))
  CHECK(sw_pulled_value(pulled, 0) == NULL);
  CHECK_OK(sw_pulled_wait(pulled));
  CHECK(sw_pulled_value(pulled, 1) != NULL);
  SWEEP(sw_table_assign(table, NULL, world->array, gradient))
  SWEEP(sw_table_to_value(table, &leaf))
  SWEEP(sw_table_export(table, NULL, &keys, &rows))
  SWEEP(sw_table_status(table, NULL, &status))
  SWEEP(sw_variable_steps(variable, NULL, &steps))
  check_multiple(keys, 1);
  CHECK(steps == 2 && sw_value_int(sw_value_find(status, TEXT("steps"))) == 2);
  RELEASE(tensor, rows), RELEASE(tensor, keys), RELEASE(tensor, gradient);
  RELEASE(value, status), RELEASE(value, leaf), RELEASE(value, adagrad);
  RELEASE(pulled, pulled), RELEASE(variable, variable), RELEASE(table, table);
}

static void test_everything(int64_t failures) {
  failures_in_a_row = failures;
  refusals = 0;
  World world;
  SWEEP(sw_tensor_create(SW_DTYPE_INT64, kShape, 2, kElements, sizeof kElements, &world.array))
  SWEEP(sw_value_create_tensor(world.array, &world.leaf))
  SWEEP(sw_mesh_parse(TEXT("x=2"), &world.mesh))
  SWEEP(sw_layout_parse(world.mesh, TEXT("x,-"), SW_SPLIT_EVEN, &world.rows))
  SWEEP(sw_layout_parse(world.mesh, TEXT("-,x"), SW_SPLIT_EVEN, &world.columns))
  test_tensors_and_values(&world);
  test_layouts(&world);
  test_distributed_tensors(&world);
  test_variables(&world);
  test_tables(&world);
  test_replicate(&world);
  test_datasets(&world);
  test_checkpoints(&world, "folder");
  test_checkpoints(&world, "file.npz");
  test_more_than_the_address_space(&world);
  RELEASE(layout, world.columns);
  RELEASE(layout, world.rows);
  RELEASE(mesh, world.mesh);
  RELEASE(value, world.leaf);
  RELEASE(tensor, world.array);
  printf("%lld calls ran out of memory\n", (long long)refusals);
  CHECK(refusals > 1000);
}

int main(void) {
  test_everything(1);
  test_everything(INT64_MAX);
  return 0;
}
