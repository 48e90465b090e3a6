// The coordinator's own reads and writes of shards, from outside any function.
//
// A write is an attempt like any other: it is staged on all of its shards and then committed, so it
// lands on all of them or none. It goes on if its caller stops waiting, and operations on a shard
// take effect in the order that they were started. One that meets a change of the placement is sent
// again.

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_OWN_OPERATIONS_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_OWN_OPERATIONS_H_

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/commits/commit_log.h"

namespace shardwise::coordinator {

// The shards must stay in the catalog until `on_reply` is called. Not thread-safe.
class OwnOperations {
 public:
  struct Part {
    uint64_t shard;
    remote::Packed operation;
  };

  OwnOperations(CommitLog& log, Catalog& catalog) : log_(log), catalog_(catalog) {}

  void Read(Part read, Catalog::User user, OnReply on_reply);
  // Replies once the write is applied. `read_back` comes straight after its commit, and gives the
  // reply its value. An error means that nothing was written, unless it says otherwise.
  void Write(std::vector<Part> parts, std::optional<Part> read_back, Catalog::User user,
             OnReply on_reply);

  // Fails the writes that have not committed, and the reads that wait for them.
  void CancelAll(const absl::Status& reason);

 private:
  struct Operation {
    std::vector<uint64_t> shards;
    Catalog::User user;
    OnReply on_reply;
    std::optional<Part> read;
    std::vector<Part> parts = {};
    uint64_t attempt = 0;  // 0 for a read.
    std::vector<Peer*> servers = {};
    size_t unanswered = 0;  // Parts being staged; later, the commit and the read.
    absl::StatusOr<remote::Packed> result = remote::Packed();
    bool decided = false;
  };
  using OperationPtr = std::shared_ptr<Operation>;

  absl::Status Check(const Operation& operation) const;
  void Stage(const OperationPtr& write);
  void SendRead(const Part& read, Catalog::User user, const OnReply& on_reply);
  void Enqueue(const OperationPtr& operation);
  // Decides each operation that has failed, or is staged and first in line on all its shards.
  void Advance();
  void Decide(const OperationPtr& operation);

  CommitLog& log_;
  Catalog& catalog_;
  std::list<OperationPtr> undecided_;                 // In the order started.
  std::unordered_map<uint64_t, int64_t> waiting_on_;  // How many of them, by shard.
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_OWN_OPERATIONS_H_
