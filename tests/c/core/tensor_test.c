#include "shardwise/tensor.h"

#include <dlpack/dlpack.h>

#include "tests/c/check.h"

static void count_release(void* count) { ++*(int*)count; }
static void count_delete(DLManagedTensorVersioned* self) { count_release(self->manager_ctx); }

static void test_create_refuses_bad_input(void) {
  const int64_t shape[] = {2, 3};
  const int64_t huge[] = {INT64_MAX, 0, 2};
  const int64_t too_big[] = {(int64_t)1 << 58};
  const float data[6] = {0};
  sw_tensor* tensor = NULL;
  CHECK_ERROR(sw_tensor_create(99, shape, 2, NULL, 0, &tensor), SW_CODE_INVALID_ARGUMENT, "dtype");
  CHECK_ERROR(sw_tensor_create(SW_DTYPE_FLOAT32, shape, 2, data, 8, &tensor),
              SW_CODE_INVALID_ARGUMENT, "24 bytes");
  CHECK_ERROR(sw_tensor_create(SW_DTYPE_INT8, huge, 3, NULL, 0, &tensor), SW_CODE_INVALID_ARGUMENT,
              "overflows");
  CHECK_ERROR(sw_tensor_create(SW_DTYPE_INT8, too_big, 1, NULL, 0, &tensor),
              SW_CODE_RESOURCE_EXHAUSTED, "out of memory");
  CHECK_ERROR(sw_tensor_create(SW_DTYPE_INT8, NULL, 2, NULL, 0, &tensor), SW_CODE_INVALID_ARGUMENT,
              "'shape'");
  CHECK_ERROR(sw_tensor_create(SW_DTYPE_INT8, shape, 2, NULL, 0, NULL), SW_CODE_INVALID_ARGUMENT,
              "'out'");
  CHECK(tensor == NULL);
}

static void test_wrap_releases_once(void) {
  const int32_t data[] = {1, 2, 3, 4, 5, 6};
  const int64_t shape[] = {3, 2};
  const int64_t transposed[] = {4, 12};
  const int32_t expected[] = {1, 4, 2, 5, 3, 6};
  int32_t read[6];
  int released = 0;
  sw_tensor* tensor = NULL;
  sw_tensor* shared = NULL;
  CHECK_OK(sw_tensor_wrap(SW_DTYPE_INT32, shape, 2, transposed, data, 1, &released, count_release,
                          &tensor));
  CHECK(sw_tensor_data(tensor) == data && !sw_tensor_is_contiguous(tensor));
  CHECK_OK(sw_tensor_share(tensor, &shared));
  sw_tensor_release(tensor);
  CHECK_OK(sw_tensor_read(shared, read, sizeof read));
  CHECK(released == 0 && memcmp(read, expected, sizeof read) == 0);
  sw_tensor_release(shared);
  CHECK(released == 1);

  CHECK_ERROR(sw_tensor_wrap(0, shape, 2, NULL, data, 1, &released, count_release, &tensor),
              SW_CODE_INVALID_ARGUMENT, "dtype");
  CHECK(released == 2);
}

static void test_dlpack_shares_memory(void) {
  double data[] = {0, 1, 2, 3, 4};
  int64_t shape[] = {2, 2};
  int deleted = 0;
  DLManagedTensorVersioned given = {{DLPACK_MAJOR_VERSION, 0},
                                    &deleted,
                                    count_delete,
                                    DLPACK_FLAG_BITMASK_READ_ONLY,
                                    {data, {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape, NULL, 8}};
  sw_tensor* tensor = NULL;
  CHECK_OK(sw_tensor_from_dlpack(&given, &tensor));
  CHECK(sw_tensor_data(tensor) == &data[1] && sw_tensor_is_read_only(tensor));

  DLManagedTensorVersioned* back = NULL;
  CHECK_OK(sw_tensor_to_dlpack(tensor, &back));
  sw_tensor_release(tensor);
  CHECK(deleted == 0 && back->dl_tensor.data == &data[1] && back->dl_tensor.strides[0] == 2);
  CHECK(back->flags == DLPACK_FLAG_BITMASK_READ_ONLY);
  back->deleter(back);
  CHECK(deleted == 1);

  given.dl_tensor.device.device_type = kDLCUDA;
  CHECK_ERROR(sw_tensor_from_dlpack(&given, &tensor), SW_CODE_INVALID_ARGUMENT, "GPU");
  given.version.major = DLPACK_MAJOR_VERSION + 1;
  CHECK_ERROR(sw_tensor_from_dlpack(&given, &tensor), SW_CODE_INVALID_ARGUMENT, "version");
  CHECK(deleted == 3);
}

static void test_dlpack_copies_strides_that_it_cannot_express(void) {
  const uint8_t bytes[] = {1, 0, 9, 2, 0};
  const int64_t shape[] = {2};
  const int64_t strides[] = {3};
  sw_tensor* tensor = NULL;
  DLManagedTensorVersioned* exported = NULL;
  CHECK_OK(sw_tensor_wrap(SW_DTYPE_INT16, shape, 1, strides, bytes, 1, NULL, NULL, &tensor));
  CHECK_OK(sw_tensor_to_dlpack(tensor, &exported));
  CHECK(exported->flags == DLPACK_FLAG_BITMASK_IS_COPIED);
  CHECK(((int16_t*)exported->dl_tensor.data)[1] == 2);
  exported->deleter(exported);
  sw_tensor_release(tensor);
}

static void test_cast_always_copies(void) {
  const int64_t shape[] = {2};
  const float data[] = {-1.5F, 300};
  sw_tensor* floats = NULL;
  sw_tensor* cast = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_FLOAT32, shape, 1, data, sizeof data, &floats));
  CHECK_ERROR(sw_tensor_cast(floats, 99, &cast), SW_CODE_INVALID_ARGUMENT, "dtype");
  CHECK_OK(sw_tensor_cast(floats, SW_DTYPE_INT8, &cast));
  CHECK(((int8_t*)sw_tensor_data(cast))[0] == -1 && ((int8_t*)sw_tensor_data(cast))[1] == 127);
  sw_tensor_release(cast);
  CHECK_OK(sw_tensor_cast(floats, SW_DTYPE_FLOAT32, &cast));
  CHECK(sw_tensor_data(cast) != sw_tensor_data(floats));
  sw_tensor_release(cast);
  sw_tensor_release(floats);
}

int main(void) {
  test_cast_always_copies();
  test_create_refuses_bad_input();
  test_wrap_releases_once();
  test_dlpack_shares_memory();
  test_dlpack_copies_strides_that_it_cannot_express();
  return 0;
}
