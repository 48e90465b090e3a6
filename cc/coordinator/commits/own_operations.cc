#include "cc/coordinator/commits/own_operations.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "absl/algorithm/container.h"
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
  write->parts = std::move(parts);
  Enqueue(write);
  Stage(write);
}

void OwnOperations::Stage(const OperationPtr& write) {
  const uint64_t attempt = write->attempt = log_.Begin();
  write->servers.clear();
  write->unanswered = 1;  // Until all are sent.
  const OnReply on_staged = [this, write, attempt](const absl::StatusOr<remote::Packed>& reply) {
    if (write->decided || write->attempt != attempt) return;
    if (log_.placement_changed_since(attempt) && Check(*write).ok()) {
      log_.Drop(attempt, write->servers);
      return Stage(write);
    }
    if (!reply.ok()) write->result = reply.status();
    if (!reply.ok() || --write->unanswered == 0) Advance();
  };
  const absl::Status sent = CatchAll([&] {
    std::vector<Peer*>& servers = write->servers;
    for (size_t i = 0; i < write->parts.size(); ++i) {  // An answer may end the write meanwhile.
      const Part part = write->parts[i];
      for (Peer* server : catalog_.shard(part.shard).all()) {
        if (write->decided) return absl::OkStatus();
        if (!absl::c_linear_search(servers, server)) servers.push_back(server);
        ++write->unanswered;
        log_.Run(*server, part.shard, attempt, part.operation, on_staged);
      }
    }
    return absl::OkStatus();
  });
  sent.ok() ? on_staged(remote::Packed()) : on_staged(sent);
}

void OwnOperations::SendRead(const Part& read, Catalog::User user, const OnReply& on_reply) {
  log_.Run(catalog_.server(read.shard), read.shard, Ids::kReader, read.operation,
           [this, read, user, on_reply, placement = log_.placement()](const auto& reply) {
             const bool again = absl::IsUnavailable(reply.status()) &&
                                placement != log_.placement() &&
                                catalog_.Check(read.shard, user).ok();
             again ? SendRead(read, user, on_reply) : on_reply(reply);
           });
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
  std::vector<OperationPtr> astray;
  for (auto next = undecided_.begin(); next != undecided_.end();) {
    const auto at = next++;
    const std::vector<uint64_t>& shards = (*at)->shards;
    const bool behind = std::any_of(shards.begin(), shards.end(),
                                    [&](uint64_t shard) { return blocked.count(shard) > 0; });
    if ((*at)->result.ok() && (*at)->attempt != 0 && (*at)->unanswered == 0 &&
        log_.placement_changed_since((*at)->attempt) && Check(**at).ok()) {
      ++(*at)->unanswered;
      astray.push_back(*at);
    }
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
  for (const OperationPtr& write : astray) {
    log_.Drop(write->attempt, write->servers);
    Stage(write);
  }
}

void OwnOperations::Decide(const OperationPtr& operation) {
  operation->decided = true;
  operation->parts.clear();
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
  SendRead(*operation->read, operation->user,
           [operation, on_answer, writes](const absl::StatusOr<remote::Packed>& reply) {
             if (reply.ok() && operation->result.ok()) operation->result = reply;
             on_answer(writes ? Annotate(reply.status(),
                                         "the write was made, but its result could not be read")
                              : reply.status());
           });
}

}  // namespace shardwise::coordinator
