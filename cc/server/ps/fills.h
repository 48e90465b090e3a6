// The copies on this server that are being filled.
//
// Such a copy stages writes like any other, but keeps its commits in a backlog until all its pieces
// have come. It answers no read. Nothing that goes wrong with it may fail a function: it only ends
// the fill.

#ifndef SHARDWISE_CC_SERVER_PS_FILLS_H_
#define SHARDWISE_CC_SERVER_PS_FILLS_H_

#include <cstdint>
#include <map>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/server/ps/jobs.h"

namespace shardwise::server {

// Not thread-safe.
class Fills {
 public:
  explicit Fills(Memory& memory) : memory_(memory) {}

  // For a new, empty copy, which will grow by `bytes`.
  absl::Status Begin(const ShardPtr& shard, int64_t bytes);
  // These two are the requests WRITE_COPY and CATCH_UP. `submit` gets the backlog's jobs, and the
  // job that is returned must follow them.
  absl::StatusOr<JobPtr> Write(const ShardPtr& shard, const remote::Packed& body);
  absl::StatusOr<JobPtr> CatchUp(const ShardPtr& shard, absl::FunctionRef<void(JobPtr)> submit);
  void Remove(uint64_t id) noexcept { fills_.erase(id); }
  void Clear() noexcept { fills_.clear(); }

  bool Has(const Shard& shard) const;
  // Null unless the copy's pieces are still coming. A table cannot then promise room for a write,
  // so the write holds this token in its place, and the copy is not current while any such is left.
  std::shared_ptr<const void> TokenForUnreserved(const Shard& shard);
  // Takes the job of a commit into the backlog, if its shard is being filled.
  void Defer(JobPtr& commit) noexcept;
  // Ends the fill with that error, if there is one of this shard.
  void Fail(const Shard& shard, const absl::Status& error) noexcept;

 private:
  struct Fill {
    ShardPtr shard;
    Memory::Reservation expected;  // Until the first piece.
    std::shared_ptr<const int> token = std::make_shared<int>();
    LinkedQueue<std::unique_ptr<Executor::Job>> backlog;
    int64_t backlog_bytes = 0;
    int rounds = 0;  // Of catching up.
    absl::Status status;
  };

  Fill* Find(const Shard& shard);

  Memory& memory_;
  std::map<uint64_t, Fill> fills_;  // By shard.
  int64_t ceiling_ = 0;             // With more memory in use, steps should wait for the fills.
  int64_t brink_ = 0;  // With more, a backlog ends its fill, to leave steps their room.
  absl::Status no_room_;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_FILLS_H_
