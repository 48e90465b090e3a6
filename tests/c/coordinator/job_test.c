/* A job on two parameter servers in this process, through three coordinators. */

#include "shardwise/job.h"

#include "tests/c/check.h"

enum { kServers = 2 };

typedef struct {
  sw_cluster* cluster;
  char folder[4096];
} World;

typedef struct {
  sw_coordinator* coordinator;
  sw_variable* total;
} Program;

static sw_error* add_one(void* total, const sw_scope* scope, const sw_value* args, sw_value** out) {
  (void)args;
  const int64_t one = 1;
  sw_tensor* delta = NULL;
  CHECK_OK(sw_tensor_create(SW_DTYPE_INT64, NULL, 0, &one, sizeof one, &delta));
  sw_error* error = sw_variable_run(total, scope, SW_OP_ASSIGN_ADD, NULL, delta, 0, NULL);
  sw_tensor_release(delta);
  return error != NULL ? error : sw_value_create_none(out);
}

static Program start(const World* world, sw_resumed expected) {
  const sw_coordinator_options options = {.struct_size = sizeof options,
                                          .job = world->folder,
                                          .job_size = strlen(world->folder),
                                          .replicas = kServers};
  const sw_placement_options named = {.struct_size = sizeof named, .name = "total", .name_size = 5};
  Program program = {0};
  CHECK_OK(sw_coordinator_create(world->cluster, &options, &program.coordinator));
  CHECK(sw_coordinator_resumed(program.coordinator) == expected);
  CHECK_ERROR(sw_coordinator_create_variable(program.coordinator, NULL, SW_DTYPE_INT64, NULL, 0,
                                             NULL, NULL, &program.total),
              SW_CODE_INVALID_ARGUMENT, "needs a name");
  CHECK_OK(sw_coordinator_create_variable(program.coordinator, NULL, SW_DTYPE_INT64, NULL, 0, NULL,
                                          &named, &program.total));
  return program;
}

static void release(Program program) {
  sw_variable_release(program.total);
  sw_coordinator_release(program.coordinator);
}

/* Returns whether it ran. */
static int add_once(Program program, const char* name) {
  sw_function* function = NULL;
  uint8_t ran = 2;
  CHECK_OK(sw_function_create(NULL, 0, add_one, program.total, NULL, &function));
  CHECK_OK(
      sw_coordinator_once(program.coordinator, NULL, name, strlen(name), function, NULL, &ran));
  sw_function_release(function);
  return ran;
}

static int64_t value_of(const sw_variable* variable) {
  sw_tensor* read = NULL;
  CHECK_OK(sw_variable_run(variable, NULL, SW_OP_READ_VALUE, NULL, NULL, 0, &read));
  const int64_t value = *(const int64_t*)sw_tensor_data(read);
  sw_tensor_release(read);
  return value;
}

static void test_a_job_carries_on(const World* world) {
  const Program first = start(world, SW_RESUMED_NO);
  CHECK(add_once(first, "a") == 1);
  release(first); /* Without a close, so the servers keep it. */

  const Program second = start(world, SW_RESUMED_SERVERS);
  CHECK(add_once(second, "a") == 0 && add_once(second, "b") == 1);
  sw_value* checked = NULL;
  CHECK_OK(sw_coordinator_check_copies(second.coordinator, &checked));
  CHECK(sw_value_int(sw_value_find(checked, TEXT("copies"))) ==
        kServers * sw_value_int(sw_value_find(checked, TEXT("shards"))));
  sw_value_release(checked);
  CHECK_OK(sw_coordinator_close(second.coordinator));
  release(second);

  const Program third = start(world, SW_RESUMED_CHECKPOINT);
  CHECK(add_once(third, "b") == 0 && value_of(third.total) == 2);
  sw_value* folder = NULL;
  CHECK_OK(sw_coordinator_checkpoint(third.coordinator, &folder));
  CHECK(sw_value_get_kind(folder) == SW_VALUE_STRING);
  sw_value_release(folder);
  CHECK_OK(sw_coordinator_close(third.coordinator));
  release(third);
}

int main(void) {
  static const char kToken[] = "a token for this test alone";
  const sw_credentials credentials = {
      .struct_size = sizeof credentials, .token = kToken, .token_size = sizeof kToken - 1};
  const char* const names[kServers] = {"ps:0", "ps:1"};
  World world = {0};
  sw_server* servers[kServers] = {0};
  (void)snprintf(world.folder, sizeof world.folder, "%s/job", scratch_folder());
  CHECK_OK(sw_cluster_create(&credentials, &world.cluster));
  for (int i = 0; i < kServers; ++i) {
    CHECK_OK(sw_server_create(SW_ROLE_PARAMETER_SERVER, NULL, 0, &credentials, &servers[i]));
    const char* address = sw_server_address(servers[i]);
    CHECK_OK(sw_cluster_set_member(world.cluster, SW_ROLE_PARAMETER_SERVER, names[i],
                                   strlen(names[i]), address, strlen(address)));
  }

  test_a_job_carries_on(&world);
  CHECK_OK(sw_remove_job(world.folder, strlen(world.folder)));
  release(start(&world, SW_RESUMED_NO));

  sw_cluster_release(world.cluster);
  for (int i = 0; i < kServers; ++i) sw_server_release(servers[i]);
  return 0;
}
