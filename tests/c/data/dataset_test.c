#include "shardwise/dataset.h"

#include "tests/c/check.h"

/* Replaces `dataset` by a stage over it, and releases the input at once. */
#define STAGE(dataset, stage, ...)                    \
  do {                                                \
    sw_dataset* staged = NULL;                        \
    CHECK_OK(stage((dataset), __VA_ARGS__, &staged)); \
    sw_dataset_release(dataset);                      \
    (dataset) = staged;                               \
  } while (0)

static int64_t first_number(const sw_value* tensor) {
  return *(const int64_t*)sw_tensor_data(sw_value_tensor(tensor));
}

static void expect_next(sw_iterator* iterator, const int64_t* numbers, size_t count) {
  sw_value* element = NULL;
  CHECK_OK(sw_iterator_next(iterator, NULL, &element));
  const sw_tensor* tensor = sw_value_tensor(element);
  CHECK(sw_tensor_byte_size(tensor) == count * sizeof *numbers);
  CHECK(memcmp(sw_tensor_data(tensor), numbers, count * sizeof *numbers) == 0);
  sw_value_release(element);
}

static void expect_end(sw_iterator* iterator) {
  sw_value* element = NULL;
  CHECK_ERROR(sw_iterator_next(iterator, NULL, &element), SW_CODE_OUT_OF_RANGE, "no more");
  CHECK(element == NULL);
}

static void count_release(void* counter) { ++*(int*)counter; }

static void test_a_graph_and_a_state_resume_a_pass(void) {
  const int64_t rows[] = {10, 11, 12, 13, 14};
  const int64_t shape[] = {5};
  int releases = 0;
  sw_tensor* tensor = NULL;
  sw_value* arrays = NULL;
  sw_dataset* dataset = NULL;
  CHECK_OK(
      sw_tensor_wrap(SW_DTYPE_INT64, shape, 1, NULL, rows, 1, &releases, count_release, &tensor));
  CHECK_OK(sw_value_create_tensor(tensor, &arrays));
  CHECK_OK(sw_dataset_from_numpy(arrays, &dataset));
  sw_value_release(arrays);
  sw_tensor_release(tensor);
  STAGE(dataset, sw_dataset_batch, 2, 0);
  STAGE(dataset, sw_dataset_prefetch, 2);

  int64_t cardinality = 0;
  CHECK_OK(sw_dataset_cardinality(dataset, &cardinality));
  CHECK(cardinality == 3);

  sw_iterator* iterator = NULL;
  sw_value* graph = NULL;
  sw_value* state = NULL;
  uint8_t ready = 0;
  CHECK_OK(sw_dataset_iterate(dataset, &iterator));
  CHECK_OK(sw_serialize_dataset_to_graph(dataset, &graph));
  sw_dataset_release(dataset);
  CHECK_OK(sw_iterator_wait(iterator, -1, &ready));
  CHECK(ready);
  expect_next(iterator, rows, 2);
  CHECK_OK(sw_iterator_save(iterator, &state));
  sw_iterator_release(iterator);

  size_t state_size = 0;
  const char* state_bytes = sw_value_data(state, &state_size);
  CHECK_OK(sw_deserialize_dataset_from_graph(graph, &dataset));
  sw_value_release(graph);
  CHECK_OK(sw_dataset_iterate(dataset, &iterator));
  sw_dataset_release(dataset);
  CHECK_ERROR(sw_iterator_restore(iterator, state_bytes, 3), SW_CODE_INVALID_ARGUMENT, "state");
  CHECK_OK(sw_iterator_restore(iterator, state_bytes, state_size));
  sw_value_release(state);
  expect_next(iterator, rows + 2, 2);
  expect_next(iterator, rows + 4, 1);
  expect_end(iterator);
  CHECK(releases == 0);
  sw_iterator_release(iterator);
  CHECK(releases == 1);
}

static sw_error* count_to_five(void* counter, const sw_scope* scope, const sw_value* args,
                               sw_value** out) {
  (void)scope;
  (void)args;
  const int64_t next = ++*(int64_t*)counter;
  return next > 5 ? NULL : sw_value_create_int(next, out);
}

