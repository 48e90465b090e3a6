// A scheduled function, from the queue to its result.

#ifndef SHARDWISE_CC_COORDINATOR_SCHEDULING_CLOSURE_H_
#define SHARDWISE_CC_COORDINATOR_SCHEDULING_CLOSURE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cc/base/byte_budget.h"
#include "cc/coordinator/common/lease.h"
#include "cc/coordinator/common/run_plan.h"
#include "cc/remote/codec.h"
#include "proto/coordinator/wire.pb.h"

namespace shardwise::coordinator {

class Peer;
struct Definition;

// A nest, packed, with what it refers to in the cluster.
struct PackedNest {
  remote::Packed packed;
  std::vector<LeasePtr> leases;
  std::vector<uint64_t> iterators;
  std::vector<std::shared_ptr<const Definition>> objects;  // Those that it has only by id.
  bool needs_1_1 = false;  // It has something that release 1.0 lacks, such as a table.
};

// A function with a payload, a variable or a table. It is sent to each worker once.
struct Definition {
  LeasePtr lease;
  PackedNest payload;
  std::string label;  // A function's first, since its name is only its loader's.
};

// What to run. Immutable, and shared by all the closures of a map or a per-worker value.
struct Call {
  wire::Task::Builtin builtin = wire::Task::CALL;
  std::string function_name;
  std::shared_ptr<const Definition> function;  // Null if the name says it all.
  PackedNest args;
  int64_t bytes = 0;  // Of its arguments, and of its function if no earlier call had that.
  std::string label;
  bool immediate = false;
  bool discard_result = false;
  uint64_t keep_as = 0;     // The id of the per-worker value that this builds.
  uint64_t dataset = 0;     // The per-worker dataset that this maps over.
  uint64_t position = 0;    // The id of that map, if it has a name in a job.
  bool sequential = false;  // That dataset may have no index.
  RunPlan runs;             // Of that dataset's elements.
  // For a dataset function: its pipeline, or -1 for the worker's own, and how many there are.
  int64_t pipeline = -1;
  int64_t num_pipelines = 0;
};

// A record that the parts of the scheduler pass between them. Guarded by the coordinator's lock.
struct Closure {
  enum class Phase : uint8_t {
    kQueued,
    kSent,
    kCommitted,  // It will not run again, and waits for the servers to apply it.
    kDone,
    kAborted,  // It built a per-worker value, on a worker that is now away.
  };

  bool ended() const { return phase >= Phase::kDone; }

  std::shared_ptr<const Call> call;  // Dropped once it cannot run again.
  Phase phase = Phase::kQueued;
  // A pinned closure belongs to one worker, and is no concern of Join's or of cancellation.
  bool pinned = false;
  bool quiet = false;     // Its error is for whoever asked for it, and not for Join.
  bool isolated = false;  // A worker died while it had this closure, so it is sent by itself.
  bool obsolete = false;  // It builds a per-worker value that has been released.
  int workers_lost = 0;
  int streams_lost = 0;  // To workers that lived on.
  int servers_lost = 0;
  Peer* worker = nullptr;  // Where it is pinned, or was last sent.
  uint64_t attempt = 0;
  uint64_t order = 0;  // Among its worker's pinned closures.
  // It stands for `count` elements of a map from `index` on, and is split as it is sent.
  int64_t index = 0;
  int64_t count = 1;
  int64_t queued_bytes = 0;  // What it counts for in the queue. The last of a map counts for all.

  absl::Status error;
  remote::Packed result;
  ByteBudget::Reservation unfetched;  // For `result`, until the program takes it.
  LeasePtr kept_result;               // Set while the result is on `worker`, and not here.
  bool fetching = false;
  bool result_lost = false;
  std::atomic<bool> unwanted{false};  // The program has dropped its value. Needs no lock.
};

using ClosurePtr = std::shared_ptr<Closure>;

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_SCHEDULING_CLOSURE_H_
