#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "shardwise/server.h"
#include "tools/cli/frame/abi.h"
#include "tools/cli/frame/command.h"
#include "tools/cli/frame/credential_flags.h"

namespace shardwise::cli {
namespace {

using Row = std::vector<std::string>;

std::string Cell(const sw_value* value) {
  switch (sw_value_get_kind(value)) {
    case SW_VALUE_BOOL:
      return sw_value_bool(value) != 0 ? "yes" : "no";
    case SW_VALUE_INT:
      return std::to_string(sw_value_int(value));
    case SW_VALUE_FLOAT: {
      std::ostringstream text;
      text << std::fixed << std::setprecision(1) << sw_value_float(value);
      return text.str();
    }
    default:
      return TextOf(value).empty() ? "-" : std::string(TextOf(value));
  }
}

// The keys of a dict's plain entries, with those that say what it is first.
Row Columns(const sw_value* dict) {
  Row keys;
  for (size_t i = 0; i < sw_value_count(dict); ++i) {
    const sw_value_kind kind = sw_value_get_kind(sw_value_item(dict, i));
    if (kind != SW_VALUE_NONE && kind < SW_VALUE_TUPLE) {
      keys.emplace_back(sw_value_key(dict, i, nullptr));
    }
  }
  for (const char* first : {"state", "address", "role", "name"}) {
    std::stable_partition(keys.begin(), keys.end(), [&](const auto& key) { return key == first; });
  }
  return keys;
}

void PrintTable(const std::string& title, const std::vector<const sw_value*>& dicts) {
  if (dicts.empty()) return;
  std::vector<Row> rows = {Columns(dicts[0])};
  for (const sw_value* dict : dicts) {
    Row row;
    for (const std::string& key : rows[0]) row.push_back(Cell(Entry(dict, key)));
    rows.push_back(std::move(row));
  }
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::cout << title << '\n' << std::left;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      std::cout << "  " << std::setw(static_cast<int>(widths[i])) << row[i];
    }
    std::cout << '\n';
  }
}

std::vector<const sw_value*> Items(const sw_value* list) {
  std::vector<const sw_value*> items(sw_value_count(list));
  for (size_t i = 0; i < items.size(); ++i) items[i] = sw_value_item(list, i);
  return items;
}

class Status : public Command {
  void Declare(Flags& flags) override {
    flags.Required("ADDRESS", &address_, "Any worker or parameter server of the cluster");
    flags.Optional("--json", &json_, "Print JSON");
    flags.Optional("--timeout SECONDS", &timeout_, "How long to wait for an answer");
    credentials_.Declare(flags);
    flags.Footer("A rate is in functions a second.");
  }

  void Run() override {
    const sw_credentials credentials = credentials_.Get();
    OwnedValue status;
    CheckUsage(
        sw_query_status(address_.data(), address_.size(), &credentials, timeout_, status.out()));
    if (json_) {
      std::cout << ToJson(status) << '\n';
      return;
    }
    PrintTable(address_, {status});
    const sw_value* coordinator = Entry(status, "coordinator");
    if (sw_value_count(coordinator) == 0) {
      std::cout << "No coordinator has reported.\n";
      return;
    }
    PrintTable("Coordinator", {coordinator});
    if (const sw_value* job = Entry(coordinator, "job"); sw_value_count(job) > 0)
      PrintTable("Job", {job});
    PrintTable("Workers", Items(Entry(coordinator, "workers")));
    PrintTable("Parameter servers", Items(Entry(coordinator, "servers")));
    PrintTable("Tables", Items(Entry(coordinator, "tables")));
  }

  std::string address_;
  bool json_ = false;
  double timeout_ = 10;
  CredentialFlags credentials_;
};

const Registration<Status> kStatus("status", "Show a cluster's workers, queue, retries and rates");

}  // namespace
}  // namespace shardwise::cli
