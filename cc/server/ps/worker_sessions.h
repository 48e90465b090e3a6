// Keeps each worker's operations in the order of its functions.
//
// A worker starts its next function before its last one has committed. The next one must still see
// those updates, and an immediate write must land after them. So its reads and immediate writes
// wait here while an earlier attempt from the same stream is open.

#ifndef SHARDWISE_CC_SERVER_PS_WORKER_SESSIONS_H_
#define SHARDWISE_CC_SERVER_PS_WORKER_SESSIONS_H_

#include <cstdint>
#include <list>
#include <map>
#include <set>

#include "cc/server/ps/executor.h"
#include "cc/server/ps/jobs.h"

namespace shardwise::server {

// A worker is known by the address of its stream's Client. Not thread-safe.
class WorkerSessions {
 public:
  explicit WorkerSessions(Executor& executor) : executor_(executor) {}

  // Makes the attempt this stream's, and no longer any other's. Call it before a write is staged.
  // OnDecided must follow, even if this throws.
  void Claim(const void* worker, uint64_t attempt);
  // Submits the jobs that waited only for this attempt.
  void OnDecided(uint64_t attempt) noexcept;

  // Submits a job of `attempt`, now or once the attempts before it are decided. Attempt 0 is an
  // immediate function, which comes after all that are open now.
  // Unless `may_miss_from` is 0, it waits only for those below that.
  void SubmitInOrder(const void* worker, uint64_t attempt, uint64_t may_miss_from, JobPtr job);

  // Drops the worker's waiting jobs.
  void Remove(const void* worker) noexcept;
  // Drops all waiting jobs, and closes the streams that they came by.
  void Clear() noexcept;

 private:
  struct Waiting {
    uint64_t before;  // It waits for the open attempts below this.
    JobPtr job;
  };

  struct Session {
    bool Blocks(uint64_t before) const { return !open.empty() && *open.begin() < before; }

    std::set<uint64_t> open;
    std::list<Waiting> waiting;
  };

  void Unblock(const void* worker, uint64_t attempt) noexcept;

  Executor& executor_;
  std::map<const void*, Session> sessions_;
  std::map<uint64_t, const void*> owners_;  // Of the open attempts.
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_WORKER_SESSIONS_H_
