// The attempts that have staged writes here, and are not yet decided.
//
// An attempt is open from its first write until the coordinator commits or drops it, or the
// watermark passes it. Nothing is remembered of it after that. An attempt commits only once all its
// writes were acknowledged, so none of them can come late.
//
// Staging allocates all that a commit needs, the jobs that apply it included.

#ifndef SHARDWISE_CC_SERVER_PS_ATTEMPT_STORE_H_
#define SHARDWISE_CC_SERVER_PS_ATTEMPT_STORE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cc/device/operation.h"
#include "cc/server/ps/jobs.h"
#include "cc/server/ps/shard_store.h"
#include "cc/server/ps/staged_writes.h"
#include "cc/server/ps/table_jobs.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {

// Not thread-safe.
class AttemptStore {
 public:
  // Is told when an attempt is decided, after a commit's jobs have been handed out. Must not throw.
  using OnDecided = std::function<void(uint64_t attempt)>;

  struct Write {
    uint64_t attempt;
    const ShardPtr& shard;
    const Operation& operation;
    int64_t inline_bytes;   // Of the request, without its payloads.
    int64_t payload_bytes;  // These are counted in the server's memory already.
    // It is refused if the attempt has staged this much more than the size of its shards. 0 is any.
    int64_t limit;
  };

  AttemptStore(Memory& memory, OnDecided on_decided)
      : memory_(memory), on_decided_(std::move(on_decided)) {}

  // The attempt is open afterwards, even if this fails or throws; the write is then not staged.
  absl::Status Stage(const Write& write);
  // The same for a table. The write counts as staged once the job has succeeded. With
  // `unreserved`, as in StagedTableWrites::Write, there is no job.
  absl::StatusOr<JobPtr> StageOnTable(const Write& write,
                                      std::shared_ptr<const void> unreserved = nullptr);
  // Null if the attempt has staged nothing on the shard.
  std::shared_ptr<StagedWrites> Find(uint64_t attempt, const Shard& shard) const;
  std::shared_ptr<StagedTableWrites> FindOnTable(uint64_t attempt, const Shard& shard) const;

  // Hands out the jobs that apply the attempt. False if it is not open.
  bool Commit(uint64_t attempt, absl::FunctionRef<void(JobPtr)> submit) noexcept;
  void Drop(uint64_t attempt) noexcept;
  // Drops the attempts below `watermark`, which only ever rises.
  void RaiseWatermark(uint64_t watermark) noexcept;
  void DropAll() noexcept;
  // Also forgets the watermark, for a new session.
  void Reset() noexcept;

  bool is_open(uint64_t attempt) const { return open_.count(attempt) > 0; }
  bool is_past(uint64_t attempt) const { return attempt < watermark_; }
  int64_t count() const { return static_cast<int64_t>(open_.size()); }
  uint64_t last_open() const { return open_.empty() ? 0 : open_.rbegin()->first; }
  int64_t bytes() const { return bytes_; }

 private:
  struct OnShard {
    std::shared_ptr<StagedWrites> writes;  // One of these two.
    std::shared_ptr<StagedTableWrites> table_writes;
    JobPtr commit;
  };

  struct Attempt {
    std::map<const Shard*, OnShard> shards;
    int64_t bytes = 0;
    int64_t shard_bytes = 0;
  };

  const OnShard* FindOnShard(uint64_t attempt, const Shard& shard) const;
  // Checks the attempt's limit, and reserves what the write needs besides its payloads.
  absl::StatusOr<Memory::Reservation> Admit(const Attempt& attempt, const Write& write,
                                            int64_t extra_bytes);
  void Count(Attempt& attempt, int64_t bytes);
  void Close(std::map<uint64_t, Attempt>::iterator attempt) noexcept;

  Memory& memory_;
  const OnDecided on_decided_;
  std::map<uint64_t, Attempt> open_;
  uint64_t watermark_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_ATTEMPT_STORE_H_
