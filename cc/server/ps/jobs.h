// The work that requests do on shards. Making a job checks and allocates; only running it touches
// the shard's array.

#ifndef SHARDWISE_CC_SERVER_PS_JOBS_H_
#define SHARDWISE_CC_SERVER_PS_JOBS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/device/operation.h"
#include "cc/remote/codec.h"
#include "cc/remote/shard.h"
#include "cc/server/ps/executor.h"
#include "cc/server/ps/shard_store.h"
#include "cc/server/ps/staged_writes.h"
#include "cc/server/session/client.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {

// The request that a job is for.
struct Requester {
  // The stream to reply on. Null for a request in the RequestLog, which outlives its stream.
  std::shared_ptr<Client> client;
  uint64_t session = 0;  // The server's session_number(), when the request came.
  uint64_t request = 0;
  uint64_t creates = 0;  // The id of the shard that it creates, if it does.
  std::optional<DType> narrow_to = std::nullopt;  // For the result of a read.
};

class ShardJob : public Executor::Job {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnJobDone(const ShardJob& job, absl::StatusOr<remote::Packed> result) noexcept = 0;
  };

  explicit ShardJob(ShardPtr shard) : shard_(std::move(shard)) {}

  const ShardPtr& shard() const { return shard_; }
  const Requester& requester() const { return requester_; }
  // Such a job neither shows nor changes any value, so it need not wait for earlier attempts.
  virtual bool only_stages() const { return false; }
  virtual bool commits() const { return false; }
  // Call it before the job is submitted.
  void ReportTo(Listener& listener, Requester requester) noexcept;

  void Run() noexcept final;
  // Does the work and reports to nobody, for a caller that is itself a job of the shard.
  absl::StatusOr<remote::Packed> Perform() noexcept;

 private:
  virtual absl::StatusOr<remote::Packed> Work(Shard& shard) = 0;

  const ShardPtr shard_;
  Listener* listener_ = nullptr;
  Requester requester_;
};

using JobPtr = std::unique_ptr<ShardJob>;

// Puts the job behind the earlier ones of its shard.
void Submit(Executor& executor, JobPtr job) noexcept;

// A job that calls `work`, which touches about `cost` bytes.
JobPtr NewJob(ShardPtr shard, int64_t cost, std::function<absl::StatusOr<remote::Packed>()> work);

// A read's result, which holds its memory until it has been sent.
absl::StatusOr<remote::Packed> PackReply(const Tensor& result, Memory::Reservation memory,
                                         std::optional<DType> narrow_to = std::nullopt);

// The rest are for the shards of variables. table_jobs.h has those for tables.

// Checks a write against the array that it is aimed at.
absl::StatusOr<PlannedWrite> PlanWrite(const Shard& shard, const Operation& write);

// Gives a new shard its first value.
JobPtr NewCreateJob(ShardPtr shard, remote::ShardRecipe recipe);

// Reads the shard as it would be after the writes that `staged`, which may be null, has now.
absl::StatusOr<JobPtr> NewReadJob(Memory& memory, ShardPtr shard, const Operation& read,
                                  std::shared_ptr<StagedWrites> staged);

// Applies a write that is no part of a commit, and reads the shard back if the write says so.
absl::StatusOr<JobPtr> NewWriteJob(Memory& memory, ShardPtr shard, const Operation& write);

// Applies all that `staged` has when it runs, which cannot fail.
JobPtr NewCommitJob(ShardPtr shard, std::shared_ptr<const StagedWrites> staged);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_JOBS_H_
