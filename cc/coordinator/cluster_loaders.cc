#include "cc/coordinator/cluster_loaders.h"

#include <algorithm>
#include <utility>

#include "cc/base/arena_message.h"
#include "cc/base/status.h"
#include "cc/fs/path.h"

namespace shardwise::coordinator {

ClusterLoaders::ClusterLoaders(Core& core,
                               absl::Span<const std::shared_ptr<remote::RemoteStorage>> shards,
                               std::function<absl::Status()> begin_writing)
    : requests_(core), begin_writing_(std::move(begin_writing)) {
  const Core::Section section(core);
  for (const auto& shard : shards) {
    Shard& own = shards_[shard.get()] = {shard->id().number, {}};
    for (Peer* server : core.catalog().shard(own.id).current) {
      own.servers.push_back(server->index());
      if (server->knows_1_1()) servers_[server->index()] = server;
    }
  }
}

absl::Status ClusterLoaders::Open(const Checkpoint& checkpoint) {
  // Only a manifest's checksum proves that a server has the very same checkpoint.
  if (checkpoint.format != Format::kShardwise) return absl::OkStatus();
  SW_ASSIGN_OR_RETURN(const std::string path, ResolvePath(checkpoint.path));
  const ArenaMessage<wire::Transfer> open;
  open->set_kind(wire::Transfer::OPEN);
  open->set_path(path);
  open->set_identity(checkpoint.identity);
  SW_ASSIGN_OR_RETURN(able_, requests_.TryOnEach(servers_, *open));
  return absl::OkStatus();
}

bool ClusterLoaders::CanLoad(const Storage& shard) const {
  const auto found = shards_.find(&shard);
  return found != shards_.end() &&
         std::all_of(found->second.servers.begin(), found->second.servers.end(),
                     [&](int server) { return able_.count(server) > 0; });
}

absl::StatusOr<std::vector<int64_t>> ClusterLoaders::Run(wire::Transfer::Kind kind,
                                                         absl::Span<const Job> jobs,
                                                         Progress& progress) {
  std::map<int, std::vector<size_t>> by_server;
  for (size_t i = 0; i < jobs.size(); ++i) {
    for (const int server : shards_.at(jobs[i].shard).servers) {
      by_server[server].push_back(i);
      if (kind == wire::Transfer::CHECK) break;
    }
  }
  for (const auto& [server, own] : by_server) {
    const ArenaMessage<wire::Transfer> transfer;
    transfer->set_kind(kind);
    for (const size_t i : own) {
      wire::Transfer::Load* load = transfer->add_loads();
      load->set_shard(shards_.at(jobs[i].shard).id);
      remote::ToWire(jobs[i].load, load);
    }
    SW_RETURN_IF_ERROR(requests_.StartTransfer(*servers_.at(server), *transfer));
  }
  SW_ASSIGN_OR_RETURN(auto outcomes,
                      requests_.FinishTransfers(progress, /*all_must_succeed=*/true));
  std::vector<int64_t> foreign_keys(jobs.size());
  for (const auto& [server, own] : by_server) {
    const std::vector<int64_t>& counts = outcomes[server].foreign_keys;
    if (counts.size() != own.size())
      return absl::DataLossError("a server has not read all of its shards");
    for (size_t i = 0; i < own.size(); ++i) foreign_keys[own[i]] = counts[i];
  }
  return foreign_keys;
}

absl::StatusOr<std::vector<int64_t>> ClusterLoaders::Check(absl::Span<const Job> jobs,
                                                           Progress& progress) {
  return Run(wire::Transfer::CHECK, jobs, progress);
}

absl::Status ClusterLoaders::Load(absl::Span<const Job> jobs) {
  SW_RETURN_IF_ERROR(begin_writing_());
  Progress unstoppable;
  return Run(wire::Transfer::LOAD, jobs, unstoppable).status();
}

}  // namespace shardwise::coordinator
