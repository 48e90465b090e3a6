#include "cc/coordinator/commits/placer.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/string_view.h"

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kFirstPause = absl::Seconds(2);
constexpr absl::Duration kLongestPause = absl::Minutes(10);

absl::string_view HostOf(const Peer& server) {
  return absl::string_view(server.address()).substr(0, server.address().rfind(':'));
}

bool SharesHost(const Peer& server, absl::Span<Peer* const> others) {
  return std::any_of(others.begin(), others.end(),
                     [&](const Peer* other) { return HostOf(*other) == HostOf(server); });
}

}  // namespace

std::vector<Peer*> Placer::Spread(Peer& first, absl::Span<Peer* const> candidates,
                                  size_t from) const {
  std::vector<Peer*> chosen = {&first};
  for (const bool may_share_host : {false, true}) {
    for (size_t i = 0; i < candidates.size() && static_cast<int>(chosen.size()) < replicas_; ++i) {
      Peer* const next = candidates[(from + i) % candidates.size()];
      if (!absl::c_linear_search(chosen, next) && (may_share_host || !SharesHost(*next, chosen))) {
        chosen.push_back(next);
      }
    }
  }
  return chosen;
}

bool Placer::is_draining(const Peer& server) const {
  const auto found = servers_.find(server.index());
  return server.leaving() ||
         (found != servers_.end() && (found->second.asks || found->second.let_go));
}

std::vector<Peer*> Placer::Staying(const Catalog::Shard& shard) const {
  std::vector<Peer*> staying;
  for (Peer* server : shard.current) {
    if (!is_draining(*server)) staying.push_back(server);
  }
  return staying;
}

int64_t Placer::CountMissing() const {
  int64_t missing = 0;
  for (const auto& [id, shard] : catalog_.shards()) {
    const size_t copies = shard.damage.ok() ? Staying(shard).size() : 0;
    missing += std::max<int64_t>(replicas_ - static_cast<int64_t>(copies), 0);
  }
  return missing;
}

std::vector<Placer::Fill> Placer::PlanFills(absl::Duration now) const {
  // A member of 1.0 could not follow a shard that moves.
  const auto is_old = [](const auto& peer) { return peer->up() && !peer->knows_1_1(); };
  if (std::any_of(membership_.workers().begin(), membership_.workers().end(), is_old)) return {};
  std::map<int, int64_t> bytes;  // By the index of each server that can take a copy.
  bool any_draining = false;
  for (const auto& server : membership_.servers()) {
    const auto known = servers_.find(server->index());
    const bool paused = known != servers_.end() && known->second.paused_until > now;
    any_draining |= is_draining(*server) && catalog_.HasCopies(*server);
    if (server->healthy() && server->knows_1_1() && !is_draining(*server) && !paused) {
      bytes[server->index()] = catalog_.usage(*server).bytes;
    }
  }
  if (replicas_ == 1 && !any_draining) return {};

  std::vector<Fill> fills;
  for (const auto& [id, shard] : catalog_.shards()) {
    if (!shard.has_value || !shard.current[0]->up() || !shard.current[0]->knows_1_1()) continue;
    const std::vector<Peer*> staying = Staying(shard);
    if (static_cast<int>(staying.size()) >= replicas_) continue;
    const auto rank = [&](const Peer& server) {
      return std::tuple(SharesHost(server, staying), bytes[server.index()]);
    };
    Peer* best = nullptr;
    for (const auto& [index, held] : bytes) {
      Peer& server = *membership_.servers()[index];
      if (!shard.IsOn(server) && (best == nullptr || rank(server) < rank(*best))) best = &server;
    }
    if (best == nullptr) continue;
    bytes[best->index()] += shard.bytes + 1;
    fills.push_back({id, best});
  }
  std::stable_sort(fills.begin(), fills.end(), [&](const Fill& a, const Fill& b) {
    return catalog_.shard(a.shard).bytes < catalog_.shard(b.shard).bytes;
  });
  return fills;
}

bool Placer::OnFillFailed(const Peer& target, absl::Duration now) {
  Server& server = servers_[target.index()];
  if (server.paused_until > now) return false;  // Several fills of one round.
  if (now - server.paused_until > kLongestPause) server.pause = absl::ZeroDuration();
  server.pause = std::clamp(2 * server.pause, kFirstPause, kLongestPause);
  server.paused_until = now + server.pause;
  return true;
}

void Placer::FinishDrains() {
  const Peers& all = membership_.servers();
  const bool one_is_starting = std::any_of(all.begin(), all.end(), [&](const auto& server) {
    return server->state() == Peer::State::kConnecting && !is_draining(*server);
  });
  const auto is_up = [](const Peer* server) { return server->up(); };
  for (auto& [index, state] : servers_) {
    Peer& server = *all[index];
    if (!state.asks || !server.up() || (one_is_starting && catalog_.HasCopies(server))) continue;
    const auto is_being_made = [&](const auto& entry) {
      return entry.second.IsOn(server) && !entry.second.has_value && entry.second.damage.ok();
    };
    if (absl::c_any_of(catalog_.shards(), is_being_made)) continue;  // It can be moved only then.
    for (const auto& [id, shard] : catalog_.shards()) {
      if (!shard.IsOn(server)) continue;
      const std::vector<Peer*> staying = Staying(shard);
      if (std::any_of(staying.begin(), staying.end(), is_up)) catalog_.TakeOut(id, server);
    }
    if (log_.gate_closed()) continue;  // The job's last record still counts on it.
    state.asks = false;
    state.let_go = true;
    server.outbox()->set_drain(true);
  }
}

}  // namespace shardwise::coordinator
