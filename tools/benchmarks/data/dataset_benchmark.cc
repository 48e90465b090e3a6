// Shuffled batches of 256 through the C ABI, beside a memcpy of as many bytes in order. The
// arguments are the number of rows and the bytes in a row.

#include <cstdint>
#include <cstring>
#include <vector>

#include "benchmark/benchmark.h"
#include "shardwise/dataset.h"

namespace {

constexpr int64_t kBatch = 256;

void Report(benchmark::State& state) {
  state.SetItemsProcessed(state.iterations() * kBatch);
  state.SetBytesProcessed(state.iterations() * kBatch * state.range(1));
}

void ShuffledBatches(benchmark::State& state) {
  const int64_t shape[] = {state.range(0), state.range(1)};
  const std::vector<char> bytes(shape[0] * shape[1], 1);
  sw_tensor* table = nullptr;
  sw_value* nest = nullptr;
  sw_dataset* stages[4] = {};
  sw_iterator* batches = nullptr;
  sw_error* error =
      sw_tensor_wrap(SW_DTYPE_UINT8, shape, 2, nullptr, bytes.data(), 1, nullptr, nullptr, &table);
  if (error == nullptr) error = sw_value_create_tensor(table, &nest);
  if (error == nullptr) error = sw_dataset_from_numpy(nest, &stages[0]);
  if (error == nullptr) error = sw_dataset_shuffle(stages[0], 0, 0, &stages[1]);
  if (error == nullptr) error = sw_dataset_repeat(stages[1], -1, &stages[2]);
  if (error == nullptr) error = sw_dataset_batch(stages[2], kBatch, 0, &stages[3]);
  if (error == nullptr) error = sw_dataset_iterate(stages[3], &batches);
  while (error == nullptr && state.KeepRunning()) {
    sw_value* batch = nullptr;
    error = sw_iterator_next(batches, nullptr, &batch);
    sw_value_release(batch);
  }
  if (error != nullptr) state.SkipWithError(sw_error_message(error));
  Report(state);
  sw_error_release(error);
  sw_iterator_release(batches);
  for (sw_dataset* stage : stages) sw_dataset_release(stage);
  sw_value_release(nest);
  sw_tensor_release(table);
}

void MemcpyInOrder(benchmark::State& state) {
  const std::vector<char> table(state.range(0) * state.range(1), 1);
  std::vector<char> batch(kBatch * state.range(1));
  size_t at = 0;
  while (state.KeepRunning()) {
    if (at + batch.size() > table.size()) at = 0;
    std::memcpy(batch.data(), &table[at], batch.size());
    benchmark::DoNotOptimize(batch.data());
    benchmark::ClobberMemory();
    at += batch.size();
  }
  Report(state);
}

constexpr auto kTables = [](auto* benchmark) {
  benchmark->Args({60'000, 784})->Args({600'000, 784})->Args({60'000, 8})->Args({6'000, 16'384});
  benchmark->UseRealTime();
};

BENCHMARK(ShuffledBatches)->Apply(kTables);
BENCHMARK(MemcpyInOrder)->Apply(kTables);

}  // namespace
