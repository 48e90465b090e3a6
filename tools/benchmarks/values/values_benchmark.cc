// Variable operations through the C ABI. Row operations pick 65,536 random rows of a 256 MB table,
// and their argument is the row's width in floats. Assign copies as many bytes in one piece.

#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "benchmark/benchmark.h"
#include "shardwise/variable.h"

namespace {

constexpr int64_t kLookups = 65536;
constexpr int64_t kTableElements = 64000000;

using Tensor = std::shared_ptr<sw_tensor>;
using Variable = std::shared_ptr<sw_variable>;

bool Failed(benchmark::State& state, sw_error* error) {
  if (error == nullptr) return false;
  state.SkipWithError(sw_error_message(error));
  sw_error_release(error);
  return true;
}

template <typename T>
Tensor TensorOf(benchmark::State& state, sw_dtype dtype, const std::vector<int64_t>& shape,
                const std::vector<T>& values) {
  sw_tensor* tensor = nullptr;
  Failed(state, sw_tensor_create(dtype, shape.data(), shape.size(), values.data(),
                                 values.size() * sizeof(T), &tensor));
  return {tensor, sw_tensor_release};
}

Tensor Ones(benchmark::State& state, int64_t rows, int64_t width) {
  return TensorOf(state, SW_DTYPE_FLOAT32, {rows, width}, std::vector<float>(rows * width, 1));
}

Variable Table(benchmark::State& state, int64_t rows, int64_t width) {
  sw_variable* table = nullptr;
  Failed(state,
         sw_variable_create_from_tensor(nullptr, Ones(state, rows, width).get(), nullptr, &table));
  return {table, sw_variable_release};
}

void Whole(benchmark::State& state, sw_op op, int64_t rows) {
  const Variable variable = Table(state, rows, state.range(0));
  const Tensor value = Ones(state, rows, state.range(0));
  while (state.KeepRunning()) {
    sw_error* error =
        sw_variable_run(variable.get(), nullptr, op, nullptr, value.get(), 0, nullptr);
    if (Failed(state, error)) return;
  }
  state.SetBytesProcessed(state.iterations() * rows * state.range(0) * 4);
}

void Rows(benchmark::State& state, sw_op op) {
  const int64_t width = state.range(0);
  const Variable table = Table(state, kTableElements / width, width);
  const Tensor updates = sw_op_writes(op) != 0 ? Ones(state, kLookups, width) : nullptr;
  std::mt19937_64 random(1);         // NOLINT(cert-msc51-cpp)
  std::vector<Tensor> rotation(16);  // So that the rows are not in the cache.
  for (Tensor& indices : rotation) {
    std::vector<int64_t> rows(kLookups);
    for (int64_t& row : rows) row = static_cast<int64_t>(random() % (kTableElements / width));
    indices = TensorOf(state, SW_DTYPE_INT64, {kLookups / 16, 16}, rows);
    if (updates != nullptr) indices = TensorOf(state, SW_DTYPE_INT64, {kLookups}, rows);
  }
  for (size_t i = 0; state.KeepRunning(); ++i) {
    const sw_tensor* indices = rotation[i % rotation.size()].get();
    sw_tensor* result = nullptr;
    if (Failed(state,
               sw_variable_run(table.get(), nullptr, op, indices, updates.get(), 0, &result))) {
      return;
    }
    sw_tensor_release(result);
  }
  state.SetBytesProcessed(state.iterations() * kLookups * width * 4);
}

BENCHMARK_CAPTURE(Whole, assign_add_small, SW_OP_ASSIGN_ADD, 1)->Arg(16);
BENCHMARK_CAPTURE(Whole, assign, SW_OP_ASSIGN, kLookups)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(Whole, assign_add, SW_OP_ASSIGN_ADD, kLookups)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(Rows, scatter_add, SW_OP_SCATTER_ADD)->Arg(4)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(Rows, sparse_read, SW_OP_SPARSE_READ)->Arg(4)->Arg(64)->UseRealTime();
BENCHMARK_CAPTURE(Rows, pooled_sum, SW_OP_POOLED_SUM)->Arg(64)->UseRealTime();

}  // namespace
