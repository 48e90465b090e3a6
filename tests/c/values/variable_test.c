/* Variables from C, with explicit scopes. */

#include "shardwise/variable.h"

#include "tests/c/check.h"

static const int64_t four[] = {4};

static sw_tensor* list(int64_t count, const int64_t* values) {
  sw_tensor* tensor = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT64, &count, 1, values, (size_t)count * 8, &tensor));
  return tensor;
}

/* Takes over `tensor`. */
static int64_t last_of(sw_tensor* tensor) {
  const int64_t last = ((const int64_t*)sw_tensor_data(tensor))[sw_tensor_shape(tensor)[0] - 1];
  sw_tensor_release(tensor);
  return last;
}

static int64_t read_last(const sw_variable* variable, const sw_scope* scope) {
  sw_tensor* value = NULL;
  CHECK_OK(sw_variable_run(variable, scope, SW_OP_READ_VALUE, NULL, NULL, 0, &value));
  return last_of(value);
}

static void test_mirrored_and_lazy(const sw_tensor* ramp) {
  const char* const devices[] = {"CPU:0", "CPU:1"};
  const sw_variable_options options = {.struct_size = sizeof options,
                                       .aggregation = SW_AGGREGATION_SUM};
  sw_lazy_tracker* tracker = NULL;
  sw_scope *lazy = NULL, *mirrored = NULL, *second = NULL, *saving = NULL;
  sw_variable* variable = NULL;
  sw_tensor* sum = NULL;
  int64_t waiting = 0;
  CHECK_OK(sw_lazy_tracker_create(&tracker));
  CHECK_OK(sw_scope_with_lazy_variables(NULL, tracker, &lazy));
  CHECK_OK(sw_scope_with_mirrored_variables(lazy, devices, NULL, 2, 0, &mirrored));
  CHECK_OK(sw_scope_with_device(NULL, TEXT("CPU:1"), &second));
  CHECK_OK(sw_scope_with_non_distributed_saving(second, &saving));
  CHECK_OK(sw_variable_create_from_tensor(mirrored, ramp, &options, &variable));
  CHECK_OK(sw_lazy_tracker_num_waiting(tracker, &waiting));
  CHECK(waiting == 2 && !sw_variable_is_initialized(variable));
  sw_lazy_tracker_release(tracker);
  sw_scope_release(lazy);
  sw_scope_release(mirrored);

  CHECK_OK(sw_variable_run(variable, second, SW_OP_ASSIGN_ADD, NULL, ramp, 0, NULL));
  CHECK(read_last(variable, second) == 6 && read_last(variable, NULL) == 3);
  CHECK(read_last(variable, saving) == 3);
  CHECK_OK(sw_variable_reduce(variable, NULL, SW_AGGREGATION_NONE, &sum));
  CHECK(last_of(sum) == 9);
  CHECK_ERROR(sw_variable_reduce(variable, NULL, 9, &sum), SW_CODE_INVALID_ARGUMENT, "aggregation");
  sw_scope_release(second);
  sw_scope_release(saving);
  sw_variable_release(variable);
}

