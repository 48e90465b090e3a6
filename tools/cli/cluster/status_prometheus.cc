#include <initializer_list>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "tools/cli/cluster/status_formats.h"
#include "tools/cli/frame/abi.h"

namespace shardwise::cli {
namespace {

struct Metric {
  const char* key;   // In the status.
  const char* name;  // After "shardwise_". Counters end in "_total".
  const char* help;
};

// A dict of the status, and the labels of its samples.
struct Source {
  const sw_value* dict;
  std::string labels = {};
};

// The format takes only UTF-8, and has three escapes.
std::string Escaped(std::string_view text) {
  using nlohmann::json;
  const std::string quoted = json(text).dump(-1, ' ', false, json::error_handler_t::replace);
  std::string escaped;
  for (const char c : json::parse(quoted).get<std::string>()) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

// No two samples may have the same labels, but tables may have the same name.
std::vector<Source> ByName(const char* label, const std::vector<const sw_value*>& dicts) {
  std::vector<Source> sources;
  std::set<std::string> taken;
  for (const sw_value* dict : dicts) {
    std::string name = Escaped(TextOf(Entry(dict, "name")));
    while (!taken.insert(name).second) name += "#" + std::to_string(sources.size());
    sources.push_back({dict, "{" + std::string(label) + "=\"" + name + "\"}"});
  }
  return sources;
}

// Empty if it has none.
std::string NumberOf(const sw_value* dict, std::string_view key) {
  const sw_value* value = Entry(dict, key);
  const sw_value_kind kind = sw_value_get_kind(value);
  if (kind == SW_VALUE_INT || kind == SW_VALUE_FLOAT) return ToJson(value);
  if (key == "coordinator") return sw_value_count(value) > 0 ? "1" : "0";
  if (key == "checkpoint_error" && value != nullptr) return TextOf(value).empty() ? "0" : "1";
  if (key == "state") return TextOf(value) == "up" ? "1" : "0";
  return "";
}

void Print(std::ostream& out, const std::vector<Source>& sources,
           std::initializer_list<Metric> metrics) {
  for (const Metric& metric : metrics) {
    const std::string name = std::string("shardwise_") + metric.name;
    std::ostringstream samples;
    for (const Source& source : sources) {
      const std::string number = NumberOf(source.dict, metric.key);
      if (!number.empty()) samples << name << source.labels << ' ' << number << '\n';
    }
    if (samples.str().empty()) continue;
    const bool counts = name.substr(name.rfind('_')) == "_total";
    out << "# HELP " << name << ' ' << metric.help << "\n# TYPE " << name
        << (counts ? " counter\n" : " gauge\n") << samples.str();
  }
}

void PrintCoordinator(std::ostream& out, const sw_value* coordinator) {
  Print(out, {{coordinator}},
        {{"scheduled", "functions_scheduled_total", "Functions that were scheduled."},
         {"succeeded", "functions_succeeded_total", "Functions that have committed."},
         {"failed", "functions_failed_total", "Functions that ended with an error."},
         {"cancelled", "functions_cancelled_total", "Functions that were cancelled."},
         {"retries", "retries_total", "Attempts that were dropped and made again."},
         {"queued", "functions_queued", "Functions that wait for a worker."},
         {"in_flight", "functions_in_flight", "Functions that workers have."},
         {"queued_bytes", "queued_bytes", "Arguments of unfinished functions."},
         {"unfetched_bytes", "unfetched_bytes", "Results that the program has not fetched."},
         {"replicas", "replicas", "Copies that each shard should have."},
         {"missing_copies", "missing_copies", "Copies of shards that are lacking."},
         {"filling_copies", "filling_copies", "Copies that are being filled."},
         {"refilled_copies", "refilled_copies_total", "Copies that have been filled."},
         {"refilled_bytes", "refilled_bytes_total", "Bytes that filled copies."}});
  Print(out, ByName("worker", ItemsOf(Entry(coordinator, "workers"))),
        {{"state", "worker_up", "Whether the worker takes functions."},
         {"restarts", "worker_restarts_total", "Restarts of the worker."},
         {"completed", "worker_completed_total", "Attempts that the worker has ended."},
         {"in_flight", "worker_in_flight", "Functions that the worker has."}});
  Print(out, ByName("ps", ItemsOf(Entry(coordinator, "servers"))),
        {{"state", "ps_up", "Whether the parameter server is in full service."},
         {"restarts", "ps_restarts_total", "Restarts of the parameter server."},
         {"variables", "ps_shards", "Shards on the parameter server."},
         {"bytes", "ps_bytes", "Bytes of those shards."}});
  Print(out, ByName("table", ItemsOf(Entry(coordinator, "tables"))),
        {{"rows", "table_rows", "Rows of the table."},
         {"bytes", "table_bytes", "Memory of one copy of the table."},
         {"admissions", "table_admissions_total", "Rows that were made."},
         {"evictions", "table_evictions_total", "Rows that were evicted."}});
}

}  // namespace

std::string StatusAsPrometheus(const sw_value* status) {
  std::ostringstream out;
  const sw_value* coordinator = Entry(status, "coordinator");
  const sw_value* stored = Entry(status, "job");
  Print(out, {{status}},
        {{"coordinator", "coordinator_up", "Whether a coordinator has reported."}});
  Print(out, ByName("member", {status}),
        {{"memory_used", "memory_used_bytes", "Memory that counts for the member's budget."},
         {"memory_limit", "memory_limit_bytes", "That budget."}});
  Print(out, {{JobOf(status)}},
        {{"epoch", "job_epoch", "Coordinators that the job has had."},
         {"checkpoint_age", "job_checkpoint_age_seconds", "Age of the newest checkpoint."},
         {"checkpoint_error", "job_checkpoint_failing", "Whether the last try at one failed."}});
  Print(out, ByName("name", ItemsOf(Entry(stored, "positions"))),
        {{"done", "job_saved_elements", "Elements that are done in the newest checkpoint."},
         {"length", "job_elements", "Elements in all."}});
  PrintCoordinator(out, coordinator);
  return out.str();
}

}  // namespace shardwise::cli
