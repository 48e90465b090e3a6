#include <math.h>

#include "shardwise/shardwise.h"
#include "tests/c/check.h"

static sw_tensor* vector_of(sw_dtype dtype, int64_t count, const void* data, size_t size) {
  sw_tensor* tensor;
  CHECK_OK(sw_tensor_create(dtype, &count, 1, data, size, &tensor));
  return tensor;
}

static sw_tensor* column_of(int64_t count, const float* data) {
  const int64_t shape[] = {count, 1};
  sw_tensor* tensor;
  CHECK_OK(sw_tensor_create(SW_DTYPE_FLOAT32, shape, 2, data, count * sizeof *data, &tensor));
  return tensor;
}

static int64_t status_of(const sw_table* table, const char* key) {
  sw_value* status;
  CHECK_OK(sw_table_status(table, NULL, &status));
  const int64_t number = sw_value_int(sw_value_find(status, key, strlen(key)));
  sw_value_release(status);
  return number;
}

/* A program of a later release has a longer struct, and one of an earlier a shorter. */
typedef struct {
  sw_lookup known;
  uint64_t newer;
} LongerLookup;

static void test_pull_and_push(void) {
  sw_value *sgd, *one;
  CHECK_OK(sw_optimizer_sgd(0.5, 0, 0, &sgd));
  CHECK_OK(sw_value_create_int(1, &one));
  const sw_table_options options = {
      .struct_size = sizeof options, .optimizer = sgd, .initializer = one};
  const sw_variable_options trained = {.struct_size = sizeof trained, .optimizer = sgd};
  const int64_t shape[] = {2, 1};
  sw_table* table;
  sw_variable* variable;
  CHECK_OK(sw_table_create(1, &options, &table));
  CHECK_OK(sw_variable_create(NULL, SW_DTYPE_FLOAT32, shape, 2, NULL, &trained, &variable));

  const uint64_t ids[] = {UINT64_MAX, 3, UINT64_MAX};
  const int32_t starts[] = {0, 2};
  sw_tensor* keys = vector_of(SW_DTYPE_UINT64, 3, ids, sizeof ids);
  sw_tensor* offsets = vector_of(SW_DTYPE_INT32, 2, starts, sizeof starts);
  LongerLookup lookups[2] = {{{.struct_size = sizeof(LongerLookup),
                               .table = table,
                               .keys = keys,
                               .offsets = offsets,
                               .pooling = SW_POOLING_SUM,
                               .name = "tags",
                               .name_size = 4},
                              0},
                             {{.struct_size = sizeof(LongerLookup), .variable = variable}, 1}};
  sw_pulled* pulled;
  CHECK_ERROR(sw_pull(NULL, &lookups[0].known, 2, &pulled), SW_CODE_INVALID_ARGUMENT,
              "does not know");
  lookups[1].newer = 0;
  CHECK_OK(sw_pull(NULL, &lookups[0].known, 2, &pulled));
  const float* sums = sw_tensor_data(sw_pulled_value(pulled, 0));
  CHECK(sums[0] == 2 && sums[1] == 1 && sw_pulled_value(pulled, 2) == NULL);

  sw_tensor* fine = column_of(2, (const float[]){2, 4});
  sw_tensor* infinite = column_of(2, (const float[]){2, INFINITY});
  CHECK_ERROR(sw_pulled_push(pulled, NULL, (const sw_tensor*[]){infinite, fine}, 2),
              SW_CODE_INVALID_ARGUMENT, "feature 'tags'");
  CHECK_ERROR(sw_pulled_push(pulled, NULL, (const sw_tensor*[]){fine}, 1), SW_CODE_INVALID_ARGUMENT,
              "2 lookups");
  CHECK_OK(sw_pulled_push(pulled, NULL, (const sw_tensor*[]){fine, NULL}, 2));
  CHECK_ERROR(sw_pulled_push(pulled, NULL, (const sw_tensor*[]){fine, NULL}, 2),
              SW_CODE_FAILED_PRECONDITION, "already");
  CHECK_OK(sw_push(NULL, &lookups[1].known, 1, (const sw_tensor*[]){fine}, 1));

  sw_tensor *all_keys, *rows;
  int64_t steps = 0;
  CHECK_OK(sw_table_export(table, NULL, &all_keys, &rows));
  CHECK(memcmp(sw_tensor_data(all_keys), (const int64_t[]){-1, 3}, 2 * sizeof(int64_t)) == 0);
  CHECK(((const float*)sw_tensor_data(rows))[0] == -2 &&
        ((const float*)sw_tensor_data(rows))[1] == 0);
  CHECK_OK(sw_variable_steps(variable, NULL, &steps));
  CHECK(steps == 1 && status_of(table, "steps") == 1);
  CHECK_OK(sw_table_remove(table, NULL, keys));
  CHECK(status_of(table, "rows") == 0 && status_of(table, "admissions") == 2);

  /* The operations that carry gradients are the library's own. */
  CHECK(sw_op_name(64) == NULL);
  CHECK_ERROR(sw_variable_run(variable, NULL, 64, NULL, infinite, 0, NULL),
              SW_CODE_INVALID_ARGUMENT, "unknown operation");

  sw_tensor* tensors[] = {keys, offsets, fine, infinite, all_keys, rows};
  for (size_t i = 0; i < sizeof tensors / sizeof tensors[0]; ++i) sw_tensor_release(tensors[i]);
  sw_pulled_release(pulled);
  sw_variable_release(variable);
  sw_table_release(table);
  sw_value_release(one);
  sw_value_release(sgd);
}

static void test_hashing_strings(void) {
  const int32_t bounds[] = {1, 1, 4};
  sw_tensor* offsets = vector_of(SW_DTYPE_INT32, 3, bounds, sizeof bounds);
  sw_tensor* keys;
  CHECK_ERROR(sw_hash_strings(TEXT("abc"), offsets, &keys), SW_CODE_INVALID_ARGUMENT, "3 bytes");
  CHECK_OK(sw_hash_strings(TEXT("-abc"), offsets, &keys));
  const uint64_t* hashes = sw_tensor_data(keys);
  CHECK(hashes[0] == 0x2D06800538D394C2 && hashes[1] == 0x78AF5F94892F3950);
  sw_tensor_release(keys);
  sw_tensor_release(offsets);
}

int main(void) {
  test_pull_and_push();
  test_hashing_strings();
  return 0;
}
