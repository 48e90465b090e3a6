/* Trains a table as a job with two copies, through the C ABI alone, and kills a worker and a
 * parameter server on the way. Run it again with the same folder, and it finds all the steps done.
 *
 *   tools/bazel run //examples:job -- /tmp/job
 *
 * Code does not travel from C, so the workers are this same program, started with --serve. */

#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier): for kill. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shardwise/shardwise.h"

enum { KEYS = 1000, BATCH = 50, EPOCHS = 30, FOREVER = -1 };

#define TEXT(literal) literal, sizeof(literal) - 1

static void check(sw_error* error) {
  if (error == NULL) return;
  (void)fprintf(stderr, "%s: %s\n", sw_code_name(sw_error_code(error)), sw_error_message(error));
  exit(EXIT_FAILURE);
}

/* Runs on a worker, with a batch of keys and the table. It moves each row towards its key's parity.
 * It returns its errors, since one may only mean that the step is to be tried again. */
static sw_error* step(void* unused, const sw_scope* scope, const sw_value* args, sw_value** out) {
  (void)unused;
  (void)out;
  sw_table* table = NULL;
  sw_pulled* pulled = NULL;
  sw_tensor* gradient = NULL;
  const sw_tensor* keys = sw_value_tensor(sw_value_item(args, 0));
  sw_error* error = sw_table_from_value(sw_value_item(args, 1), &table);
  const sw_lookup rows = {.struct_size = sizeof rows, .table = table, .keys = keys};
  if (!error) error = sw_pull(scope, &rows, 1, &pulled);
  if (!error) {
    const int64_t* key = sw_tensor_data(keys);
    const float* row = sw_tensor_data(sw_pulled_value(pulled, 0));
    const int64_t shape[] = {BATCH, 1};
    float errors[BATCH];
    for (int i = 0; i < BATCH; ++i) errors[i] = row[i] - (float)(key[i] % 2);
    error = sw_tensor_create(SW_DTYPE_FLOAT32, shape, 2, errors, sizeof errors, &gradient);
  }
  if (!error) error = sw_pulled_push(pulled, scope, (const sw_tensor* const*)&gradient, 1);
  sw_tensor_release(gradient);
  sw_pulled_release(pulled);
  sw_table_release(table);
  return error;
}

static void serve(void) {
  sw_function* function;
  sw_server* server;
  uint8_t stopped;
  check(sw_function_create(TEXT("step"), step, NULL, NULL, &function));
  check(sw_register_function(TEXT("step"), function));
  check(sw_server_create(SW_ROLE_FROM_ENV, NULL, 0, NULL, &server));
  check(sw_server_run(server, FOREVER, &stopped));
  sw_server_release(server);
  sw_function_release(function);
}

/* Queues a step for each batch that has not counted under the name "train". */
static void schedule_steps(sw_coordinator* coordinator, const sw_table* table) {
  sw_dataset *keys, *shuffled, *epochs, *batches;
  check(sw_dataset_range(0, KEYS, 1, &keys));
  check(sw_dataset_shuffle(keys, 0, 0, &shuffled));
  check(sw_dataset_repeat(shuffled, EPOCHS, &epochs));
  check(sw_dataset_batch(epochs, BATCH, 1, &batches));
  const sw_per_worker_dataset_options shared = {.struct_size = sizeof shared, .shard = 1};
  const sw_schedule_options named = {
      .struct_size = sizeof named, .discard_results = 1, .name = "train", .name_size = 5};
  sw_per_worker_values* on_workers;
  sw_function* function;
  sw_value *leaf, *args, *results;
  check(sw_coordinator_create_per_worker_dataset(coordinator, batches, &shared, &on_workers));
  check(sw_function_from_name(TEXT("step"), &function));
  check(sw_table_to_value(table, &leaf));
  check(sw_value_create_tuple((const sw_value* const*)&leaf, 1, &args));
  check(sw_coordinator_map(coordinator, function, on_workers, args, &named, FOREVER, &results));
  sw_value_release(results);
  sw_value_release(args);
  sw_value_release(leaf);
  sw_function_release(function);
  sw_per_worker_values_release(on_workers);
  sw_dataset_release(batches);
  sw_dataset_release(epochs);
  sw_dataset_release(shuffled);
  sw_dataset_release(keys);
}

/* The workers come first among the members, and the servers last. */
static void kill_first_and_last(const sw_cluster* cluster) {
  sw_value* members;
  check(sw_cluster_members(cluster, &members));
  const size_t last = sw_value_count(members) - 1;
  for (size_t i = 0; i <= last; i += last) {
    const int64_t pid = sw_value_int(sw_value_find(sw_value_item(members, i), TEXT("pid")));
    if (pid > 0) (void)kill((int)pid, SIGKILL);
  }
  sw_value_release(members);
}

static int64_t train(const sw_cluster* cluster, const char* folder) {
  const sw_coordinator_options job = {
      .struct_size = sizeof job, .job = folder, .job_size = strlen(folder), .replicas = 2};
  sw_coordinator* coordinator;
  sw_value *adagrad, *status;
  sw_table* table;
  uint8_t done;
  check(sw_coordinator_create(cluster, &job, &coordinator));
  check(sw_optimizer_adagrad(0.5, 1e-10, 0, 0, &adagrad));
  const sw_table_options users = {
      .struct_size = sizeof users, .name = "users", .name_size = 5, .optimizer = adagrad};
  check(sw_coordinator_create_table(coordinator, 1, 0, &users, &table));
  schedule_steps(coordinator, table);
  kill_first_and_last(cluster);
  check(sw_coordinator_show_progress(coordinator, 1));
  check(sw_coordinator_join(coordinator, FOREVER, &done));
  check(sw_coordinator_show_progress(coordinator, 0));

  check(sw_table_status(table, NULL, &status));
  const int64_t steps = sw_value_int(sw_value_find(status, TEXT("steps")));
  const int is_new = sw_coordinator_resumed(coordinator) == SW_RESUMED_NO;
  printf("%s job: %lld steps have counted\n", is_new ? "a new" : "a resumed", (long long)steps);
  check(sw_coordinator_close(coordinator)); /* It takes the last checkpoint. */
  sw_value_release(status);
  sw_table_release(table);
  sw_value_release(adagrad);
  sw_coordinator_release(coordinator);
  return steps;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    (void)fputs("usage: job FOLDER\n", stderr);
    return EXIT_FAILURE;
  }
  if (strcmp(argv[1], "--serve") == 0) {
    serve();
    return EXIT_SUCCESS;
  }
  const char* const command[] = {argv[0], "--serve"};
  const sw_local_cluster_options local = {.struct_size = sizeof local,
                                          .workers = 2,
                                          .parameter_servers = 2,
                                          .worker_command = command,
                                          .worker_command_count = 2};
  sw_cluster* cluster;
  uint8_t ready;
  check(sw_cluster_start_local(&local, &cluster));
  check(sw_cluster_wait_ready(cluster, FOREVER, &ready));
  const int64_t steps = train(cluster, argv[1]);
  sw_cluster_release(cluster);
  return steps == EPOCHS * KEYS / BATCH ? EXIT_SUCCESS : EXIT_FAILURE;
}
