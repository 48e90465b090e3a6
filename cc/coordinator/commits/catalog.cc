#include "cc/coordinator/commits/catalog.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "cc/base/status.h"

namespace shardwise::coordinator {
namespace {

absl::Status Unavailable(const Peer& server, absl::string_view why) {
  return Error(absl::StatusCode::kUnavailable, "parameter server ", server.name(), " ", why);
}

void Erase(std::vector<Peer*>& servers, const Peer& server) {
  servers.erase(std::remove(servers.begin(), servers.end(), &server), servers.end());
}

}  // namespace

bool Catalog::Shard::IsOn(const Peer& server) const {
  return absl::c_linear_search(current, &server) || absl::c_linear_search(filling, &server);
}

std::vector<Peer*> Catalog::Shard::all() const {
  std::vector<Peer*> servers = current;
  servers.insert(servers.end(), filling.begin(), filling.end());
  return servers;
}

Catalog::Catalog(const Membership& membership, CommitLog& log)
    : membership_(membership), log_(log) {
  log.SetShards(*this);
}

void Catalog::Add(uint64_t id, Shard shard) {
  CountUsage(shard, 1);
  Announce(id, shard.current);
  shards_[id] = std::move(shard);
}

void Catalog::AddToTable(uint64_t id, uint64_t table, const std::string& name) {
  table_shards_[id] = {table, {name}};
}

void Catalog::Create(uint64_t id, remote::Packed recipe, OnReply on_reply) {
  struct Creation {
    size_t unanswered;
    OnReply on_reply;
    absl::Status status = absl::OkStatus();
  };
  const std::vector<Peer*> servers = shard(id).current;
  const auto creation = std::make_shared<Creation>(Creation{servers.size(), std::move(on_reply)});
  for (Peer* server : servers) {
    log_.Create(*server, id, recipe, [this, id, server, creation](const auto& reply) {
      const auto found = shards_.find(id);
      if (found == shards_.end() || found->second.IsOn(*server)) {
        creation->status.Update(reply.status());
      }
      if (--creation->unanswered > 0) return;
      if (!creation->status.ok()) return creation->on_reply(creation->status);
      if (found != shards_.end()) {
        found->second.has_value = true;
        wire::TableSize empty;
        empty.set_shard(id);
        OnTableSize(empty);
        Change(found->second, [&] { found->second.damage = absl::OkStatus(); });
      }
      creation->on_reply(remote::Packed());
    });
  }
}

void Catalog::Remove(uint64_t id) {
  const auto removed = shards_.extract(id);
  if (removed.empty()) return;
  table_shards_.erase(id);
  CountUsage(removed.mapped(), -1);
  for (Peer* server : removed.mapped().all()) log_.Delete(*server, id);
  Announce(id, {});
}

absl::Status Catalog::Check(uint64_t id, User user) const {
  const Shard& shard = shards_.at(id);
  const Peer& server = *shard.current[0];
  if (server.gone()) return server.Unavailable();
  if (!shard.damage.ok()) return Unavailable(server, shard.damage.message());
  if (shard.restoring && user != User::kRestore) {
    return Unavailable(server, "is restoring this variable; wait for the restore to end");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Peer*>> Catalog::AnchorServers() const {
  SW_RETURN_IF_ERROR(Annotate(Check(anchor(), User::kAnyone), "the job's positions"));
  return shard(anchor()).all();
}

// Until the version is first raised, each shard is on the one server that its variable names.
void Catalog::SendRoute(Peer& worker, uint64_t id, absl::Span<Peer* const> servers) {
  if (log_.placement() == 0 || !worker.up() || !worker.knows_1_1()) return;
  worker.outbox()->set_placement(log_.placement());
  wire::Route& route = *worker.outbox()->add_routes();
  route.set_shard(id);
  for (const Peer* server : servers) route.add_servers(server->name());
}

void Catalog::Announce(uint64_t id, absl::Span<Peer* const> servers) {
  for (const auto& worker : membership_.workers()) SendRoute(*worker, id, servers);
}

void Catalog::OnWorkerUp(Peer& worker) {
  for (const auto& [id, shard] : shards_) SendRoute(worker, id, shard.all());
}

void Catalog::BeginFill(uint64_t id, Peer& server) {
  Shard& shard = shards_.at(id);
  Change(shard, [&] { shard.filling.push_back(&server); });
  log_.RaisePlacement();
  Announce(id, shard.all());
}

bool Catalog::IsFilling(uint64_t id, const Peer& server) const {
  const auto found = shards_.find(id);
  return found != shards_.end() && absl::c_linear_search(found->second.filling, &server);
}

// Its route stays, since writes go to the same servers, and reads to the same first.
void Catalog::FinishFill(uint64_t id, Peer& server) {
  if (!IsFilling(id, server)) return;
  Shard& shard = shards_.at(id);
  Change(shard, [&] {
    Erase(shard.filling, server);
    shard.current.push_back(&server);
  });
}

void Catalog::TakeOut(uint64_t id, Peer& server) {
  Shard& shard = shards_.at(id);
  if (absl::c_linear_search(shard.current, &server)) {
    ++copies_lost_;
    log_.CloseGate();
  }
  Change(shard, [&] {
    Erase(shard.current, server);
    Erase(shard.filling, server);
  });
  log_.RaisePlacement();
  Announce(id, shard.all());
  log_.Delete(server, id);
}

void Catalog::TakeOutFillingCopies() {
  for (auto& [id, shard] : shards_) {
    while (!shard.filling.empty()) TakeOut(id, *shard.filling.back());
  }
}

void Catalog::TakeOutDoubted() {
  const auto is_healthy = [](const Peer* server) { return server->healthy(); };
  for (const auto& server : membership_.servers()) {
    if (!server->doubted() || !HasCopies(*server)) continue;
    for (auto& [id, shard] : shards_) {
      if (absl::c_linear_search(shard.filling, server.get()) ||
          (shard.IsOn(*server) &&
           std::any_of(shard.current.begin(), shard.current.end(), is_healthy))) {
        TakeOut(id, *server);
      }
    }
    if (!HasCopies(*server)) log_.GiveUp(*server, server->Unavailable());
  }
}

Catalog::Usage Catalog::usage(const Peer& server) const {
  return static_cast<size_t>(server.index()) < usage_.size() ? usage_[server.index()] : Usage();
}

std::vector<Catalog::TableUsage> Catalog::tables() const {
  std::vector<TableUsage> tables;
  uint64_t last = 0;
  for (const auto& [id, shard] : table_shards_) {  // Those of a table have consecutive ids.
    if (std::exchange(last, shard.table) != shard.table) tables.push_back({shard.usage.name});
    TableUsage& total = tables.back();
    ++total.shards;
    if (!shards_.at(id).has_value) continue;
    total.rows += shard.usage.rows;
    total.bytes += shard.usage.bytes;
    total.admissions += shard.usage.admissions;
    total.evictions += shard.usage.evictions;
  }
  return tables;
}

void Catalog::OnTableSize(const wire::TableSize& size) {
  const auto found = table_shards_.find(size.shard());
  if (found == table_shards_.end()) return;
  TableUsage& usage = found->second.usage;
  usage.rows = size.rows();
  usage.bytes = size.bytes();
  usage.admissions = size.admissions();
  usage.evictions = size.evictions();
  Shard& shard = shards_.at(size.shard());
  Change(shard, [&] { shard.bytes = size.bytes(); });
}

void Catalog::Change(Shard& shard, absl::FunctionRef<void()> change) {
  CountUsage(shard, -1);
  change();
  CountUsage(shard, 1);
}

void Catalog::CountUsage(const Shard& shard, int sign) {
  usage_.resize(membership_.servers().size());
  for (const std::vector<Peer*>* servers : {&shard.current, &shard.filling}) {
    for (const Peer* server : *servers) {
      Usage& usage = usage_[server->index()];
      usage.shards += sign;
      usage.bytes += sign * shard.bytes;
      usage.of_tables += shard.is_of_table ? sign : 0;
      usage.damaged += shard.damage.ok() ? 0 : sign;
      usage.filling += servers == &shard.filling ? sign : 0;
      usage.read += server == shard.current[0] ? sign : 0;
    }
  }
}

void Catalog::SortEmptiestFirst(std::vector<Peer*>& servers) const {
  // A table starts empty, so each of its shards counts for some of what it will grow to.
  constexpr int64_t kRoomToGrow = int64_t{64} << 20;
  const auto load = [&](const Peer* server) {
    const Usage held = usage(*server);
    return std::tuple(held.bytes + kRoomToGrow * held.of_tables, held.shards, held.read);
  };
  std::stable_sort(servers.begin(), servers.end(),
                   [&](const Peer* a, const Peer* b) { return load(a) < load(b); });
}

void Catalog::BeginRestore(absl::Span<const uint64_t> ids) {
  for (const uint64_t id : ids) shards_.at(id).restoring = true;
  log_.CloseGate();
}

absl::Status Catalog::EndRestore(absl::Span<const uint64_t> ids, absl::Status outcome) {
  log_.CloseGate();
  for (const uint64_t id : ids) {
    const Shard& shard = shards_.at(id);
    if (!shard.damage.ok()) outcome.Update(Unavailable(server(id), shard.damage.message()));
  }
  for (const uint64_t id : ids) {
    Shard& shard = shards_.at(id);
    shard.restoring = false;
    if (!outcome.ok())
      Invalidate(id, shard, "has lost this variable, which was left half restored");
  }
  return outcome;
}

std::vector<uint64_t> Catalog::TakeOutAllButLast(Peer& server) {
  std::vector<uint64_t> last;
  for (auto& [id, shard] : shards_) {
    if (!shard.IsOn(server)) continue;
    // They may have been filled from this copy.
    while (shard.current[0] == &server && !shard.filling.empty())
      TakeOut(id, *shard.filling.back());
    if (shard.current == std::vector{&server}) {
      last.push_back(id);
    } else {
      TakeOut(id, server);
    }
  }
  return last;
}

void Catalog::OnRestarted(Peer& server) {
  for (const uint64_t id : TakeOutAllButLast(server)) {
    Shard& shard = shards_.at(id);
    // A shard that is still being created is no loss: its creator gets the error.
    if (!std::exchange(shard.has_value, false)) continue;
    Change(shard, [&] { shard.damage = Damage("has restarted and lost this variable"); });
  }
}

void Catalog::OnDiverged(Peer& server, const absl::Status& why) {
  const std::string cause =
      absl::StrCat("could not apply a commit (", why.message(), "), and has lost this variable");
  for (const uint64_t id : TakeOutAllButLast(server)) {
    if (Shard& shard = shards_.at(id); shard.has_value) Invalidate(id, shard, cause);
  }
}

absl::Status Catalog::Damage(absl::string_view cause) const {
  return Error(absl::StatusCode::kUnavailable, cause, "; restore it from a checkpoint",
               anchor_ != nullptr ? ", as running the job's program again does" : "");
}

void Catalog::Invalidate(uint64_t id, Shard& shard, absl::string_view cause) {
  shard.has_value = false;
  Change(shard, [&] { shard.damage = Damage(cause); });
  for (Peer* server : shard.current) log_.Delete(*server, id, shard.damage);
}

}  // namespace shardwise::coordinator
