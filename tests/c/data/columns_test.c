#include "shardwise/columns.h"

#include "shardwise/dataset.h"
#include "shardwise/table.h"
#include "tests/c/check.h"
#include "third_party/arrow/c_interface.h"

/* A stream of one batch of strings: "ab", a null, and "c". */

static int live_streams = 0;

static void release_schema(struct ArrowSchema* schema) { schema->release = NULL; }
static void release_array(struct ArrowArray* array) { array->release = NULL; }

static void release_stream(struct ArrowArrayStream* stream) {
  --live_streams;
  stream->release = NULL;
}

static int get_schema(struct ArrowArrayStream* stream, struct ArrowSchema* out) {
  (void)stream;
  *out = (struct ArrowSchema){.format = "u", .release = release_schema};
  return 0;
}

static int get_next(struct ArrowArrayStream* stream, struct ArrowArray* out) {
  static const uint8_t valid = 5;
  static const int32_t offsets[] = {0, 2, 2, 3};
  static const void* buffers[] = {&valid, offsets, "abc"};
  *out = (struct ArrowArray){.length = 3, .null_count = 1, .n_buffers = 3, .buffers = buffers};
  out->release = stream->private_data == NULL ? release_array : NULL;
  stream->private_data = &live_streams;
  return 0;
}

static struct ArrowArrayStream new_stream(void) {
  ++live_streams;
  return (struct ArrowArrayStream){get_schema, get_next, NULL, release_stream, NULL};
}

static sw_error* open_part(void* user_data, const sw_scope* scope, const sw_value* args,
                           sw_value** out) {
  (void)user_data, (void)scope, (void)args;
  struct ArrowArrayStream stream = new_stream();
  sw_dataset* part = NULL;
  CHECK_OK(sw_dataset_from_arrow(&stream, NULL, &part));
  sw_error* error = sw_dataset_to_value(part, out);
  sw_dataset_release(part);
  return error;
}

static void expect_strings(const sw_value* strings, const char* joined, int64_t count) {
  const sw_tensor* bytes = sw_value_tensor(sw_value_ragged_values(strings));
  CHECK(strcmp(sw_value_object_type(strings), "strings") == 0);
  CHECK(sw_value_items(strings) == SW_ITEMS_TEXT);
  CHECK(sw_tensor_byte_size(sw_value_ragged_offsets(strings)) == (size_t)(count + 1) * 8);
  CHECK(sw_tensor_byte_size(bytes) == strlen(joined));
  CHECK(memcmp(sw_tensor_data(bytes), joined, strlen(joined)) == 0);
}

static void test_a_stream_with_a_fill(void) {
  struct ArrowArrayStream stream = new_stream();
  sw_value *fill = NULL, *batch = NULL, *back = NULL, *keys = NULL, *spec = NULL;
  sw_dataset *rows = NULL, *batches = NULL;
  CHECK_OK(sw_value_create_string(TEXT("?"), &fill));
  const sw_arrow_options options = {.struct_size = sizeof options, .fill = fill};
  CHECK_OK(sw_dataset_from_arrow(&stream, &options, &rows));
  CHECK_ERROR(sw_dataset_from_arrow(&stream, NULL, &batches), SW_CODE_INVALID_ARGUMENT, "once");
  CHECK_OK(sw_dataset_batch(rows, 3, 1, &batches));
  CHECK_OK(sw_dataset_at(batches, 0, &batch));
  expect_strings(batch, "ab?c", 3);
  CHECK_OK(sw_dataset_element_spec(batches, &spec));
  CHECK(sw_value_items(spec) == SW_ITEMS_TEXT && sw_value_spec_shape(spec, NULL)[0] == 3);

  struct ArrowSchema schema;
  struct ArrowArray array;
  CHECK_OK(sw_value_to_arrow(batch, &schema, &array));
  CHECK(strcmp(schema.format, "U") == 0 && array.length == 3);
  CHECK_OK(sw_value_from_arrow(&schema, &array, &back));
  CHECK(schema.release == NULL && array.release == NULL);
  expect_strings(back, "ab?c", 3);
  CHECK_OK(sw_hash_column(back, &keys));
  CHECK(sw_tensor_byte_size(sw_value_tensor(keys)) == 3 * sizeof(int64_t));

  sw_value* const values[] = {fill, batch, back, keys, spec};
  for (size_t i = 0; i < 5; ++i) sw_value_release(values[i]);
  sw_dataset_release(rows);
  sw_dataset_release(batches);
}

static void test_a_stream_is_released_when_the_call_fails(void) {
  struct ArrowArrayStream stream = new_stream();
  CHECK_ERROR(sw_dataset_from_arrow(&stream, NULL, NULL), SW_CODE_INVALID_ARGUMENT, "out");
  CHECK(live_streams == 0);
}

static void test_parts_whose_nulls_are_skipped(void) {
  const sw_part parts[] = {{sizeof(sw_part), 3, TEXT("f"), 0}, {sizeof(sw_part), 3, TEXT("f"), 0}};
  sw_function* open = NULL;
  sw_dataset *rows = NULL, *kept = NULL, *batches = NULL;
  sw_iterator* iterator = NULL;
  sw_value* batch = NULL;
  int64_t ignored = 0;
  CHECK_OK(sw_function_create(NULL, 0, open_part, NULL, NULL, &open));
  CHECK_OK(sw_dataset_from_parts(open, parts, 2, NULL, &rows));
  CHECK_ERROR(sw_dataset_at(rows, 4, &batch), SW_CODE_INVALID_ARGUMENT, "has a null in row 4");
  CHECK_OK(sw_dataset_ignore_errors(rows, -1, &kept));
  CHECK_OK(sw_dataset_batch(kept, 9, 0, &batches));
  CHECK_OK(sw_dataset_iterate(batches, &iterator));
  CHECK_OK(sw_iterator_next(iterator, NULL, &batch));
  expect_strings(batch, "abcabc", 4);
  CHECK_OK(sw_iterator_ignored_errors(iterator, &ignored));
  CHECK(ignored == 2);
  sw_value_release(batch);
  sw_iterator_release(iterator);
  sw_dataset_release(batches);
  sw_dataset_release(kept);
  sw_dataset_release(rows);
  sw_function_release(open);
}

int main(void) {
  test_a_stream_with_a_fill();
  test_a_stream_is_released_when_the_call_fails();
  test_parts_whose_nulls_are_skipped();
  return 0;
}
