/* Meshes and layouts from C: lifetimes, options, null arguments and translation. */

#include "shardwise/layout.h"

#include "shardwise/interop.h"
#include "tests/c/check.h"

/* Checks a string, and releases it. */
static void check_text(sw_value* value, const char* wanted) {
  CHECK(strcmp(sw_value_data(value, NULL), wanted) == 0);
  sw_value_release(value);
}

static void test_a_layout_outlives_its_mesh(void) {
  const char* const specs[] = {"x", "unsharded"};
  const int64_t shape[] = {8, -1};
  sw_mesh* mesh;
  sw_layout* layout;
  sw_value* local;
  CHECK_OK(sw_mesh_parse(TEXT("x=2,y=4"), &mesh));
  CHECK_OK(sw_layout_create(mesh, specs, NULL, 2, &layout));
  sw_mesh_release(mesh);

  const sw_mesh* kept = sw_layout_mesh(layout);
  CHECK(sw_mesh_size(kept) == 8 && sw_mesh_dim_size(kept, 1) == 4);
  CHECK(strcmp(sw_mesh_dim_name(kept, 1, NULL), "y") == 0 && !sw_mesh_dim_name(kept, 2, NULL));
  CHECK_OK(sw_layout_local_shape(layout, shape, 2, 5, &local));
  CHECK(sw_value_int(sw_value_item(local, 0)) == 4 && sw_value_int(sw_value_item(local, 1)) == -1);
  sw_value_release(local);
  sw_layout_release(layout);
}

static void test_options(void) {
  const char* const dims[] = {"x"};
  const char* const devices[] = {"GPU:0"};
  const int64_t shape[] = {2};
  const int64_t ids[] = {1};
  sw_mesh_options options = {0};
  options.struct_size = sizeof options;
  options.local_ids = ids;
  options.local_devices = devices;
  options.num_local_ids = options.num_local_devices = 1;

  sw_mesh* mesh;
  sw_value* text;
  size_t count;
  CHECK_OK(sw_mesh_create_with_options(dims, NULL, shape, 1, &options, &mesh));
  CHECK(sw_mesh_local_positions(mesh, &count)[0] == 1 && count == 1);
  CHECK_OK(sw_mesh_to_string(mesh, &text));
  check_text(text, "|x=2|0,1|1|GPU:0");
  sw_mesh_release(mesh);

  options.reserved[3] = 1;
  CHECK_ERROR(sw_mesh_create_with_options(dims, NULL, shape, 1, &options, &mesh),
              SW_CODE_INVALID_ARGUMENT, "does not know");
}

static void test_jax_to_torch(void) {
  const int64_t shape[] = {8, 6};
  sw_mesh* mesh;
  sw_layout* layout;
  sw_value* text;
  CHECK_OK(sw_mesh_from_jax(TEXT("Mesh('dp': 2, 'tp': 4)"), &mesh));
  CHECK_OK(sw_layout_from_jax(mesh, TEXT("P(('tp', 'dp'))"), shape, 2, &layout));
  CHECK_OK(sw_layout_to_torch(layout, shape, 2, &text));
  check_text(text, "(_StridedShard(dim=0, sf=4), Shard(dim=0))");
  CHECK_OK(sw_mesh_to_torch(mesh, &text));
  check_text(text, "DeviceMesh((dp=2, tp=4), 'cpu', stride=(4, 1))");
  sw_layout_release(layout);
  sw_mesh_release(mesh);
}

static void test_null_and_unknown_arguments(void) {
  sw_mesh* mesh;
  sw_layout* layout;
  sw_value* value;
  CHECK_ERROR(sw_mesh_parse(NULL, 3, &mesh), SW_CODE_INVALID_ARGUMENT, "NULL");
  CHECK_ERROR(sw_mesh_parse(TEXT("x=2"), NULL), SW_CODE_INVALID_ARGUMENT, "NULL");
  CHECK_ERROR(sw_layout_parse(NULL, TEXT("x"), 0, &layout), SW_CODE_INVALID_ARGUMENT, "NULL");
  CHECK_ERROR(sw_layout_to_string(NULL, &value), SW_CODE_INVALID_ARGUMENT, "NULL");
  CHECK(sw_layout_mesh(NULL) == NULL && sw_mesh_size(NULL) == 0 && !sw_layout_equal(NULL, NULL));

  CHECK_OK(sw_mesh_parse(TEXT("x=2"), &mesh));
  CHECK_ERROR(sw_layout_parse(mesh, TEXT("x"), 99, &layout), SW_CODE_INVALID_ARGUMENT, "rule 99");
  CHECK_OK(sw_layout_create_replicated(mesh, 0, &layout));
  CHECK_ERROR(sw_layout_draw(layout, NULL, 0, 99, &value), SW_CODE_INVALID_ARGUMENT, "picture 99");
  sw_layout_release(layout);
  sw_mesh_release(mesh);
}

int main(void) {
  test_a_layout_outlives_its_mesh();
  test_options();
  test_jax_to_torch();
  test_null_and_unknown_arguments();
  return 0;
}
