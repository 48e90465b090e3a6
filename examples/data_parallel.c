/* Data-parallel training: fits a linear model on four replicas, and checks that one device alone
 * ends with the same weights.
 *
 *   tools/bazel run //examples:data_parallel
 *
 * Each replica holds a quarter of the rows and its own copy of the weights. An all-reduce averages
 * the gradients, so every copy takes the same step. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shardwise/shardwise.h"

enum { ROWS = 256, FEATURES = 3, STEPS = 200, MAX_REPLICAS = 4 };
static const double LEARNING_RATE = 0.5;
static const double TRUE_WEIGHTS[FEATURES] = {2.0, -3.0, 0.5};
static const int64_t WEIGHTS_SHAPE[] = {FEATURES};

typedef struct {
  double features[FEATURES];
  double target;
} Row;

static void check(sw_error* error) {
  if (error == NULL) return;
  (void)fprintf(stderr, "%s: %s\n", sw_code_name(sw_error_code(error)), sw_error_message(error));
  exit(EXIT_FAILURE);
}

/* In a replica's scope, `weights` is that replica's copy. */
static void read_weights(const sw_variable* weights, const sw_scope* scope, double w[FEATURES]) {
  sw_tensor* value;
  check(sw_variable_run(weights, scope, SW_OP_READ_VALUE, NULL, NULL, 0, &value));
  check(sw_tensor_read(value, w, FEATURES * sizeof w[0]));
  sw_tensor_release(value);
}

/* The step that gradient descent on the mean squared error of `rows` would take. */
static sw_tensor* local_step(const Row* rows, int64_t count, const double w[FEATURES]) {
  double step[FEATURES] = {0};
  for (int64_t r = 0; r < count; ++r) {
    double error = -rows[r].target;
    for (int f = 0; f < FEATURES; ++f) error += w[f] * rows[r].features[f];
    for (int f = 0; f < FEATURES; ++f) {
      step[f] += LEARNING_RATE * error * rows[r].features[f] / (double)count;
    }
  }
  sw_tensor* tensor;
  check(sw_tensor_create(SW_DTYPE_FLOAT64, WEIGHTS_SHAPE, 1, step, sizeof step, &tensor));
  return tensor;
}

/* What every replica runs. Its one argument is its shard of the rows. */
static sw_error* train_replica(void* weights, const sw_scope* scope, const sw_value* args,
                               sw_value** no_result) {
  const sw_tensor* shard = sw_value_tensor(sw_value_item(args, 0));
  const sw_collective_options mean = {.struct_size = sizeof mean, .reduction = SW_REDUCTION_MEAN};
  (void)no_result;
  sw_replica* replica = NULL;
  sw_error* error = sw_enclosing_tpu_context(scope, &replica);
  for (int i = 0; i < STEPS && error == NULL; ++i) {
    double w[FEATURES];
    read_weights(weights, scope, w);
    sw_tensor* mine = local_step(sw_tensor_data(shard), sw_tensor_shape(shard)[0], w);
    sw_tensor* step = NULL;
    error = sw_replica_collective(replica, SW_COLLECTIVE_ALL_REDUCE, mine, &mean, &step);
    if (!error) error = sw_variable_run(weights, scope, SW_OP_ASSIGN_SUB, NULL, step, 0, NULL);
    sw_tensor_release(step);
    sw_tensor_release(mine);
  }
  sw_replica_release(replica);
  return error; /* If this replica failed, the others are told. */
}

/* Zeros, with a copy on each of the first `count` devices. */
static sw_variable* create_weights(int count) {
  sw_variable* copies[MAX_REPLICAS];
  for (int i = 0; i < count; ++i) {
    char device[32];
    (void)snprintf(device, sizeof device, "CPU:%d", i);
    const sw_variable_options options = {
        .struct_size = sizeof options, .device = device, .device_size = strlen(device)};
    check(sw_variable_create(NULL, SW_DTYPE_FLOAT64, WEIGHTS_SHAPE, 1, NULL, &options, &copies[i]));
  }
  sw_variable* weights;
  check(sw_variable_create_distributed(NULL, (const sw_variable**)copies, count, 0, &weights));
  for (int i = 0; i < count; ++i) sw_variable_release(copies[i]);
  return weights;
}

/* The arguments of train_replica: `rows`, sharded over the mesh. */
static sw_value* shard_rows(const sw_tensor* rows, const sw_mesh* mesh) {
  sw_layout* layout;
  sw_dtensor* sharded;
  sw_value* leaf;
  sw_value* inputs;
  check(sw_layout_create_batch_sharded(mesh, "batch", strlen("batch"), 2, 0, &layout));
  check(sw_dtensor_from_array(rows, layout, 0, &sharded));
  check(sw_dtensor_to_value(sharded, &leaf));
  check(sw_value_create_tuple((const sw_value**)&leaf, 1, &inputs));
  sw_value_release(leaf);
  sw_dtensor_release(sharded);
  sw_layout_release(layout);
  return inputs;
}

static void train(const sw_tensor* rows, const char* mesh_text, double w[FEATURES]) {
  sw_mesh* mesh;
  check(sw_mesh_parse(mesh_text, strlen(mesh_text), &mesh));
  sw_variable* weights = create_weights((int)sw_mesh_size(mesh));
  sw_value* inputs = shard_rows(rows, mesh);
  sw_function* function;
  sw_value* results;
  check(sw_function_create(NULL, 0, train_replica, weights, NULL, &function));
  check(sw_replicate(NULL, function, mesh, inputs, &results));
  read_weights(weights, NULL, w);
  printf("%s: weights %.9f %.9f %.9f\n", mesh_text, w[0], w[1], w[2]);

  sw_value_release(results);
  sw_function_release(function);
  sw_value_release(inputs);
  sw_variable_release(weights);
  sw_mesh_release(mesh);
}

int main(void) {
  /* Noise in the targets gives each shard another optimum, so only real averaging can pass. */
  static Row rows[ROWS];
  for (int r = 0; r < ROWS; ++r) {
    rows[r].target = 0.1 * sin(7.0 * r * r);
    for (int f = 0; f < FEATURES; ++f) {
      rows[r].features[f] = sin((f + 1.0) * r);
      rows[r].target += TRUE_WEIGHTS[f] * rows[r].features[f];
    }
  }
  const int64_t shape[] = {ROWS, FEATURES + 1};
  sw_tensor* table;
  check(sw_tensor_create(SW_DTYPE_FLOAT64, shape, 2, rows, sizeof rows, &table));

  double together[FEATURES];
  double alone[FEATURES];
  train(table, "batch=4", together);
  train(table, "batch=1", alone);
  sw_tensor_release(table);

  for (int f = 0; f < FEATURES; ++f) {
    if (!(fabs(together[f] - alone[f]) < 1e-12 && fabs(together[f] - TRUE_WEIGHTS[f]) < 0.05)) {
      (void)fprintf(stderr, "weight %d is wrong\n", f);
      return EXIT_FAILURE;
    }
  }
  puts("Four replicas match one device.");
  return EXIT_SUCCESS;
}
