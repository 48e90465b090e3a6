#include "shardwise/checkpoint.h"

#include "tests/c/check.h"

static const int64_t kShape[] = {2, 4};
static const float kValues[] = {0, 1, 2, 3, 4, 5, 6, 7};

typedef struct {
  char text[4096];
  size_t size;
} path;

static path path_of(const char* name) {
  path made;
  made.size = (size_t)snprintf(made.text, sizeof made.text, "%s/%s", scratch_folder(), name);
  return made;
}

static int holds_values(const sw_tensor* tensor) {
  const float* found = sw_tensor_data(tensor);
  for (int i = 0; i < 8; ++i) {
    if (found[i] != kValues[i]) return 0;
  }
  return 1;
}

static sw_error* stop(void* user_data, const sw_scope* scope, const sw_value* args,
                      sw_value** out) {
  (void)scope;
  (void)out;
  *(int64_t*)user_data = sw_value_int(sw_value_item(args, 1));
  return sw_error_create(SW_CODE_CANCELLED, TEXT("enough"));
}

static sw_checkpoint* save_and_restore(void) {
  const path whole = path_of("whole.safetensors");
  const char* key = "w";
  sw_tensor* tensor = NULL;
  sw_value* leaf = NULL;
  sw_value* state = NULL;
  sw_value* restored = NULL;
  sw_checkpoint* checkpoint = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_FLOAT32, kShape, 2, kValues, sizeof kValues, &tensor));
  CHECK_OK(sw_value_create_tensor(tensor, &leaf));
  const sw_value* item = leaf;
  CHECK_OK(sw_value_create_dict(&key, NULL, &item, 1, &state));
  CHECK_OK(sw_save(NULL, whole.text, whole.size, state, NULL));
  CHECK_OK(sw_restore(NULL, whole.text, whole.size, state, NULL, &restored));
  CHECK(holds_values(sw_value_tensor(sw_value_item(restored, 0))));
  CHECK_ERROR(sw_save(NULL, NULL, 0, state, NULL), SW_CODE_INVALID_ARGUMENT, "not a path");
  CHECK_ERROR(sw_save(NULL, TEXT("a\0b"), state, NULL), SW_CODE_INVALID_ARGUMENT, "not a path");
  CHECK_OK(sw_checkpoint_open(whole.text, whole.size, NULL, &checkpoint));
  sw_value_release(restored);
  sw_value_release(state);
  sw_value_release(leaf);
  sw_tensor_release(tensor);
  return checkpoint;
}

static sw_checkpoint* reshard(const sw_checkpoint* whole) {
  const path out = path_of("sharded");
  const char* line = "w=-,tp";
  sw_mesh* mesh = NULL;
  sw_rules* rules = NULL;
  sw_function* progress = NULL;
  sw_value* plan = NULL;
  sw_checkpoint* sharded = NULL;
  int64_t total = 0;
  CHECK_OK(sw_mesh_parse(TEXT("tp=2"), &mesh));
  CHECK_ERROR(sw_rules_create(mesh, &line, NULL, 1, 99, &rules), SW_CODE_INVALID_ARGUMENT, "99");
  CHECK_OK(sw_rules_create(mesh, &line, NULL, 1, SW_SPLIT_EVEN, &rules));
  sw_mesh_release(mesh);
  CHECK_OK(sw_function_create(NULL, 0, stop, &total, NULL, &progress));

  sw_reshard_options options;
  memset(&options, 0, sizeof options);
  options.struct_size = sizeof options;
  options.rules = rules;
  options.progress = progress;
  options.force = 1;
  CHECK_ERROR(sw_checkpoint_reshard(whole, out.text, out.size, &options, &plan), SW_CODE_CANCELLED,
              "enough");
  CHECK(total == sizeof kValues);
  options.progress = NULL;
  options.memory = -1;
  CHECK_ERROR(sw_checkpoint_reshard(whole, out.text, out.size, &options, &plan),
              SW_CODE_INVALID_ARGUMENT, "positive");
  options.memory = 0;
  options.reserved[0] = 1;
  CHECK_ERROR(sw_checkpoint_reshard(whole, out.text, out.size, &options, &plan),
              SW_CODE_INVALID_ARGUMENT, "does not know");
  options.reserved[0] = 0;
  CHECK_OK(sw_checkpoint_reshard(whole, out.text, out.size, &options, &plan));
  CHECK(sw_value_count(sw_value_find(plan, TEXT("files"))) == 3);
  CHECK_OK(sw_checkpoint_open(out.text, out.size, NULL, &sharded));
  sw_value_release(plan);
  sw_function_release(progress);
  sw_rules_release(rules);
  return sharded;
}

