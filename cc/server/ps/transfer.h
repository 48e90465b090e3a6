// A server's file work for a save or a restore. It has a thread of its own, and touches a shard
// only through short jobs, so that steps go on between them.

#ifndef SHARDWISE_CC_SERVER_PS_TRANSFER_H_
#define SHARDWISE_CC_SERVER_PS_TRANSFER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "absl/status/statusor.h"
#include "cc/base/mutex.h"
#include "cc/remote/codec.h"
#include "cc/rpc/clock.h"
#include "cc/server/ps/executor.h"
#include "cc/server/ps/shard_snapshot.h"

namespace shardwise::server {

using Snapshots = std::map<uint64_t, std::shared_ptr<ShardSnapshot>>;  // By shard.

// What transfers use of their server.
struct TransferContext {
  rpc::Clock& clock;
  Executor& executor;
  Memory& memory;
  std::function<void()> after_jobs;  // Follows Executor::RunQuickJobs.
  std::atomic<int64_t> saved_bytes{0};
  std::atomic<int64_t> restored_bytes{0};
};

// Thread-safe.
class Transfer {
 public:
  virtual ~Transfer() = default;

  // `body` is a wire::Transfer. It takes over the checkpoint that `before`, which may be null, has
  // open. `server` keeps `context` alive until the work has ended.
  static absl::StatusOr<std::shared_ptr<Transfer>> Start(
      const remote::Packed& body, const Snapshots& snapshots, const ShardStore& shards,
      const Transfer* before, TransferContext& context, std::shared_ptr<const void> server);

  // A wire::TransferState.
  virtual absl::StatusOr<remote::Packed> State() const = 0;
  // Does not wait.
  virtual void Stop() noexcept = 0;
};

// The error for a request that goes on from one that this process has not had.
absl::Status UnknownCheckpoint();

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_TRANSFER_H_