static void test_sharded_slices(const sw_tensor* ramp) {
  const char* const dims[] = {"x"};
  const int64_t two[] = {2};
  const int64_t one_entry[] = {1, 4};
  const int64_t backwards[] = {SW_SLICE_RANGE, INT64_MAX, INT64_MIN, -1};
  sw_mesh* mesh = NULL;
  sw_layout* layout = NULL;
  sw_variable* table = NULL;
  sw_tensor *slice = NULL, *result = NULL;
  CHECK_OK(sw_mesh_create(dims, NULL, two, 1, NULL, NULL, 0, NULL, 0, &mesh));
  CHECK_OK(sw_layout_create(mesh, dims, NULL, 1, &layout));
  CHECK_OK(sw_variable_create_sharded(NULL, layout, SW_DTYPE_INT64, four, 1, NULL, NULL, &table));
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT64, one_entry, 2, backwards, sizeof backwards, &slice));
  CHECK_OK(sw_variable_run(table, NULL, SW_OP_SLICE_ASSIGN, slice, ramp, 1, &result));
  CHECK(*(const int64_t*)sw_tensor_data(result) == 3 && last_of(result) == 0);

  CHECK_ERROR(sw_variable_run(table, NULL, SW_OP_SLICE_READ, ramp, NULL, 0, &result),
              SW_CODE_INVALID_ARGUMENT, "int64[n,4]");
  CHECK_ERROR(sw_variable_run(table, NULL, SW_OP_ASSIGN, NULL, ramp, 1, NULL),
              SW_CODE_INVALID_ARGUMENT, "out");
  CHECK_ERROR(sw_variable_run(table, NULL, SW_OP_ASSIGN, ramp, ramp, 0, NULL),
              SW_CODE_INVALID_ARGUMENT, "takes no indices");
  CHECK_ERROR(sw_variable_run(table, NULL, 0, NULL, NULL, 0, NULL), SW_CODE_INVALID_ARGUMENT,
              "unknown operation");
  CHECK_ERROR(sw_variable_broadcast(table, NULL, NULL), SW_CODE_INVALID_ARGUMENT, "distributed");
  CHECK(read_last(table, NULL) == 0);
  sw_tensor_release(slice);
  sw_layout_release(layout);
  sw_mesh_release(mesh);
  sw_variable_release(table);
}

/* Serves as an assign kernel and as a scatter kernel. */
static sw_error* add_kernel(void* user_data, const sw_scope* scope, const sw_value* args,
                            sw_value** out) {
  (void)user_data, (void)out;
  const size_t count = sw_value_count(args);
  const sw_tensor* indices = count == 3 ? sw_value_tensor(sw_value_item(args, 1)) : NULL;
  sw_variable* target = NULL;
  CHECK_OK(sw_variable_from_value(sw_value_item(args, 0), &target));
  sw_error* error =
      sw_variable_run(target, scope, indices ? SW_OP_SCATTER_ADD : SW_OP_ASSIGN_ADD, indices,
                      sw_value_tensor(sw_value_item(args, count - 1)), 0, NULL);
  sw_variable_release(target);
  return error;
}

static void test_raw_kernels(const sw_tensor* ramp) {
  const float halves[] = {0.5F, 1.5F, 2.5F, 3.5F};
  sw_function* kernel = NULL;
  sw_variable* variable = NULL;
  sw_tensor *floats = NULL, *after = NULL;
  sw_value* result = NULL;
  CHECK_OK(sw_function_create(NULL, 0, add_kernel, NULL, NULL, &kernel));
  CHECK_OK(sw_variable_create(NULL, SW_DTYPE_INT64, four, 1, NULL, NULL, &variable));
  CHECK_OK(sw_tensor_create(SW_DTYPE_FLOAT32, four, 1, halves, sizeof halves, &floats));
  CHECK_OK(sw_variable_raw_assign(variable, NULL, kernel, floats, 1, 1, &result));
  CHECK(((const int64_t*)sw_tensor_data(sw_value_tensor(result)))[3] == 3);
  CHECK_OK(sw_variable_raw_scatter(variable, NULL, kernel, ramp, floats, &after));
  CHECK(last_of(after) == 6);
  CHECK_ERROR(sw_variable_raw_scatter(variable, NULL, kernel, floats, floats, &after),
              SW_CODE_INVALID_ARGUMENT, "int32 or int64");
  sw_value_release(result);
  sw_tensor_release(floats);
  sw_variable_release(variable);
  sw_function_release(kernel);
}

int main(void) {
  sw_tensor* ramp = list(4, (const int64_t[]){0, 1, 2, 3});
  test_mirrored_and_lazy(ramp);
  test_sharded_slices(ramp);
  test_raw_kernels(ramp);
  CHECK(sw_variable_get_kind(NULL) == 0 && sw_variable_shape(NULL, NULL) == NULL);
  CHECK(sw_op_writes(SW_OP_SCATTER_MAX) && !sw_op_writes(SW_OP_GATHER_ND) && !sw_op_writes(-1));
  sw_tensor_release(ramp);
  return 0;
}
