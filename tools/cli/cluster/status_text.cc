#include <algorithm>
#include <cctype>
#include <iomanip>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "tools/cli/cluster/status_formats.h"
#include "tools/cli/frame/abi.h"

namespace shardwise::cli {
namespace {

using Row = std::vector<std::string>;

// Names come from users, and must not steer the terminal.
std::string Printable(std::string_view text) {
  std::string printable(text);
  std::replace_if(
      printable.begin(), printable.end(), [](unsigned char c) { return std::iscntrl(c); }, '?');
  return printable;
}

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
      return TextOf(value).empty() ? "-" : Printable(TextOf(value));
  }
}

// The keys of a dict's plain entries, with those that say what it is first, and a long error last.
Row Columns(const sw_value* dict, bool with_nones) {
  Row keys;
  for (size_t i = 0; i < sw_value_count(dict); ++i) {
    const sw_value_kind kind = sw_value_get_kind(sw_value_item(dict, i));
    const bool is_plain = kind < SW_VALUE_TUPLE && (with_nones || kind != SW_VALUE_NONE);
    if (is_plain) keys.emplace_back(sw_value_key(dict, i, nullptr));
  }
  std::stable_partition(keys.begin(), keys.end(), [](const auto& key) { return key != "error"; });
  for (const char* first : {"state", "address", "role", "name"}) {
    std::stable_partition(keys.begin(), keys.end(), [&](const auto& key) { return key == first; });
  }
  return keys;
}

// Counters by themselves, as many to a line as fit a narrow terminal.
void PrintCounters(std::ostream& out, const char* title, const sw_value* dict) {
  constexpr size_t kWidth = 80;
  if (sw_value_count(dict) == 0) return;
  std::string line = title;
  bool is_title = true;
  for (const std::string& key : Columns(dict, /*with_nones=*/false)) {
    const std::string item = "  " + key + " " + Cell(Entry(dict, key));
    if (std::exchange(is_title, false) || line.size() + item.size() >= kWidth) {
      out << std::exchange(line, "") << '\n';
    }
    line += item;
  }
  out << line << '\n';
}

void PrintTable(std::ostream& out, const char* title, const std::vector<const sw_value*>& dicts) {
  if (dicts.empty()) return;
  std::vector<Row> rows = {Columns(dicts[0], /*with_nones=*/true)};
  for (const sw_value* dict : dicts) {
    Row row;
    for (const std::string& key : rows[0]) row.push_back(Cell(Entry(dict, key)));
    rows.push_back(std::move(row));
  }
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  out << title << '\n' << std::left;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      out << "  " << std::setw(static_cast<int>(widths[i])) << row[i];
    }
    out << '\n';
  }
}

}  // namespace

std::string StatusAsText(const sw_value* status) {
  std::ostringstream out;
  const sw_value* coordinator = Entry(status, "coordinator");
  const sw_value* stored = Entry(status, "job");
  if (stored == nullptr) PrintCounters(out, "Server", status);
  PrintCounters(out, "Job", JobOf(status));
  PrintTable(out, "In its newest checkpoint", ItemsOf(Entry(stored, "positions")));
  if (sw_value_count(coordinator) == 0) {
    out << "No coordinator has reported";
    if (stored != nullptr) out << ": " << Printable(TextOf(Entry(status, "error")));
    out << ".\n";
  }
  PrintCounters(out, "Coordinator", coordinator);
  PrintTable(out, "Workers", ItemsOf(Entry(coordinator, "workers")));
  PrintTable(out, "Parameter servers", ItemsOf(Entry(coordinator, "servers")));
  PrintTable(out, "Tables", ItemsOf(Entry(coordinator, "tables")));
  return out.str();
}

}  // namespace shardwise::cli
