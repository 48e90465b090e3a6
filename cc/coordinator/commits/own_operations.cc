#include "cc/coordinator/commits/own_operations.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::coordinator {

absl::Status OwnOperations::Check(const Operation& operation) const {
  for (const uint64_t shard : operation.shards) {
    SW_RETURN_IF_ERROR(catalog_.Check(shard, operation.user));
  }
  return absl::OkStatus();
}

void OwnOperations::Read(Part read, Catalog::User user, OnReply on_reply) {
  const uint64_t shard = read.shard;
  const auto operation =
      std::make_shared<Operation>(Operation{{shard}, user, std::move(on_reply), std::move(read)});
  waiting_on_.count(shard) > 0 ? Enqueue(operation) : Decide(operation);
}

void OwnOperations::Write(std::vector<Part> parts, std::optional<Part> read_back,
                          Catalog::User user, OnReply on_reply) {
  const auto write =
      std::make_shared<Operation>(Operation{{}, user, std::move(on_reply), std::move(read_back)});
  for (const Part& part : parts) write->shards.push_back(part.shard);
  if (const absl::Status usable = Check(*write); !usable.ok()) return write->on_reply(usable);
  for (const uint64_t shard : write->shards) {
    Peer* server = &catalog_.server(shard);
    std::vector<Peer*>& servers = write->servers;
    if (std::find(servers.begin(), servers.end(), server) == servers.end())
      servers.push_back(server);
  }
  write->attempt = log_.Begin();
  write->unanswered = parts.size();
  Enqueue(write);
  const OnReply on_staged = [this, write](const absl::StatusOr<remote::Packed>& reply) {
    if (write->decided) return;
    if (!reply.ok()) write->result = reply.status();
    if (!reply.ok() || --write->unanswered == 0) Advance();
  };
  const absl::Status sent = CatchAll([&] {
    for (Part& part : parts) {
      log_.Run(catalog_.server(part.shard), part.shard, write->attempt, std::move(part.operation),
               on_staged);
    }
    return absl::OkStatus();
  });
  if (!sent.ok()) on_staged(sent);
}

void OwnOperations::CancelAll(const absl::Status& reason) {
  for (const OperationPtr& operation : undecided_) operation->result = reason;
  Advance();
}

void OwnOperations::Enqueue(const OperationPtr& operation) {
  undecided_.push_back(operation);
  for (const uint64_t shard : operation->shards) ++waiting_on_[shard];
}

void OwnOperations::Advance() {
  std::list<OperationPtr> ready;
  std::unordered_set<uint64_t> blocked;
  for (auto next = undecided_.begin(); next != undecided_.end();) {
    const auto at = next++;
    const std::vector<uint64_t>& shards = (*at)->shards;
    const bool behind = std::any_of(shards.begin(), shards.end(),
                                    [&](uint64_t shard) { return blocked.count(shard) > 0; });
    if ((*at)->result.ok() && (behind || (*at)->unanswered > 0)) {
      blocked.insert(shards.begin(), shards.end());
      continue;
    }
    for (const uint64_t shard : shards) {
      if (--waiting_on_[shard] == 0) waiting_on_.erase(shard);
    }
    ready.splice(ready.end(), undecided_, at);
  }
  for (const OperationPtr& operation : ready) Decide(operation);
}

void OwnOperations::Decide(const OperationPtr& operation) {
  operation->decided = true;
  const bool writes = operation->attempt != 0;
  const auto on_answer = [operation](const absl::Status& status) {
    if (!status.ok() && operation->result.ok()) operation->result = status;
    if (--operation->unanswered == 0)
      std::exchange(operation->on_reply, nullptr)(operation->result);
  };
  absl::Status status = operation->result.ok() ? Check(*operation) : operation->result.status();
  if (status.ok() && writes) {
    status =
        log_.Commit({operation->attempt, operation->servers}, [on_answer](const auto& applied) {
          on_answer(Annotate(applied, "the write committed, but may not be applied"));
        });
  }
  if (!status.ok()) {
    if (writes) log_.Drop(operation->attempt, operation->servers);
    return std::exchange(operation->on_reply, nullptr)(status);
  }
  operation->unanswered = (writes ? 1 : 0) + (operation->read ? 1 : 0);
  if (!operation->read) return;
  Part& read = *operation->read;
  log_.Run(catalog_.server(read.shard), read.shard, Ids::kReader, std::move(read.operation),
           [operation, on_answer, writes](const absl::StatusOr<remote::Packed>& reply) {
             if (reply.ok() && operation->result.ok()) operation->result = reply;
             on_answer(writes ? Annotate(reply.status(),
                                         "the write was made, but its result could not be read")
                              : reply.status());
           });
}

}  // namespace shardwise::coordinator
