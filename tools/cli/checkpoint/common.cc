#include "tools/cli/checkpoint/common.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <iostream>

namespace shardwise::cli {
namespace {

constexpr std::array<int, 3> kStopSignals = {SIGINT, SIGTERM, SIGHUP};
volatile std::sig_atomic_t stop_signal = 0;

// A second signal is not caught, in case the work is stuck.
extern "C" void NoteSignal(int number) {
  stop_signal = number;
  (void)std::signal(number, SIG_DFL);
}

// Leaves alone the signals that the caller ignores, as nohup does.
void HandleStopSignals(void (*handler)(int)) {
  for (const int number : kStopSignals) {
    if (std::signal(number, handler) == SIG_IGN) (void)std::signal(number, SIG_IGN);
  }
}

}  // namespace

OwnedMesh ParseMeshFlag(const std::string& text) {
  OwnedMesh mesh;
  CheckUsage(sw_mesh_parse(text.data(), text.size(), mesh.out()));
  return mesh;
}

sw_split ParseSplitFlag(const std::string& name) {
  sw_split split = SW_SPLIT_EVEN;
  if (!name.empty()) CheckUsage(sw_split_from_name(name.data(), name.size(), &split));
  return split;
}

std::vector<const char*> CStrings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

OwnedRules RulesFlags::Parse(const std::string& prefix, const std::string& split) const {
  const sw_split rule = ParseSplitFlag(split);
  OwnedRules rules;
  if (mesh.empty()) {
    if (layouts.empty() && file.empty()) return rules;
    throw UsageError(prefix + (file.empty() ? "layout" : "rules") + " needs " + prefix +
                     "mesh, such as tp=4");
  }
  const std::vector<const char*> lines = CStrings(layouts);
  CheckUsage(
      sw_rules_create(ParseMeshFlag(mesh), lines.data(), nullptr, lines.size(), rule, rules.out()));
  if (file.empty()) return rules;
  OwnedRules all;
  Check(sw_rules_with_file(rules, file.data(), file.size(), all.out()));
  return all;
}

void InputFlags::Declare(Flags& flags) {
  flags.Optional("--split RULE", &split_, "For axes that do not divide evenly: ceil or balanced");
  flags.Optional("--from-mesh MESH", &ranks_.mesh,
                 "Read a folder of per-rank files, without metadata, that is on this mesh");
  flags.Optional("--from-layout GLOB=SPEC", &ranks_.layouts, "How those files split a tensor");
  flags.Optional("--from-rules FILE", &ranks_.file, "The same from a file, by name, or auto");
  flags.Optional("--dtype NAME", &dtype_, "What untyped NumPy arrays hold, such as bfloat16");
  flags.Optional("--skip-unsupported", &skip_unsupported_,
                 "Leave out what is no tensor, such as the objects in a pickle");
}

OwnedCheckpoint InputFlags::Open(const std::string& path, bool as_ranks) const {
  const OwnedRules rules = as_ranks ? ranks_.Parse("--from-", split_) : OwnedRules();
  sw_checkpoint_options options = {};
  options.struct_size = sizeof options;
  options.rules = rules;
  options.skip_unsupported = skip_unsupported_ ? 1 : 0;
  if (states_dtype()) {
    CheckUsage(sw_dtype_from_name(dtype_.data(), dtype_.size(), &options.untyped_dtype));
  }
  OwnedCheckpoint checkpoint;
  Check(sw_checkpoint_open(path.data(), path.size(), &options, checkpoint.out()));
  OwnedValue facts;
  Check(sw_checkpoint_describe(checkpoint, facts.out()));
  PrintWarnings(facts);
  return checkpoint;
}

Watcher::Watcher() {
  Check(sw_function_create(nullptr, 0, Report, this, nullptr, function_.out()));
  HandleStopSignals(NoteSignal);
}

Watcher::~Watcher() {
  bar_.Clear();
  HandleStopSignals(SIG_DFL);
  if (stop_signal != 0) (void)std::raise(stop_signal);
}

sw_error* Watcher::Report(void* self, const sw_scope* /*scope*/, const sw_value* args,
                          sw_value** /*out*/) {
  constexpr std::string_view kStopped = "interrupted";
  if (stop_signal != 0) return sw_error_create(SW_CODE_CANCELLED, kStopped.data(), kStopped.size());
  const int64_t done = sw_value_int(sw_value_item(args, 0));
  const int64_t total = sw_value_int(sw_value_item(args, 1));
  static_cast<Watcher*>(self)->bar_.Show(
      total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 1.0,
      FormatBytes(done) + " of " + FormatBytes(total));
  return nullptr;
}

void PrintWarnings(const sw_value* report, size_t skip) {
  const sw_value* warnings = Entry(report, "warnings");
  for (size_t i = skip; i < sw_value_count(warnings); ++i) {
    std::cerr << "shardwise: warning: " << Printable(TextOf(sw_value_item(warnings, i))) << '\n';
  }
}

std::string Printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string printable;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte >= ' ' && byte != 0x7f) {
      printable += character;
    } else {
      printable += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return printable;
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " B";
  double size = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  for (; size >= 1024; size /= 1024) ++unit;
  std::array<char, 32> text = {};
  (void)std::snprintf(text.data(), text.size(), "%.1f %ciB", size, *unit);
  return text.data();
}

std::string Plural(int64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::vector<int64_t> Extents(const sw_value* shape) {
  std::vector<int64_t> extents(sw_value_count(shape));
  for (size_t i = 0; i < extents.size(); ++i) extents[i] = sw_value_int(sw_value_item(shape, i));
  return extents;
}

int64_t CountOf(const sw_value* report, std::string_view key) {
  return static_cast<int64_t>(sw_value_count(Entry(report, key)));
}

void PrintTensors(const sw_value* report, const Row& more_headings, Row (*rest)(const sw_value*)) {
  std::vector<Row> rows = {{"tensor", "type", "size"}};
  rows[0].insert(rows[0].end(), more_headings.begin(), more_headings.end());
  const sw_value* tensors = Entry(report, "tensors");
  for (size_t i = 0; i < sw_value_count(tensors); ++i) {
    const sw_value* tensor = sw_value_item(tensors, i);
    size_t size = 0;
    const char* name = sw_value_key(tensors, i, &size);
    std::string shape;
    for (const int64_t extent : Extents(Entry(tensor, "shape"))) {
      shape += (shape.empty() ? "" : ",") + std::to_string(extent);
    }
    Row& row = rows.emplace_back(Row{
        Printable({name, size}), std::string(TextOf(Entry(tensor, "dtype"))) + "[" + shape + "]",
        FormatBytes(sw_value_int(Entry(tensor, "bytes")))});
    for (const std::string& cell : rest(tensor)) row.push_back(Printable(cell));
  }
  constexpr size_t kWidest = 100;  // One long name must not pad every row.
  std::vector<size_t> widths(rows[0].size(), 0);
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidest));
    }
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      std::cout << row[i] << std::string(widths[i] + 2 - std::min(row[i].size(), kWidest), ' ');
    }
    std::cout << row.back() << '\n';
  }
}

}  // namespace shardwise::cli
