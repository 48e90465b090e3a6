// Pack, gather, relayout and random values through the C ABI, beside the machine's limits: memcpy,
// and a streaming copy of contiguous memory on every thread. The argument is the size in MiB.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "benchmark/benchmark.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/block.h"
#include "shardwise/dtensor.h"
#include "shardwise/random.h"

namespace {

template <typename Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

// Calls a function whose last parameter is `out`, and owns the result.
template <typename Handle, typename Function, typename... Arguments>
Owned<Handle> Make(void (*release)(Handle*), Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  if (const sw_error* error = function(arguments..., &handle)) {
    (void)std::fprintf(stderr, "%s\n", sw_error_message(error));
    std::abort();
  }
  return {handle, release};
}

Owned<sw_layout> LayoutOf(const std::string& spec) {
  const char* const dims[] = {"x", "y"};
  const int64_t sizes[] = {2, 4};
  const auto mesh =
      Make(sw_mesh_release, sw_mesh_create, dims, nullptr, sizes, 2, nullptr, nullptr, 0, "", 0);
  return Make(sw_layout_release, sw_layout_parse, mesh.get(), spec.data(), spec.size(), 0);
}

Owned<sw_random> Generator(sw_distribution distribution, sw_dtype dtype = SW_DTYPE_FLOAT32) {
  const int64_t seed[] = {1, 2};
  return Make(sw_random_release, sw_random_create, distribution, dtype, seed, 2, nullptr, nullptr);
}

int64_t Bytes(const benchmark::State& state) { return state.range(0) << 20; }

// Random floats, so that every page is really there.
Owned<sw_tensor> Matrix(int64_t bytes, int64_t columns) {
  const int64_t shape[] = {bytes / 4 / columns, columns};
  return Make(sw_tensor_release, sw_random_tensor, Generator(SW_DISTRIBUTION_UNIFORM).get(), shape,
              2);
}

Owned<sw_dtensor> Packed(const Owned<sw_tensor>& array, const Owned<sw_layout>& layout) {
  return Make(sw_dtensor_release, sw_dtensor_from_array, array.get(), layout.get(), 0);
}

template <typename Operation>
void Measure(benchmark::State& state, int64_t bytes, Operation operation) {
  for (int i = 0; i < 2; ++i) operation();  // Fills the buffer pool.
  while (state.KeepRunning()) operation();
  state.SetBytesProcessed(state.iterations() * bytes);
}

void Memcpy(benchmark::State& state) {
  const auto from = Matrix(Bytes(state), 1);
  const auto to = Matrix(Bytes(state), 1);
  Measure(state, Bytes(state), [&] {
    std::memcpy(sw_tensor_data(to.get()), sw_tensor_data(from.get()), Bytes(state));
    benchmark::ClobberMemory();
  });
}

void StreamingCopy(benchmark::State& state) {
  const auto from = Matrix(Bytes(state), 1);
  const auto to = Matrix(Bytes(state), 1);
  const auto* const src = static_cast<const char*>(sw_tensor_data(from.get()));
  auto* const dst = static_cast<char*>(sw_tensor_data(to.get()));
  Measure(state, Bytes(state), [&] {
    shardwise::ParallelFor(Bytes(state), 1 << 17, [&](int64_t begin, int64_t end) {
      shardwise::StreamBlock({src + begin, dst + begin, end - begin, {}, {}});
      shardwise::FinishStreaming();
    });
  });
}

void Pack(benchmark::State& state, int64_t columns, const char* spec) {
  const auto array = Matrix(Bytes(state), columns);
  const auto layout = LayoutOf(spec);
  Measure(state, Bytes(state), [&] { Packed(array, layout); });
}

void PackSmall(benchmark::State& state) {
  const auto array = Matrix(1024, 16);
  const auto layout = LayoutOf("x,y");
  Measure(state, 1024, [&] { Packed(array, layout); });
}

void Gather(benchmark::State& state, int64_t columns, const char* spec) {
  const auto tensor = Packed(Matrix(Bytes(state), columns), LayoutOf(spec));
  Measure(state, Bytes(state),
          [&] { Make(sw_tensor_release, sw_dtensor_to_array, tensor.get(), nullptr); });
}

void Relayout(benchmark::State& state) {
  const auto rows = Packed(Matrix(Bytes(state), 4096), LayoutOf("x+y,-"));
  const auto columns = LayoutOf("-,x+y");
  Measure(state, Bytes(state), [&] {
    Make(sw_dtensor_release, sw_dtensor_relayout, rows.get(), nullptr, columns.get(), 0);
  });
}

void Random(benchmark::State& state, sw_distribution distribution, sw_dtype dtype) {
  const auto random = Generator(distribution, dtype);
  const int64_t count = Bytes(state) / static_cast<int64_t>(sw_dtype_size(dtype));
  Measure(state, Bytes(state),
          [&] { Make(sw_tensor_release, sw_random_tensor, random.get(), &count, 1); });
}

constexpr auto kOneSize = [](auto* benchmark) {
  benchmark->Arg(64)->UseRealTime()->Unit(benchmark::kMillisecond);
  benchmark->ComputeStatistics("best", [](const std::vector<double>& times) {
    return *std::min_element(times.begin(), times.end());
  });
};

// The largest size is past the buffer pool's default limit.
constexpr auto kGrowing = [](auto* benchmark) { kOneSize(benchmark->Arg(6)->Arg(640)); };

BENCHMARK(Memcpy)->Apply(kOneSize);
BENCHMARK(StreamingCopy)->Apply(kGrowing);
BENCHMARK_CAPTURE(Pack, 2d, 4096, "x,y")->Apply(kGrowing);
BENCHMARK_CAPTURE(Pack, inner, 8, "-,x+y")->Apply(kOneSize);
BENCHMARK(PackSmall);
BENCHMARK_CAPTURE(Gather, 2d, 4096, "x,y")->Apply(kGrowing);
BENCHMARK_CAPTURE(Gather, inner, 8, "-,x+y")->Apply(kOneSize);
BENCHMARK(Relayout)->Apply(kGrowing);
BENCHMARK_CAPTURE(Random, uniform, SW_DISTRIBUTION_UNIFORM, SW_DTYPE_FLOAT32)->Apply(kOneSize);
BENCHMARK_CAPTURE(Random, normal, SW_DISTRIBUTION_NORMAL, SW_DTYPE_FLOAT32)->Apply(kOneSize);
BENCHMARK_CAPTURE(Random, truncated, SW_DISTRIBUTION_TRUNCATED_NORMAL, SW_DTYPE_FLOAT32)
    ->Apply(kOneSize);
BENCHMARK_CAPTURE(Random, normal_bfloat16, SW_DISTRIBUTION_NORMAL, SW_DTYPE_BFLOAT16)
    ->Apply(kOneSize);

}  // namespace