/* Casts and renames it, then reads the result with and without a template. */
static void convert_and_load(const sw_checkpoint* whole) {
  const path out = path_of("converted.safetensors");
  const char* cast = "bfloat16";
  const char* rename = "w=opt.m";
  const char* key = "opt";
  sw_value* plan = NULL;
  sw_reshard_options options;
  memset(&options, 0, sizeof options);
  options.struct_size = sizeof options;
  options.casts_count = options.renames_count = options.strict = options.force = 1;
  options.casts = &cast;
  CHECK_ERROR(sw_checkpoint_reshard(whole, out.text, out.size, &options, &plan),
              SW_CODE_INVALID_ARGUMENT, "renames");
  options.renames = &rename;
  CHECK_OK(sw_checkpoint_reshard(whole, out.text, out.size, &options, &plan));

  sw_checkpoint* converted = NULL;
  sw_value* state = NULL;
  sw_value* outline = NULL;
  CHECK_OK(sw_checkpoint_open(out.text, out.size, NULL, &converted));
  CHECK_OK(sw_checkpoint_read_state(converted, NULL, &state, &outline));
  CHECK(sw_tensor_dtype(sw_value_tensor(sw_value_find(state, TEXT("opt.m")))) == SW_DTYPE_BFLOAT16);
  CHECK(sw_value_count(outline) == 3);

  sw_value* empty = NULL;
  sw_value* fresh = NULL;
  sw_value* restored = NULL;
  sw_value* warnings = NULL;
  CHECK_OK(sw_value_create_dict(NULL, NULL, NULL, 0, &empty));
  const sw_value* item = empty;
  CHECK_OK(sw_value_create_dict(&key, NULL, &item, 1, &fresh));
  CHECK_OK(sw_restore_with_options(NULL, out.text, out.size, fresh, NULL, &restored, &warnings));
  CHECK(sw_value_count(warnings) == 1);
  sw_restore_options strictly;
  memset(&strictly, 0, sizeof strictly);
  strictly.struct_size = sizeof strictly;
  strictly.strict = 1;
  CHECK_ERROR(sw_restore_with_options(NULL, out.text, out.size, fresh, &strictly, &restored, NULL),
              SW_CODE_INVALID_ARGUMENT, "'opt.m'");

  sw_save_options saving;
  memset(&saving, 0, sizeof saving);
  saving.struct_size = sizeof saving;
  saving.outline = outline;
  CHECK_ERROR(sw_save(NULL, out.text, out.size, fresh, &saving), SW_CODE_INVALID_ARGUMENT,
              "outline");
  CHECK_OK(sw_save(NULL, out.text, out.size, state, &saving));

  sw_value* shipped = NULL;
  CHECK_OK(sw_rules_shipped(&shipped));
  CHECK(sw_value_find(shipped, TEXT("llama")) != NULL);
  sw_value* const made[] = {plan, state, outline, empty, fresh, restored, warnings, shipped};
  for (size_t i = 0; i < sizeof made / sizeof(sw_value*); ++i) sw_value_release(made[i]);
  sw_checkpoint_release(converted);
}

static void refuses_bad_arguments(const sw_checkpoint* checkpoint) {
  sw_checkpoint* opened = NULL;
  sw_tensor* tensor = NULL;
  sw_value* value = NULL;
  sw_rules* rules = NULL;
  sw_dtensor* sharded = NULL;
  const sw_code invalid = SW_CODE_INVALID_ARGUMENT;
  CHECK_ERROR(sw_checkpoint_open(TEXT("/no/such.npy"), NULL, &opened), SW_CODE_NOT_FOUND,
              "such.npy");
  CHECK_ERROR(sw_checkpoint_open_memory(TEXT("\x93NUMPY\1"), TEXT("m.npy"), NULL, &opened),
              SW_CODE_DATA_LOSS, "m.npy");
  CHECK_ERROR(sw_checkpoint_read(checkpoint, TEXT("v"), NULL, &tensor), SW_CODE_NOT_FOUND, "'w'");
  CHECK_ERROR(sw_checkpoint_read(NULL, TEXT("w"), NULL, &tensor), invalid, "checkpoint");
  CHECK_ERROR(sw_checkpoint_read_sharded(checkpoint, TEXT("w"), NULL, NULL, &sharded), invalid,
              "layout");
  CHECK_ERROR(sw_checkpoint_describe(checkpoint, NULL), invalid, "out");
  CHECK_ERROR(sw_checkpoint_verify(NULL, NULL, NULL, &value), invalid, "checkpoint");
  CHECK_ERROR(sw_rules_with_file(NULL, TEXT("gpt2"), &rules), invalid, "rules");
  CHECK_ERROR(sw_restore(NULL, TEXT("x"), NULL, NULL, &value), invalid, "state");
  sw_checkpoint_release(NULL);
  sw_rules_release(NULL);
}

static void saves_in_the_background(void) {
  const path place = path_of("background");
  sw_value* state = NULL;
  sw_saving* saving = NULL;
  uint8_t flag = 1;
  CHECK_OK(sw_value_create_int(7, &state));
  CHECK_OK(sw_checkpoint_exists(place.text, place.size, &flag));
  CHECK(!flag);
  CHECK_OK(sw_start_save(NULL, place.text, place.size, state, NULL, &saving));
  CHECK_OK(sw_saving_wait(saving, -1, &flag));
  CHECK(flag && sw_saving_is_done(saving));
  sw_saving_release(saving);
  CHECK_OK(sw_checkpoint_exists(place.text, place.size, &flag));
  CHECK(flag);

  CHECK_OK(sw_start_save(NULL, TEXT("ftp://host/file"), state, NULL, &saving));
  sw_saving_release(saving);
  CHECK_ERROR(sw_wait_for_saves(), SW_CODE_UNIMPLEMENTED, "the earlier save to ftp://host/file");
  CHECK_OK(sw_wait_for_saves());
  sw_value_release(state);
}

int main(void) {
  saves_in_the_background();
  sw_checkpoint* whole = save_and_restore();
  sw_checkpoint* sharded = reshard(whole);
  sw_value* report = NULL;
  sw_tensor* tensor = NULL;
  CHECK_OK(sw_checkpoint_verify(sharded, whole, NULL, &report));
  CHECK(sw_value_bool(sw_value_find(report, TEXT("checksummed"))));
  CHECK_OK(sw_checkpoint_read(sharded, TEXT("w"), NULL, &tensor));
  convert_and_load(whole);
  refuses_bad_arguments(sharded);
  sw_checkpoint_release(sharded);
  sw_checkpoint_release(whole);
  CHECK(holds_values(tensor));
  sw_tensor_release(tensor);
  sw_value_release(report);
  return 0;
}
