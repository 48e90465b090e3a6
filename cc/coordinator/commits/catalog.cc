#include "cc/coordinator/commits/catalog.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::coordinator {
namespace {

absl::Status Damage(absl::string_view cause) {
  return Error(absl::StatusCode::kUnavailable, cause, "; restore it from a checkpoint");
}

absl::Status Unavailable(const Peer& server, absl::string_view why) {
  return Error(absl::StatusCode::kUnavailable, "parameter server ", server.name(), " ", why);
}

}  // namespace

void Catalog::Add(uint64_t id, Peer& server, int64_t bytes) {
  Usage& usage = UsageOf(server);
  Shard& shard = shards_[id];
  shard.server = &server;
  shard.bytes = bytes;
  ++usage.shards;
  usage.bytes += shard.bytes;
}

void Catalog::AddToTable(uint64_t id, uint64_t table, const std::string& name) {
  table_shards_[id] = {table, {name}};
}

void Catalog::Create(uint64_t id, remote::Packed recipe, OnReply on_reply) {
  log_.Create(server(id), id, std::move(recipe),
              [this, id, on_reply = std::move(on_reply)](const auto& reply) {
                if (const auto shard = shards_.find(id); reply.ok() && shard != shards_.end()) {
                  shard->second.has_value = true;
                  wire::TableSize empty;
                  empty.set_shard(id);
                  OnTableSize(empty);
                  SetDamage(shard->second, absl::OkStatus());
                }
                on_reply(reply);
              });
}

void Catalog::Remove(uint64_t id) {
  const auto removed = shards_.extract(id);
  if (removed.empty()) return;
  table_shards_.erase(id);
  Shard& shard = removed.mapped();
  SetDamage(shard, absl::OkStatus());
  Usage& usage = UsageOf(*shard.server);
  --usage.shards;
  usage.bytes -= shard.bytes;
  log_.Delete(*shard.server, id);
}

absl::Status Catalog::Check(uint64_t id, User user) const {
  const Shard& shard = shards_.at(id);
  if (shard.server->gone()) return shard.server->Unavailable();
  if (!shard.damage.ok()) return Unavailable(*shard.server, shard.damage.message());
  if (shard.restoring && user != User::kRestore) {
    return Unavailable(*shard.server, "is restoring this variable; wait for the restore to end");
  }
  return absl::OkStatus();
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
    if (!has_value(id)) continue;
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
  UsageOf(*shard.server).bytes += size.bytes() - std::exchange(shard.bytes, size.bytes());
}

Catalog::Usage& Catalog::UsageOf(const Peer& server) {
  usage_.resize(std::max<size_t>(usage_.size(), server.index() + 1));
  return usage_[server.index()];
}

void Catalog::SortEmptiestFirst(std::vector<Peer*>& servers) const {
  const auto load = [&](const Peer* server) {
    const Usage held = usage(*server);
    return std::tuple(held.bytes, held.shards);
  };
  std::stable_sort(servers.begin(), servers.end(),
                   [&](const Peer* a, const Peer* b) { return load(a) < load(b); });
}

void Catalog::BeginRestore(absl::Span<const uint64_t> ids) {
  for (const uint64_t id : ids) shards_.at(id).restoring = true;
}

absl::Status Catalog::EndRestore(absl::Span<const uint64_t> ids, absl::Status outcome) {
  for (const uint64_t id : ids) {
    const Shard& shard = shards_.at(id);
    if (!shard.damage.ok()) outcome.Update(Unavailable(*shard.server, shard.damage.message()));
  }
  for (const uint64_t id : ids) {
    Shard& shard = shards_.at(id);
    shard.restoring = false;
    if (!outcome.ok())
      Invalidate(id, shard, "has lost this variable, which was left half restored");
  }
  return outcome;
}

void Catalog::OnRestarted(const Peer& server) {
  // A shard that is still being created is no loss: its creator gets the error.
  for (auto& [id, shard] : shards_) {
    if (shard.server != &server || !std::exchange(shard.has_value, false)) continue;
    SetDamage(shard, Damage("has restarted and lost this variable"));
  }
}

void Catalog::OnDiverged(const Peer& server, const absl::Status& why) {
  const std::string cause =
      absl::StrCat("could not apply a commit (", why.message(), "), and has lost this variable");
  for (auto& [id, shard] : shards_) {
    if (shard.server == &server && shard.has_value) Invalidate(id, shard, cause);
  }
}

void Catalog::SetDamage(Shard& shard, absl::Status damage) {
  UsageOf(*shard.server).damaged += (damage.ok() ? 0 : 1) - (shard.damage.ok() ? 0 : 1);
  shard.damage = std::move(damage);
}

void Catalog::Invalidate(uint64_t id, Shard& shard, absl::string_view cause) {
  shard.has_value = false;
  SetDamage(shard, Damage(cause));
  log_.Delete(*shard.server, id, shard.damage);
}

}  // namespace shardwise::coordinator
