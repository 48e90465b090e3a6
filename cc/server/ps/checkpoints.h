// The saves, restores and refills that a parameter server is taking part in, by the coordinator's
// number.

#ifndef SHARDWISE_CC_SERVER_PS_CHECKPOINTS_H_
#define SHARDWISE_CC_SERVER_PS_CHECKPOINTS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/server/ps/jobs.h"
#include "cc/server/ps/transfer.h"

namespace shardwise::server {

// Not thread-safe. Its methods are the requests of the same names in wire.proto.
class Checkpoints {
 public:
  struct Part {
    ~Part() {
      if (transfer != nullptr) transfer->Stop();
    }

    Snapshots snapshots;
    std::shared_ptr<Transfer> transfer;  // The last one.
  };
  using Parts = std::map<uint64_t, Part>;

  Checkpoints(const ShardStore& shards, TransferContext& context)
      : shards_(shards), context_(context) {}

  bool empty() const { return parts_.empty(); }

  // Gives the jobs that fix each shard's moment. Submit them all before any later entry's.
  absl::StatusOr<std::vector<JobPtr>> Snapshot(const wire::Request& request);
  absl::StatusOr<JobPtr> ReadSnapshot(uint64_t checkpoint, const remote::Packed& body) const;
  absl::StatusOr<JobPtr> ReadCopy(uint64_t checkpoint, const remote::Packed& body) const;
  absl::Status StartTransfer(uint64_t checkpoint, const remote::Packed& body,
                             std::shared_ptr<const void> server);
  absl::StatusOr<remote::Packed> PollTransfer(uint64_t checkpoint) const;
  // These two give what is to be freed, which may be much, for the caller to do so without a lock.
  Parts Release(uint64_t checkpoint) noexcept;
  Parts ReleaseAll() noexcept { return std::exchange(parts_, {}); }

 private:
  absl::StatusOr<std::shared_ptr<ShardSnapshot>> Find(uint64_t checkpoint, uint64_t shard) const;

  const ShardStore& shards_;
  TransferContext& context_;
  Parts parts_;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_CHECKPOINTS_H_
