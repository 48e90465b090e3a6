#include "cc/coordinator/status_report.h"

#include <string>
#include <utility>
#include <vector>

namespace shardwise::coordinator {
namespace {

Value DescribePeer(const Peer& peer, std::vector<std::pair<std::string, Value>> entries,
                   const char* state_if_up) {
  constexpr const char* kStates[] = {"up", "connecting", "unreachable", "absent", "removed"};
  const char* state = peer.up() ? state_if_up : kStates[static_cast<int>(peer.state())];
  entries.emplace_back("name", Value::String(peer.name()));
  entries.emplace_back("address", Value::String(peer.address()));
  entries.emplace_back("state", Value::String(state));
  entries.emplace_back("error",
                       Value::String(peer.up() ? "" : std::string(peer.why_down().message())));
  entries.emplace_back("restarts", Value::Int(peer.restarts()));
  return Value::Dict(std::move(entries));
}

}  // namespace

Value ReportStatus(const Membership& membership, const Scheduler& scheduler, const Catalog& catalog,
                   const CommitLog& log) {
  std::vector<Value> workers;
  int64_t in_flight = 0;
  double rate = 0;
  for (const auto& worker : membership.workers()) {
    if (!worker->member()) continue;
    const Dispatcher::Activity activity = scheduler.dispatcher().activity(*worker);
    in_flight += activity.in_flight;
    rate += activity.rate;
    workers.push_back(DescribePeer(*worker,
                                   {{"in_flight", Value::Int(activity.in_flight)},
                                    {"completed", Value::Int(activity.completed)},
                                    {"rate", Value::Float(activity.rate)}},
                                   activity.draining ? "draining" : "up"));
  }
  std::vector<Value> servers;
  for (const auto& server : membership.servers()) {
    if (!server->member()) continue;
    const Catalog::Usage usage = catalog.usage(*server);
    servers.push_back(DescribePeer(
        *server, {{"variables", Value::Int(usage.shards)}, {"bytes", Value::Int(usage.bytes)}},
        usage.damaged == 0 ? "up" : "needs_restore"));
  }
  std::vector<Value> tables;
  for (const Catalog::TableUsage& table : catalog.tables()) {
    tables.push_back(Value::Dict({{"name", Value::String(table.name)},
                                  {"shards", Value::Int(table.shards)},
                                  {"rows", Value::Int(table.rows)},
                                  {"bytes", Value::Int(table.bytes)},
                                  {"admissions", Value::Int(table.admissions)},
                                  {"evictions", Value::Int(table.evictions)}}));
  }
  const Queue::Counters& counters = scheduler.queue().counters();
  return Value::Dict({{"scheduled", Value::Int(counters.scheduled)},
                      {"queued", Value::Int(counters.queued)},
                      {"queued_bytes", Value::Int(counters.bytes)},
                      {"in_flight", Value::Int(in_flight)},
                      {"succeeded", Value::Int(counters.succeeded)},
                      {"failed", Value::Int(counters.failed)},
                      {"cancelled", Value::Int(counters.cancelled)},
                      {"retries", Value::Int(scheduler.retries())},
                      {"taken_back", Value::Int(scheduler.taken_back())},
                      {"unfetched_bytes", Value::Int(scheduler.results().unfetched_bytes())},
                      {"last_entry", Value::Int(static_cast<int64_t>(log.last_entry()))},
                      {"rate", Value::Float(rate)},
                      {"tables", Value::List(std::move(tables))},
                      {"workers", Value::List(std::move(workers))},
                      {"servers", Value::List(std::move(servers))}});
}

}  // namespace shardwise::coordinator
