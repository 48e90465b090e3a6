// How planning grows from 8 to 4,096 devices. Time should follow the overlaps, so it is linear in
// the devices for everything here but listing a whole all-to-all, which has devices^2 of them.

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "cc/layout/plan/plan.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

constexpr int64_t kExtent = 1 << 16;

Layout Parse(int64_t x, int64_t y, absl::string_view spec) {
  return ParseLayout(spec, ParseMesh(absl::StrCat("x=", x, ",y=", y)).value()).value();
}

// Plans with a new shape each time, so that no plan is remembered, and then runs `use`.
template <typename Use>
void TimePlanning(benchmark::State& state, const Layout& source, const Layout& target, Use use) {
  int64_t depth = 0;
  while (state.KeepRunning()) {
    use(ReshardPlan::Create({kExtent, kExtent, ++depth}, source, target).value());
  }
  state.SetComplexityN(state.range(0));
}

void VisitAll(const ReshardPlan& plan) {
  const absl::Status status = plan.ForEachTransfer([](const Transfer& transfer) {
    benchmark::DoNotOptimize(&transfer);
    return absl::OkStatus();
  });
  benchmark::DoNotOptimize(&status);
}

// Rows to fewer, uneven rows: about two overlaps a device.
void AllTransfersOfAResize(benchmark::State& state) {
  const int64_t n = state.range(0);
  TimePlanning(state, Parse(n, 1, "x,-,-"), Parse(n - 1, 1, "x~balanced,-,-"), VisitAll);
}

// Tensor parallelism from 8 ways to 4, the rest being replicas: two overlaps a device.
void AllTransfersOfATensorParallelChange(benchmark::State& state) {
  const int64_t n = state.range(0);
  TimePlanning(state, Parse(n / 8, 8, "y,-,-"), Parse(n / 4, 4, "y,-,-"), VisitAll);
}

void CostOfAnAllToAll(benchmark::State& state) {
  const int64_t n = state.range(0);
  TimePlanning(state, Parse(n, 1, "x,-,-"), Parse(n, 1, "-,x,-"),
               [](const ReshardPlan& plan) { benchmark::DoNotOptimize(plan.Cost(4).value()); });
}

void OnePositionOfAnAllToAll(benchmark::State& state) {
  const int64_t n = state.range(0);
  TimePlanning(state, Parse(n, 1, "x,-,-"), Parse(n, 1, "-,x,-"), [](const ReshardPlan& plan) {
    benchmark::DoNotOptimize(plan.TransfersOf(3).value().size());
  });
}

void AllTransfersOfAnAllToAll(benchmark::State& state) {
  const int64_t n = state.range(0);
  TimePlanning(state, Parse(n, 1, "x,-,-"), Parse(n, 1, "-,x,-"), VisitAll);
}

void RememberedPlan(benchmark::State& state) {
  const Layout layout = Parse(2, 4, "x,y");
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(ReshardPlan::Create({16, 16}, Layout::Whole(), layout).ok());
  }
}

constexpr auto kDevices = [](auto* run) {
  run->RangeMultiplier(8)->Range(8, 4096)->Unit(benchmark::kMicrosecond)->Complexity();
};

BENCHMARK(AllTransfersOfAResize)->Apply(kDevices);
BENCHMARK(AllTransfersOfATensorParallelChange)->Apply(kDevices);
BENCHMARK(CostOfAnAllToAll)->Apply(kDevices);
BENCHMARK(OnePositionOfAnAllToAll)->Apply(kDevices);
BENCHMARK(AllTransfersOfAnAllToAll)->Apply(kDevices);
BENCHMARK(RememberedPlan);

}  // namespace
}  // namespace shardwise