static sw_error* open_counter(void* unused, const sw_scope* scope, const sw_value* args,
                              sw_value** out) {
  (void)unused;
  (void)scope;
  (void)args;
  sw_function* next = NULL;
  CHECK_OK(sw_function_create(NULL, 0, count_to_five, calloc(1, sizeof(int64_t)), free, &next));
  sw_error* error = sw_function_to_value(next, out);
  sw_function_release(next);
  return error;
}

static sw_error* is_odd(void* unused, const sw_scope* scope, const sw_value* args, sw_value** out) {
  (void)unused;
  (void)scope;
  return sw_value_create_bool(first_number(sw_value_item(args, 0)) % 2 != 0, out);
}

static sw_error* square(void* unused, const sw_scope* scope, const sw_value* args, sw_value** out) {
  (void)unused;
  (void)scope;
  const int64_t number = first_number(sw_value_item(args, 0));
  return sw_value_create_int(number * number, out);
}

static void test_functions_in_c(void) {
  sw_function* open = NULL;
  sw_function* predicate = NULL;
  sw_function* mapper = NULL;
  sw_dataset* dataset = NULL;
  CHECK_OK(sw_function_create(NULL, 0, open_counter, NULL, NULL, &open));
  CHECK_OK(sw_function_create(NULL, 0, is_odd, NULL, NULL, &predicate));
  CHECK_OK(sw_function_create(NULL, 0, square, NULL, NULL, &mapper));
  CHECK_OK(sw_dataset_from_generator(open, NULL, &dataset));
  STAGE(dataset, sw_dataset_filter, predicate);
  STAGE(dataset, sw_dataset_map, mapper, NULL);
  STAGE(dataset, sw_dataset_repeat, 2);
  STAGE(dataset, sw_dataset_batch, 4, 1);
  sw_function_release(open);
  sw_function_release(predicate);
  sw_function_release(mapper);

  sw_value* value = NULL;
  size_t rank = 0;
  CHECK_OK(sw_dataset_element_spec(dataset, &value));
  CHECK(sw_value_spec_dtype(value) == SW_DTYPE_INT64);
  CHECK(sw_value_spec_shape(value, &rank)[0] == 4 && rank == 1);
  sw_value_release(value);
  CHECK_ERROR(sw_serialize_dataset_to_graph(dataset, &value), SW_CODE_FAILED_PRECONDITION,
              "cannot serialize");

  const int64_t expected[] = {1, 9, 25, 1};
  sw_iterator* iterator = NULL;
  CHECK_OK(sw_dataset_iterate(dataset, &iterator));
  expect_next(iterator, expected, 4);
  expect_end(iterator);
  sw_iterator_release(iterator);
  sw_dataset_release(dataset);
}

static void test_distribution(void) {
  sw_dataset* dataset = NULL;
  sw_dataset* refused = NULL;
  sw_value* step = NULL;
  CHECK_OK(sw_dataset_range(0, 8, 1, &dataset));
  STAGE(dataset, sw_dataset_batch, 8, 0);
  CHECK_ERROR(sw_dataset_distribute(dataset, 99, 2, 1, 2, &refused), SW_CODE_INVALID_ARGUMENT,
              "policy");
  CHECK_ERROR(sw_dataset_distribute(dataset, SW_AUTO_SHARD_AUTO, 0, 0, 2, &refused),
              SW_CODE_INVALID_ARGUMENT, "worker");
  STAGE(dataset, sw_dataset_distribute, SW_AUTO_SHARD_AUTO, 2, 1, 2);
  CHECK_OK(sw_dataset_at(dataset, 0, &step));
  CHECK(sw_value_count(step) == 2);
  CHECK(first_number(sw_value_item(step, 0)) == 2 && first_number(sw_value_item(step, 1)) == 6);
  CHECK_ERROR(sw_dataset_from_value(step, &refused), SW_CODE_INVALID_ARGUMENT,
              "expected a dataset");
  CHECK_ERROR(sw_dataset_concatenate(dataset, NULL, &refused), SW_CODE_INVALID_ARGUMENT, "other");
  CHECK_ERROR(sw_dataset_take(NULL, 1, &refused), SW_CODE_INVALID_ARGUMENT, "dataset");
  CHECK(refused == NULL);
  sw_value_release(step);
  sw_dataset_release(dataset);
}

int main(void) {
  test_a_graph_and_a_state_resume_a_pass();
  test_functions_in_c();
  test_distribution();
  return 0;
}
