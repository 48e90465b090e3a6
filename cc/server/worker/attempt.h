// One try at a function, on a worker. As the payload of the function's scope it routes the
// function's variable operations, and collects its draws.

#ifndef SHARDWISE_CC_SERVER_WORKER_ATTEMPT_H_
#define SHARDWISE_CC_SERVER_WORKER_ATTEMPT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "cc/context/function.h"
#include "cc/context/timeline.h"
#include "cc/remote/codec.h"
#include "cc/remote/storage.h"
#include "proto/coordinator/wire.pb.h"

namespace shardwise::server {

class Worker;

// A function with a payload, a variable or a table. Only the thread that holds the worker's task
// touches it.
struct Definition {
  remote::Packed packed;
  Value object;  // Unpacked on first use, as a function may hold per-worker values.
};

struct Attempt final : remote::Router, std::enable_shared_from_this<Attempt> {
  std::vector<Storage::Pending> Start(absl::Span<const Part> parts) override;

  // The worker, or an error once it is gone, or in a fork of its process.
  absl::StatusOr<std::shared_ptr<Worker>> LockWorker() const;

  // Fixed before it runs.
  std::weak_ptr<Worker> worker;
  wire::Task task;
  remote::Packed args;
  uint64_t may_miss_from = 0;            // As in wire::Request.
  std::optional<DType> wire_dtype;       // Of trained rows and gradients, if that is not float32.
  std::shared_ptr<Definition> function;  // Null if the task names it.
  std::shared_ptr<Timeline> timeline;    // Null unless the run is traced.

  // Lets one of the function's threads draw at a time.
  std::mutex draw_mutex;

  // The rest is guarded by the worker's lock.

  // Records why it cannot commit, whatever the function goes on to return. The first cause stays.
  void Doom(wire::Done::Outcome outcome, const absl::Status& cause) {
    if (!doom.ok()) return;
    doom = cause;
    done.set_outcome(outcome);
  }

  absl::Status doom;
  bool abandoned = false;  // The coordinator's stream ended, so nobody waits for its report.
  bool finished = false;
  int64_t unanswered_writes = 0;
  std::map<uint64_t, int64_t> drawn;  // How many elements it has read, by iterator.
  // While it waits for an element: from which iterator, and then the coordinator's answer.
  uint64_t borrowing = 0;
  std::optional<wire::Answer::Verdict> verdict;
  wire::Done done;
  remote::Packed result;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_WORKER_ATTEMPT_H_
