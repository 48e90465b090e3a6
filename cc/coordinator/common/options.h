#ifndef SHARDWISE_CC_COORDINATOR_COMMON_OPTIONS_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "cc/base/value.h"
#include "cc/optim/optimizer.h"

namespace shardwise {

// When a function's updates land. The numbers are those of the C ABI.
enum class Updates : uint8_t {
  kDefault = 0,    // The coordinator's choice, whose own default is kAtomic.
  kAtomic = 1,     // Together and exactly once, when the function has succeeded.
  kImmediate = 2,  // One by one as it runs, and so at least once.
};

// Where a job's coordinator has found its state. The numbers are those of the C ABI.
enum class Resumed : uint8_t { kNo = 0, kFromServers = 1, kFromCheckpoint = 2 };

inline constexpr int kMaxReplicas = 8;

struct CoordinatorOptions {
  // Scheduling waits while this many functions are queued, or their arguments take this much.
  int64_t max_queued = 262144;
  int64_t max_queued_bytes = int64_t{1} << 30;
  // What one function may stage on a server, beyond the size of the shards that it writes.
  int64_t max_staged_bytes = int64_t{1} << 30;
  // Past this many bytes of results that the program has not fetched, more stay on their workers.
  int64_t max_unfetched_bytes = int64_t{1} << 30;
  int64_t inline_result_bytes = 65536;  // A result up to this size travels with its report.
  absl::Duration heartbeat_timeout = absl::Seconds(10);  // A peer this silent counts as dead.
  absl::Duration absence_timeout = absl::Seconds(60);    // How long work waits for an absent peer.
  int max_tries = 4;  // How many workers, or streams to servers, one function may lose.
  Updates updates = Updates::kDefault;
  std::string trace_path = {};  // If set, a trace that Perfetto opens is written there.
  // What float32 gradients and trained values are rounded to, between workers and servers.
  DType wire_dtype = DType::kFloat32;
  // A pull of trained values may lack the updates of this many of its worker's last functions.
  int staleness = 0;

  int replicas = 1;      // How many servers have each shard.
  std::string job = {};  // The job's folder, if there is one.
  absl::Duration checkpoint_every = absl::Minutes(5);
  int keep_checkpoints = 3;
  bool replace = false;  // Takes servers that hold another job, which was not closed.
  // Warnings wait for TakeWarnings, in place of going to the standard error.
  bool keep_warnings = false;

  // Then all writes must be in the log, and all members of release 1.1 or later.
  bool has_copies_or_job() const { return replicas > 1 || !job.empty(); }
};

inline absl::Status CheckUpdates(const CoordinatorOptions& options, Updates updates) {
  if (updates != Updates::kImmediate || !options.has_copies_or_job()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "immediate updates have no place in the order of commits, so they cannot be used with "
      "replicas or a job; use atomic ones");
}

struct ScheduleOptions {
  std::string label = {};  // For traces and messages. By default the function's name.
  Updates updates = Updates::kDefault;
  bool discard_results = false;  // Every result is none, and a map gives no values.
  // For a map. In a job, only the elements that have not committed under this name are run.
  std::string name = {};
};

struct PlacementOptions {
  int64_t shards = 0;       // If positive, the first axis is cut into this many balanced shards.
  std::string server = {};  // The server of every shard. By default the emptiest ones.
  std::string name = {};
  std::optional<Optimizer> optimizer = std::nullopt;
};

struct PerWorkerDatasetOptions {
  // Whether an iterator hands each element to one function, on whichever worker. If not, every
  // worker goes through the whole dataset.
  bool shard = false;
  // With `shard`, the number of input pipelines, each of which any worker can read. A function is
  // called once for each, and must return that pipeline's part.
  int slots = 1;
  // Given, nothing is opened or called on the coordinator.
  std::optional<Value> element_spec = std::nullopt;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_OPTIONS_H_
