#include "cc/coordinator/status_report.h"

#include <string>
#include <utility>
#include <vector>

#include "cc/formats/job_folder.h"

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

Value DescribeJob(const JobState& job, absl::Time now) {
  if (!job.exists()) return {};
  constexpr const char* kResumed[] = {nullptr, "servers", "checkpoint"};
  const char* const resumed = kResumed[static_cast<int>(job.resumed())];
  Value newest;
  Value age;
  if (!job.checkpoints().empty()) {
    const JobState::Listed& listed = job.checkpoints().back();
    newest = Value::String(listed.name());
    age = Value::Float(absl::ToDoubleSeconds(now - absl::FromUnixNanos(listed.unix_nanos())));
  }
  return Value::Dict(
      {{"folder", Value::String(job.identity().folder)},
       {"id", Value::String(JobIdText(job.identity().id))},
       {"epoch", Value::Int(static_cast<int64_t>(job.identity().epoch))},
       {"resumed", resumed != nullptr ? Value::String(resumed) : Value()},
       {"checkpoint", std::move(newest)},
       {"checkpoint_age", std::move(age)},
       {"checkpoint_error", Value::String(std::string(job.checkpoint_failure().message()))}});
}

}  // namespace

Value ReportStatus(const StatusSources& sources, absl::Time now) {
  const auto& [options, membership, scheduler, catalog, log, placer, refills, job] = sources;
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
  int64_t filling = 0;
  for (const auto& server : membership.servers()) {
    if (!server->member()) continue;
    const Catalog::Usage usage = catalog.usage(*server);
    filling += usage.filling;
    const char* const state = placer.is_draining(*server) ? "draining" : "up";
    servers.push_back(DescribePeer(*server,
                                   {{"variables", Value::Int(usage.shards)},
                                    {"filling", Value::Int(usage.filling)},
                                    {"bytes", Value::Int(usage.bytes)}},
                                   usage.damaged == 0 ? state : "needs_restore"));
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
                      {"replicas", Value::Int(options.replicas)},
                      {"missing_copies", Value::Int(placer.CountMissing())},
                      {"filling_copies", Value::Int(filling)},
                      {"refilled_copies", Value::Int(refills.finished)},
                      {"refilled_bytes", Value::Int(refills.bytes)},
                      {"job", DescribeJob(job, now)},
                      {"tables", Value::List(std::move(tables))},
                      {"workers", Value::List(std::move(workers))},
                      {"servers", Value::List(std::move(servers))}});
}

}  // namespace shardwise::coordinator
