/* Data-parallel training on four PJRT devices, with the step written in StableHLO.
 *
 *   pjrt_training path/to/xla_cpu_pjrt.so
 *
 * Each replica holds a quarter of the samples and a copy of the weights. The program sums their
 * gradients with an all-reduce and updates the weights in place, so only the loss reaches the host.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shardwise/shardwise.h"

enum { DEVICES = 4, SAMPLES = 32, FEATURES = 3, STEPS = 200 };

/* (weights, x, y) -> (new weights, the replica's squared error). */
static const char step_code[] =
    "func.func @main(%w: tensor<3xf32> {tf.aliasing_output = 0 : i32},\n"
    "                %x: tensor<8x3xf32>, %y: tensor<8xf32>) -> (tensor<3xf32>, tensor<f32>) {\n"
    "  %fit = stablehlo.dot %x, %w : (tensor<8x3xf32>, tensor<3xf32>) -> tensor<8xf32>\n"
    "  %error = stablehlo.subtract %fit, %y : tensor<8xf32>\n"
    "  %loss = stablehlo.dot %error, %error : (tensor<8xf32>, tensor<8xf32>) -> tensor<f32>\n"
    "  %own = stablehlo.dot %error, %x : (tensor<8xf32>, tensor<8x3xf32>) -> tensor<3xf32>\n"
    "  %gradient = \"stablehlo.all_reduce\"(%own) ({\n"
    "    ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "      %sum = stablehlo.add %a, %b : tensor<f32>\n"
    "      stablehlo.return %sum : tensor<f32>\n"
    "  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}\n"
    "      : (tensor<3xf32>) -> tensor<3xf32>\n"
    "  %rate = stablehlo.constant dense<0.02> : tensor<3xf32>\n"
    "  %step = stablehlo.multiply %gradient, %rate : tensor<3xf32>\n"
    "  %new = stablehlo.subtract %w, %step : tensor<3xf32>\n"
    "  return %new, %loss : tensor<3xf32>, tensor<f32>\n"
    "}\n";

static const float truth[FEATURES] = {2, -3, 0.5F};

static void check(sw_error* error) {
  if (error == NULL) return;
  (void)fprintf(stderr, "%s: %s\n", sw_code_name(sw_error_code(error)), sw_error_message(error));
  exit(EXIT_FAILURE);
}

/* Gives a mesh of the plug-in's first four devices, and a scope that mirrors variables on them. */
static void open_devices(const char* plugin, sw_mesh** mesh, sw_scope** mirrored) {
  const char* const option = "cpu_device_count"; /* Other plug-ins have other options. */
  const char* const dim = "data";
  const int64_t size = DEVICES;
  const char* devices[DEVICES];
  sw_value* count = NULL;
  sw_value* options = NULL;
  sw_value* names = NULL;
  check(sw_value_create_int(DEVICES, &count));
  check(sw_value_create_dict(&option, NULL, (const sw_value* const[]){count}, 1, &options));
  check(sw_load_pjrt_plugin(plugin, strlen(plugin), options, &names));
  for (size_t i = 0; i < DEVICES; ++i) devices[i] = sw_value_data(sw_value_item(names, i), NULL);
  check(sw_mesh_create(&dim, NULL, &size, 1, devices, NULL, DEVICES, NULL, 0, mesh));
  check(sw_scope_with_mirrored_variables(NULL, devices, NULL, DEVICES, 0, mirrored));
  sw_value_release(names);
  sw_value_release(options);
  sw_value_release(count);
}

/* Shares out the rows of a vector or a matrix among the devices. */
static sw_value* shard_rows(const sw_mesh* mesh, const float* data, size_t size, int32_t rank) {
  const int64_t shape[] = {SAMPLES, FEATURES};
  sw_tensor* array = NULL;
  sw_layout* layout = NULL;
  sw_dtensor* sharded = NULL;
  sw_value* value = NULL;
  check(sw_tensor_create(SW_DTYPE_FLOAT32, shape, (size_t)rank, data, size, &array));
  check(sw_layout_create_batch_sharded(mesh, "data", strlen("data"), rank, 0, &layout));
  check(sw_dtensor_from_array(array, layout, 0, &sharded));
  check(sw_dtensor_to_value(sharded, &value));
  sw_dtensor_release(sharded);
  sw_layout_release(layout);
  sw_tensor_release(array);
  return value;
}

/* (weights, x, y), where y is exactly x times the true weights. */
static sw_value* make_inputs(const sw_mesh* mesh, const sw_variable* weights) {
  float x[SAMPLES][FEATURES];
  float y[SAMPLES] = {0};
  for (int i = 0; i < SAMPLES; ++i) {
    for (int j = 0; j < FEATURES; ++j) {
      x[i][j] = (float)((i * (2 * j + 3) + i * i * j) % 11 - 5) / 5;
      y[i] += x[i][j] * truth[j];
    }
  }
  sw_value* items[] = {NULL, shard_rows(mesh, x[0], sizeof x, 2), shard_rows(mesh, y, sizeof y, 1)};
  sw_value* inputs = NULL;
  check(sw_variable_to_value(weights, &items[0]));
  check(sw_value_create_tuple((const sw_value* const*)items, 3, &inputs));
  for (int i = 0; i < 3; ++i) sw_value_release(items[i]);
  return inputs;
}

static void train(const sw_mesh* mesh, const sw_value* inputs) {
  const int64_t updated = 0;
  const sw_program_options options = {
      .struct_size = sizeof options, .updates = &updated, .num_updates = 1};
  sw_program* step = NULL;
  check(sw_program_create(step_code, strlen(step_code), &options, &step));
  for (int i = 0; i < STEPS; ++i) {
    sw_value* results = NULL;
    float loss = 0;
    check(sw_program_replicate(step, NULL, mesh, inputs, &results));
    for (size_t replica = 0; replica < DEVICES; ++replica) {
      const sw_value* own = sw_value_item(sw_value_item(results, replica), 0);
      loss += *(const float*)sw_tensor_data(sw_value_tensor(own)) / SAMPLES;
    }
    if (i % 50 == 0) printf("step %3d: loss %.6f\n", i, loss);
    sw_value_release(results);
  }
  sw_program_release(step);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    (void)fprintf(stderr, "usage: %s PLUGIN\n", argv[0]);
    return 2;
  }
  const int64_t features = FEATURES;
  sw_mesh* mesh = NULL;
  sw_scope* mirrored = NULL;
  sw_variable* weights = NULL;
  open_devices(argv[1], &mesh, &mirrored);
  check(sw_variable_create(mirrored, SW_DTYPE_FLOAT32, &features, 1, NULL, NULL, &weights));
  sw_value* inputs = make_inputs(mesh, weights);
  train(mesh, inputs);

  sw_tensor* learned = NULL;
  float squared_error = 0;
  check(sw_variable_reduce(weights, NULL, SW_AGGREGATION_MEAN, &learned));
  const float* w = sw_tensor_data(learned);
  printf("weights: %.3f %.3f %.3f\n", w[0], w[1], w[2]);
  for (int j = 0; j < FEATURES; ++j) squared_error += (w[j] - truth[j]) * (w[j] - truth[j]);

  sw_tensor_release(learned);
  sw_value_release(inputs);
  sw_variable_release(weights);
  sw_scope_release(mirrored);
  sw_mesh_release(mesh);
  return squared_error < 1e-6F ? EXIT_SUCCESS : EXIT_FAILURE;
}
