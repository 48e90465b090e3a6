/* A factorization machine (Rendle, 2010) that learns who clicks on what, through the C ABI alone.
 *
 *   tools/bazel run //examples:factorization_machine
 *
 * Each field of an example has a 64-bit key. A key has a weight in one table and a vector in
 * another, and the logit is a bias, plus the weights, plus the dot product of each pair of vectors.
 * A step pulls all three, works out their gradients, and pushes those. Given a coordinator's
 * tables, the same step would run on a cluster. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "shardwise/shardwise.h"

enum { USER, ITEM, HOUR, FIELDS };
enum { BIAS, WEIGHTS, VECTORS, PARTS };
enum { RANK = 8, BATCH = 128, STEPS = 600 };

typedef struct {
  sw_variable* bias;
  sw_table* weights;
  sw_table* vectors;
} Model;

typedef struct {
  int64_t keys[BATCH][FIELDS];
  float clicked[BATCH];
} Batch;

static void check(sw_error* error) {
  if (error == NULL) return;
  (void)fprintf(stderr, "%s: %s\n", sw_code_name(sw_error_code(error)), sw_error_message(error));
  exit(EXIT_FAILURE);
}

/* Borrows `data`. */
static sw_tensor* tensor_of(sw_dtype dtype, const int64_t* shape, size_t rank, const void* data) {
  sw_tensor* tensor;
  check(sw_tensor_wrap(dtype, shape, rank, NULL, data, 1, NULL, NULL, &tensor));
  return tensor;
}

static Model make_model(void) {
  Model model;
  sw_value *ftrl, *adagrad, *zero;
  check(sw_optimizer_ftrl(0.05, 0.01, 0, 0.1, &ftrl));
  check(sw_optimizer_adagrad(0.1, 1e-10, 0, 0, &adagrad));
  check(sw_value_create_float(0, &zero));
  const sw_variable_options bias = {.struct_size = sizeof bias, .optimizer = adagrad};
  const sw_table_options weights = {
      .struct_size = sizeof weights, .optimizer = ftrl, .initializer = zero};
  /* A key that is seen only once gets no vector. */
  const sw_table_options vectors = {
      .struct_size = sizeof vectors, .optimizer = adagrad, .min_count = 2};
  check(sw_variable_create(NULL, SW_DTYPE_FLOAT32, NULL, 0, NULL, &bias, &model.bias));
  check(sw_table_create(1, &weights, &model.weights));
  check(sw_table_create(RANK, &vectors, &model.vectors));
  sw_value_release(zero);
  sw_value_release(adagrad);
  sw_value_release(ftrl);
  return model;
}

/* Users click on the items of their own half. No weight can tell that, but a pair of vectors can.
 */
static void make_batch(uint64_t* random, Batch* batch) {
  static const uint64_t SIZES[FIELDS] = {400, 100, 24};
  for (int i = 0; i < BATCH; ++i) {
    int64_t* keys = batch->keys[i];
    for (int field = 0; field < FIELDS; ++field) {
      *random = *random * 6364136223846793005U + 1442695040888963407U;
      keys[field] = ((int64_t)field << 56) + (int64_t)((*random >> 33) % SIZES[field]);
    }
    batch->clicked[i] = keys[USER] % 2 == keys[ITEM] % 2;
  }
}

/* Learns from a batch, and returns the share of it that the model got right beforehand. */
static double train_step(const Model* model, const Batch* batch) {
  const int64_t shape[] = {BATCH, FIELDS, RANK};
  const int64_t pooled_shape[] = {BATCH, 1};
  sw_tensor* keys = tensor_of(SW_DTYPE_INT64, shape, 2, batch->keys);
  const sw_lookup lookups[PARTS] = {
      [BIAS] = {.struct_size = sizeof(sw_lookup), .variable = model->bias},
      [WEIGHTS] = {.struct_size = sizeof(sw_lookup),
                   .table = model->weights,
                   .keys = keys,
                   .pooling = SW_POOLING_SUM},
      [VECTORS] = {.struct_size = sizeof(sw_lookup), .table = model->vectors, .keys = keys}};
  sw_pulled* pulled;
  check(sw_pull(NULL, lookups, PARTS, &pulled));
  const float* bias = sw_tensor_data(sw_pulled_value(pulled, BIAS));
  const float* weights = sw_tensor_data(sw_pulled_value(pulled, WEIGHTS));
  float (*vectors)[FIELDS][RANK] = sw_tensor_data(sw_pulled_value(pulled, VECTORS));

  float bias_gradient = 0, errors[BATCH], vector_gradients[BATCH][FIELDS][RANK];
  int right = 0;
  for (int i = 0; i < BATCH; ++i) {
    /* The sum over pairs is half of the square of the sum, less the squares. */
    float sum[RANK] = {0}, logit = *bias + weights[i];
    for (int k = 0; k < RANK; ++k) {
      for (int field = 0; field < FIELDS; ++field) {
        sum[k] += vectors[i][field][k];
        logit -= vectors[i][field][k] * vectors[i][field][k] / 2;
      }
      logit += sum[k] * sum[k] / 2;
    }
    right += (logit > 0) == (batch->clicked[i] > 0);
    errors[i] = 1 / (1 + expf(-logit)) - batch->clicked[i];
    bias_gradient += errors[i];
    for (int field = 0; field < FIELDS; ++field) {
      for (int k = 0; k < RANK; ++k) {
        vector_gradients[i][field][k] = errors[i] * (sum[k] - vectors[i][field][k]);
      }
    }
  }

  sw_tensor* gradients[PARTS] = {
      [BIAS] = tensor_of(SW_DTYPE_FLOAT32, NULL, 0, &bias_gradient),
      [WEIGHTS] = tensor_of(SW_DTYPE_FLOAT32, pooled_shape, 2, errors),
      [VECTORS] = tensor_of(SW_DTYPE_FLOAT32, shape, 3, vector_gradients)};
  check(sw_pulled_push(pulled, NULL, (const sw_tensor* const*)gradients, PARTS));
  for (int part = 0; part < PARTS; ++part) sw_tensor_release(gradients[part]);
  sw_pulled_release(pulled);
  sw_tensor_release(keys);
  return (double)right / BATCH;
}

int main(void) {
  const Model model = make_model();
  uint64_t random = 1;
  double accuracy = 0;
  for (int step = 1; step <= STEPS; ++step) {
    Batch batch;
    make_batch(&random, &batch);
    accuracy = train_step(&model, &batch);
    if (step == 1 || step % 100 == 0) printf("step %d: accuracy %.0f%%\n", step, 100 * accuracy);
  }
  sw_value* status;
  check(sw_table_status(model.vectors, NULL, &status));
  printf("%lld keys have a vector\n", (long long)sw_value_int(sw_value_find(status, "rows", 4)));
  sw_value_release(status);
  sw_table_release(model.vectors);
  sw_table_release(model.weights);
  sw_variable_release(model.bias);
  return accuracy > 0.95 ? EXIT_SUCCESS : EXIT_FAILURE;
}
