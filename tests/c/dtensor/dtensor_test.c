#include "shardwise/dtensor.h"

#include "shardwise/random.h"
#include "tests/c/check.h"

static const int64_t kShape[] = {2, 4};
static const int32_t kData[] = {0, 1, 2, 3, 4, 0, 6, 7};

/* On a mesh of two positions. */
static sw_layout* make_layout(const char* spec) {
  const char* const dims[] = {"x"};
  const int64_t sizes[] = {2};
  sw_mesh* mesh = NULL;
  sw_layout* layout = NULL;
  CHECK_OK(sw_mesh_create(dims, NULL, sizes, 1, NULL, NULL, 0, NULL, 0, &mesh));
  CHECK_OK(sw_layout_parse(mesh, spec, strlen(spec), 0, &layout));
  sw_mesh_release(mesh);
  return layout;
}

static sw_tensor* make_array(void) {
  sw_tensor* array = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT32, kShape, 2, kData, sizeof kData, &array));
  return array;
}

static int holds(const sw_tensor* tensor, const void* data, size_t size) {
  return sw_tensor_byte_size(tensor) == size && sw_tensor_is_contiguous(tensor) &&
         memcmp(sw_tensor_data(tensor), data, size) == 0;
}

static void test_pack_relayout_and_gather(const sw_layout* by_rows, const sw_layout* by_columns) {
  const int32_t right[] = {2, 3, 6, 7};
  sw_tensor* array = make_array();
  sw_dtensor* rows = NULL;
  sw_dtensor* columns = NULL;
  sw_tensor* whole = NULL;
  sw_tensor* component = NULL;
  size_t rank = 0;

  CHECK_OK(sw_dtensor_from_array(array, by_rows, 0, &rows));
  sw_tensor_release(array);
  CHECK_OK(sw_dtensor_relayout(rows, NULL, by_columns, 0, &columns));
  sw_dtensor_release(rows);
  CHECK(sw_dtensor_dtype(columns) == SW_DTYPE_INT32 && !sw_dtensor_is_sparse(columns));
  CHECK(sw_dtensor_shape(columns, &rank)[1] == 4 && rank == 2);
  CHECK(sw_dtensor_num_components(columns) == 2);
  CHECK_OK(sw_dtensor_to_array(columns, NULL, &whole));
  CHECK(holds(whole, kData, sizeof kData));
  CHECK_ERROR(sw_dtensor_component(columns, NULL, 2, &component), SW_CODE_OUT_OF_RANGE, "holds 2");
  CHECK_OK(sw_dtensor_component(columns, NULL, 1, &component));
  sw_dtensor_release(columns);
  CHECK(holds(component, right, sizeof right));
  sw_tensor_release(component);
  sw_tensor_release(whole);
}

static void test_parts_are_borrowed(const sw_layout* by_columns) {
  sw_tensor* array = make_array();
  sw_value* list = NULL;
  sw_value* leaf = NULL;
  sw_value* components = NULL;
  sw_tensor* joined = NULL;
  sw_dtensor* packed = NULL;
  sw_dtensor* same = NULL;
  const sw_tensor* parts[2];

  CHECK_OK(sw_tensor_unpack(array, by_columns, &list));
  parts[0] = sw_value_tensor(sw_value_item(list, 0));
  parts[1] = sw_value_tensor(sw_value_item(list, 1));
  CHECK_OK(sw_tensor_join(parts, 2, by_columns, NULL, 0, &joined));
  CHECK(holds(joined, kData, sizeof kData));
  CHECK_ERROR(sw_dtensor_from_parts(parts, 1, by_columns, NULL, 0, &packed),
              SW_CODE_INVALID_ARGUMENT, "got 1 parts");
  CHECK_OK(sw_dtensor_from_parts(parts, 2, by_columns, kShape, 2, &packed));
  CHECK_OK(sw_dtensor_to_value(packed, &leaf));
  CHECK_ERROR(sw_dtensor_from_value(list, &same), SW_CODE_INVALID_ARGUMENT, "distributed tensor");
  CHECK_OK(sw_dtensor_from_value(leaf, &same));
  CHECK_OK(sw_dtensor_components(same, NULL, &components));
  CHECK(sw_tensor_data(sw_value_tensor(sw_value_item(components, 1))) == sw_tensor_data(parts[1]));

  sw_value_release(components);
  sw_dtensor_release(same);
  sw_value_release(leaf);
  sw_dtensor_release(packed);
  sw_tensor_release(joined);
  sw_value_release(list);
  sw_tensor_release(array);
}

