// A coordinator, through the C ABI. Its workers and servers are copies of this program.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "benchmark/benchmark.h"
#include "shardwise/coordinator.h"

namespace {

void Check(sw_error* error) {
  if (error == nullptr) return;
  (void)std::fprintf(stderr, "%s\n", sw_error_message(error));
  std::_Exit(EXIT_FAILURE);
}

sw_function* One() {
  const auto body = [](void*, const sw_scope*, const sw_value*, sw_value** out) {
    return sw_value_create_int(1, out);
  };
  sw_function* one = nullptr;
  Check(sw_function_create("one", 3, body, nullptr, nullptr, &one));
  return one;
}

void Serve() {
  Check(sw_register_function("one", 3, One()));
  sw_server* server = nullptr;
  Check(sw_server_create(SW_ROLE_FROM_ENV, nullptr, 0, nullptr, &server));
  uint8_t stopped = 0;
  Check(sw_server_run(server, -1, &stopped));
  sw_server_release(server);
}

class Job {
 public:
  Job(int64_t workers, int32_t servers, int64_t max_queued) {
    const char* self = "/proc/self/exe";
    sw_local_cluster_options processes{};
    processes.struct_size = sizeof processes;
    processes.workers = static_cast<int32_t>(workers);
    processes.parameter_servers = servers;
    processes.worker_command = &self;
    processes.worker_command_count = 1;
    sw_coordinator_options options{};
    options.struct_size = sizeof options;
    options.max_queued = max_queued;
    uint8_t ready = 0;
    Check(sw_cluster_start_local(&processes, &cluster_));
    Check(sw_coordinator_create(cluster_, &options, &coordinator_));
    Check(sw_coordinator_wait_ready(coordinator_, SW_ROLE_WORKER, -1, &ready));
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() {
    sw_coordinator_release(coordinator_);
    sw_cluster_release(cluster_);
  }

  sw_coordinator* coordinator() const { return coordinator_; }

 private:
  sw_cluster* cluster_ = nullptr;
  sw_coordinator* coordinator_ = nullptr;
};

// Functions that return 1, of which `queued` are scheduled before a join.
void Closures(benchmark::State& state) {
  const Job job(state.range(0), 0, state.range(1));
  sw_coordinator* coordinator = job.coordinator();
  uint8_t done = 0;
  sw_function* one = One();
  std::vector<sw_remote_value*> values(state.range(1));
  int64_t sum = 0;
  while (state.KeepRunning()) {
    for (sw_remote_value*& value : values) {
      Check(sw_coordinator_schedule(coordinator, one, nullptr, nullptr, -1, &value));
    }
    Check(sw_coordinator_join(coordinator, -1, &done));
    for (sw_remote_value* value : values) {
      sw_value* result = nullptr;
      Check(sw_remote_value_get(value, -1, &result));
      sum += sw_value_int(result);
      sw_value_release(result);
      sw_remote_value_release(value);
    }
  }
  if (sum != state.iterations() * state.range(1)) state.SkipWithError("a result is wrong");
  state.SetItemsProcessed(sum);
  sw_function_release(one);
}

BENCHMARK(Closures)
    ->ArgNames({"workers", "queued"})
    ->ArgsProduct({{2}, {1, 10'000, 100'000, 1'000'000}})
    ->ArgsProduct({{8, 32}, {100'000}})
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

// Creates and drops a scalar, while `existing` others stay on two servers.
void CreateVariable(benchmark::State& state) {
  const Job job(1, 2, 1);
  const auto create = [&] {
    sw_variable* variable = nullptr;
    Check(sw_coordinator_create_variable(job.coordinator(), nullptr, SW_DTYPE_INT64, nullptr, 0,
                                         nullptr, nullptr, &variable));
    return variable;
  };
  std::vector<sw_variable*> existing(state.range(0));
  for (sw_variable*& variable : existing) variable = create();
  while (state.KeepRunning()) sw_variable_release(create());
  for (sw_variable* variable : existing) sw_variable_release(variable);
}

BENCHMARK(CreateVariable)
    ->ArgName("existing")
    ->Arg(10)
    ->Arg(20'000)
    ->Iterations(5'000)
    ->UseRealTime()
    ->Unit(benchmark::kMicrosecond);

}  // namespace

int main(int argc, char** argv) {
  sw_role role = SW_ROLE_FROM_ENV;
  Check(sw_role_from_env(&role));
  if (role != SW_ROLE_FROM_ENV) {
    Serve();
  } else {
    benchmark::Initialize(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
  }
  return 0;
}
