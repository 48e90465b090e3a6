#include "cc/coordinator/cluster_snapshot.h"

#include <algorithm>
#include <cstring>

#include "cc/base/arena_message.h"
#include "cc/base/status.h"
#include "cc/coordinator/per_worker_iterator.h"
#include "cc/formats/stored_array.h"
#include "cc/remote/storage.h"
#include "cc/table/table.h"
#include "cc/values/variable.h"

namespace shardwise::coordinator {
namespace {

absl::StatusOr<Tensor> TensorOf(const absl::StatusOr<remote::Packed>& reply) {
  SW_ASSIGN_OR_RETURN(std::optional<Tensor> tensor, remote::ToOpResult(reply));
  if (!tensor) return absl::DataLossError("a server's reply has the wrong shape");
  return *std::move(tensor);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ClusterSnapshot>> ClusterSnapshot::Take(Core& core,
                                                                       const Value& state,
                                                                       const Options& options) {
  std::unique_ptr<ClusterSnapshot> snapshot(new ClusterSnapshot(core));
  snapshot->given_ = state;
  std::vector<Value> leaves = Flatten(state);
  for (const Value& leaf : leaves) snapshot->FindShards(leaf);
  SW_RETURN_IF_ERROR(snapshot->Cut(leaves, options));
  SW_ASSIGN_OR_RETURN(snapshot->state_, PackAs(state, leaves));
  return snapshot;
}

void ClusterSnapshot::FindShards(const Value& leaf) {
  const auto add = [&](const std::shared_ptr<Storage>& storage, bool is_table) {
    const auto* shard = storage != nullptr
                            ? dynamic_cast<const remote::RemoteStorage*>(storage->owner().first)
                            : nullptr;
    if (shard == nullptr || shard->home() == nullptr || shard->id().session != core_.session())
      return;
    shards_[shard] = {shard->id().number, is_table};
  };
  if (const auto table = leaf.object<Table>()) {
    for (const auto& shard : table->remote_shards()) add(shard, /*is_table=*/true);
  } else if (const auto plain = leaf.object<Variable>()) {
    add(plain->storage(), /*is_table=*/false);
  } else if (const auto variable = leaf.object<AbstractVariable>()) {
    for (const auto& component : variable->components())
      add(component->storage(), /*is_table=*/false);
  }
}

absl::Status ClusterSnapshot::Cut(std::vector<Value>& leaves, const Options& options) {
  struct Asked {
    Shard* shard;
    ServerRequests::Answer table = nullptr;
    ServerRequests::Answer changes = nullptr;
  };
  ServerRequests::Answer taken;
  std::vector<Asked> asked;
  {
    const Core::Section section(core_);
    SW_RETURN_IF_ERROR(core_.ended());
    for (auto next = shards_.begin(); next != shards_.end();) {
      Shard& shard = next->second;
      SW_RETURN_IF_ERROR(core_.catalog().Check(shard.id, Catalog::User::kAnyone));
      const std::vector<Peer*>& copies = core_.catalog().shard(shard.id).current;
      shard.server = copies[0];
      shard.others.assign(copies.begin() + 1, copies.end());
      if (options.hold || !shard.server->knows_1_1()) {
        holds_commits_ = true;
        next = shards_.erase(next);
        continue;
      }
      may_repeat_ |= options.may_fail_over && !shard.others.empty();
      asked.push_back({&shard});
      ++next;
    }
    if (options.at_cut) SW_RETURN_IF_ERROR(options.at_cut());
    if (holds_commits_) core_.checkpointer().HoldCommits();
    for (Value& leaf : leaves) {
      const auto iterator = leaf.object<PerWorkerIterator>();
      if (iterator == nullptr) continue;
      leaf = Value::Bytes(core_.lender().ledger(iterator->lease()->id()).Save());
    }
    // In order, so that a simulation repeats.
    std::sort(asked.begin(), asked.end(),
              [](auto& a, auto& b) { return a.shard->id < b.shard->id; });
    CommitLog::ShardsByServer by_server;
    for (const Asked& one : asked) {
      servers_[one.shard->server->index()] = one.shard->server;
      for (Peer* server : core_.catalog().shard(one.shard->id).current) {
        by_server[server->index()].push_back(one.shard->id);
      }
    }
    taken = requests_.Snapshot(by_server, options.mark, options.since);
    for (auto& [shard, table, changes] : asked) {
      if (shard->is_table) table = AskAbout(*shard, remote::kTableStateSlot);
      if (options.since != 0) changes = AskAbout(*shard, remote::kChangesSlot);
    }
  }
  SW_RETURN_IF_ERROR(requests_.Await(taken).status());
  for (const auto& [shard, table, changes] : asked) {
    if (table != nullptr) {
      SW_ASSIGN_OR_RETURN(const Tensor words, TensorOf(requests_.Await(table)));
      SW_ASSIGN_OR_RETURN(shard->table, TableState::FromTensor(words));
    }
    if (changes == nullptr) continue;
    SW_ASSIGN_OR_RETURN(const Tensor words, TensorOf(requests_.Await(changes)));
    words.bytes().copy(reinterpret_cast<char*>(&shard->changes), sizeof shard->changes);
  }
  // A server may have answered meanwhile that it has lost a commit from before the cut.
  const Core::Section section(core_);
  for (const auto& [storage, shard] : shards_)
    SW_RETURN_IF_ERROR(core_.catalog().Check(shard.id, Catalog::User::kAnyone));
  return absl::OkStatus();
}

ServerRequests::Answer ClusterSnapshot::AskAbout(const Shard& shard, int32_t slot) {
  wire::SnapshotRead read;
  Describe(shard, slot, 0, 0, read);
  return requests_.Ask(*shard.server, wire::Request::READ_SNAPSHOT,
                       remote::PackMessage(read).value_or(remote::Packed()));
}

bool ClusterSnapshot::FailOver() {
  if (!may_repeat_) return false;
  const Core::Section section(core_);
  bool moved = false;
  servers_.clear();
  for (auto& [storage, shard] : shards_) {
    const std::vector<Peer*>& current = core_.catalog().shard(shard.id).current;
    while (!shard.others.empty() && shard.server != current[0]) {
      shard.server = shard.others.front();
      shard.others.erase(shard.others.begin());
      moved = true;
    }
    servers_[shard.server->index()] = shard.server;
  }
  return moved;
}

void ClusterSnapshot::Describe(const Shard& shard, int32_t slot, int64_t offset, int64_t size,
                               wire::SnapshotRead& read) const {
  const auto readers = shard.readers.find(slot);
  read.set_shard(shard.id);
  read.set_slot(slot);
  read.set_offset(offset);
  read.set_size(size);
  read.set_release(!may_repeat_ && readers != shard.readers.end() && readers->second == 1);
}

absl::Status ClusterSnapshot::Read(const Shard& shard, int32_t slot, int64_t offset, int64_t size,
                                   char* out) {
  for (int64_t at = 0, count = 0; (count = std::min(remote::kMaxSnapshotRead, size - at)) > 0;
       at += count) {
    wire::SnapshotRead read;
    Describe(shard, slot, offset + at, count, read);
    SW_ASSIGN_OR_RETURN(remote::Packed body, remote::PackMessage(read));
    ServerRequests::Answer answer;
    {
      const Core::Section section(core_);
      answer = requests_.Ask(*shard.server, wire::Request::READ_SNAPSHOT, std::move(body));
    }
    SW_ASSIGN_OR_RETURN(const Tensor bytes, TensorOf(requests_.Await(answer)));
    if (bytes.num_bytes() != count)
      return absl::DataLossError("a server's reply has the wrong shape");
    std::memcpy(out + at, bytes.data(), count);
  }
  return absl::OkStatus();
}

SourcePtr ClusterSnapshot::SourceOf(const Storage& storage, int32_t slot, const TensorSpec& spec) {
  Shard& shard = shards_.at(&storage);
  ++shard.readers[slot];
  SourcePtr source = SourceOfReads(spec, "a server",
                                   [this, &shard, slot](int64_t offset, int64_t size, char* out) {
                                     return Read(shard, slot, offset, size, out);
                                   });
  sources_[source.get()] = {&shard, slot};
  return source;
}

absl::Status ClusterSnapshot::FindHolders(const OutputSite& site) {
  site_ = site.Serialize();
  const ArenaMessage<wire::Transfer> probe;
  probe->set_kind(wire::Transfer::PROBE);
  probe->set_site(site_);
  SW_ASSIGN_OR_RETURN(holders_, requests_.TryOnEach(servers_, *probe));
  return absl::OkStatus();
}

int ClusterSnapshot::HolderOf(const ArraySource& shard) const {
  const auto found = sources_.find(&shard);
  if (found == sources_.end()) return 0;
  const int index = found->second.first->server->index();
  return holders_.count(index) > 0 ? index + 1 : 0;
}

absl::Status ClusterSnapshot::Start(int holder, const std::vector<FileJob>& jobs,
                                    int64_t block_bytes) {
  const ArenaMessage<wire::Transfer> transfer;
  transfer->set_kind(wire::Transfer::WRITE);
  transfer->set_site(site_);
  transfer->set_block_bytes(block_bytes);
  for (const FileJob& job : jobs) {
    wire::Transfer::File& file = *transfer->add_files();
    file.set_name(job.name);
    file.set_size(job.size);
    file.set_header(job.header);
    for (const auto& [source, offset] : job.pieces) {
      const auto [shard, slot] = sources_.at(source.get());
      wire::Transfer::Piece& piece = *file.add_pieces();
      Describe(*shard, slot, 0, source->num_bytes(), *piece.mutable_bytes());
      piece.set_file_offset(offset);
    }
  }
  return requests_.StartTransfer(*servers_.at(holder - 1), *transfer);
}

absl::StatusOr<ShardHolders::Checksums> ClusterSnapshot::Finish(Progress& progress) {
  SW_ASSIGN_OR_RETURN(auto outcomes,
                      requests_.FinishTransfers(progress, /*all_must_succeed=*/true));
  Checksums checksums;
  for (auto& [index, outcome] : outcomes) checksums[index + 1] = std::move(outcome.checksums);
  return checksums;
}

}  // namespace shardwise::coordinator