static void test_sparse(const sw_layout* by_columns) {
  const int64_t indices[] = {0, 1, 1, 0};
  const int32_t values[] = {1, 4};
  sw_tensor* array = make_array();
  sw_dtensor* sparse = NULL;
  sw_value* left = NULL;

  CHECK_OK(sw_dtensor_from_array(array, by_columns, 1, &sparse));
  CHECK_OK(sw_dtensor_sparse_component(sparse, NULL, 0, &left));
  CHECK(holds(sw_value_tensor(sw_value_find(left, TEXT("indices"))), indices, sizeof indices));
  CHECK(holds(sw_value_tensor(sw_value_find(left, TEXT("values"))), values, sizeof values));
  CHECK(sw_value_int(sw_value_item(sw_value_find(left, TEXT("dense_shape")), 1)) == 2);
  sw_value_release(left);
  sw_dtensor_release(sparse);
  sw_tensor_release(array);
}

static void test_random(const sw_layout* by_rows) {
  const int64_t seed[] = {1, 2};
  const int64_t second_row[] = {1, 0};
  const int64_t row_shape[] = {1, 4};
  float row[4];
  sw_random* random = NULL;
  sw_tensor* whole = NULL;
  sw_tensor* box = NULL;
  sw_tensor* component = NULL;
  sw_dtensor* sharded = NULL;

  CHECK_ERROR(
      sw_random_create(SW_DISTRIBUTION_NORMAL, SW_DTYPE_FLOAT32, seed, 1, NULL, NULL, &random),
      SW_CODE_INVALID_ARGUMENT, "two integers");
  CHECK_ERROR(sw_random_create(0, SW_DTYPE_FLOAT32, seed, 2, NULL, NULL, &random),
              SW_CODE_INVALID_ARGUMENT, "distribution");
  CHECK_OK(
      sw_random_create(SW_DISTRIBUTION_NORMAL, SW_DTYPE_FLOAT32, seed, 2, NULL, NULL, &random));
  CHECK_OK(sw_random_tensor(random, kShape, 2, &whole));
  CHECK_OK(sw_tensor_wrap(SW_DTYPE_FLOAT32, row_shape, 2, NULL, row, 0, NULL, NULL, &box));
  CHECK_OK(sw_random_fill(random, kShape, 2, second_row, 2, box));
  CHECK(holds(box, (const float*)sw_tensor_data(whole) + 4, sizeof row));
  CHECK_OK(sw_random_dtensor(random, kShape, 2, by_rows, 0, &sharded));
  CHECK_OK(sw_dtensor_component(sharded, NULL, 1, &component));
  CHECK(holds(component, row, sizeof row));

  sw_tensor_release(component);
  sw_dtensor_release(sharded);
  sw_tensor_release(box);
  sw_tensor_release(whole);
  sw_random_release(random);
}

static void test_null_handles(const sw_layout* layout) {
  const sw_tensor* parts[] = {NULL, NULL};
  sw_dtensor* tensor = NULL;
  size_t rank = 1;
  CHECK_ERROR(sw_dtensor_from_array(NULL, layout, 0, &tensor), SW_CODE_INVALID_ARGUMENT, "array");
  CHECK_ERROR(sw_dtensor_from_parts(parts, 2, layout, NULL, 0, &tensor), SW_CODE_INVALID_ARGUMENT,
              "parts[0]");
  CHECK(sw_dtensor_shape(NULL, &rank) == NULL && rank == 0);
  CHECK(sw_dtensor_num_components(NULL) == 0);
  sw_dtensor_release(NULL);
  sw_random_release(NULL);
}

int main(void) {
  sw_layout* by_rows = make_layout("x,-");
  sw_layout* by_columns = make_layout("-,x");
  test_pack_relayout_and_gather(by_rows, by_columns);
  test_parts_are_borrowed(by_columns);
  test_sparse(by_columns);
  test_random(by_rows);
  test_null_handles(by_rows);
  sw_layout_release(by_rows);
  sw_layout_release(by_columns);
  return 0;
}
