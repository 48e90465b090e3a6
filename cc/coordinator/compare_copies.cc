#include <string>
#include <vector>

#include "cc/base/status.h"
#include "cc/coordinator/copies.h"
#include "cc/coordinator/turn.h"

namespace shardwise::coordinator {
namespace {

absl::StatusOr<Value> CompareOnce(Core& core) {
  struct Shard {
    uint64_t id;
    std::string name;
    std::vector<Peer*> servers;
  };
  ServerRequests requests(core);
  std::vector<Shard> shards;
  ServerRequests::Answer taken;
  {
    const Core::Section section(core);
    SW_RETURN_IF_ERROR(core.ended());
    CommitLog::ShardsByServer by_server;
    for (const auto& [id, shard] : core.catalog().shards()) {
      SW_RETURN_IF_ERROR(core.catalog().Check(id, Catalog::User::kAnyone));
      if (!shard.has_value || id == core.catalog().anchor()) continue;
      shards.push_back({id, shard.name, shard.current});
      for (const Peer* server : shard.current) {
        if (shard.current.size() > 1) by_server[server->index()].push_back(id);
      }
    }
    taken = requests.Snapshot(by_server);
  }
  SW_RETURN_IF_ERROR(requests.Await(taken).status());
  int64_t copies = 0;
  for (const auto& [id, name, servers] : shards) {
    copies += static_cast<int64_t>(servers.size());
    std::vector<std::string> digests(servers.size());
    for (size_t i = 0; servers.size() > 1 && i < servers.size(); ++i) {
      SW_RETURN_IF_ERROR(ReadPieces(core, requests, *servers[i], id, /*digest=*/true,
                                    [&](const remote::Packed& /*packed*/, const Value& digest) {
                                      digests[i] += digest.data();
                                      return absl::OkStatus();
                                    }));
      if (digests[i] == digests[0]) continue;
      return Error(absl::StatusCode::kDataLoss, "the copies of a shard of ", QuoteName(name),
                   " on ", servers[0]->name(), " and ", servers[i]->name(),
                   " differ; check those machines' memory, and restore it from a checkpoint");
    }
  }
  return Value::Dict({{"shards", Value::Int(static_cast<int64_t>(shards.size()))},
                      {"copies", Value::Int(copies)}});
}

}  // namespace

absl::StatusOr<Value> CompareCopies(Core& core) {
  Turn turn(core);  // A restore writes to copies one after another.
  SW_RETURN_IF_ERROR(turn.TakeToSave());
  Value report;
  SW_RETURN_IF_ERROR(RepeatIfCopiesAreLost(core, [&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(report, CompareOnce(core));
    return absl::OkStatus();
  }));
  return report;
}

}  // namespace shardwise::coordinator
