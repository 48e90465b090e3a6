// What the commands on checkpoints share: flags, and printing.

#ifndef SHARDWISE_TOOLS_CLI_CHECKPOINT_COMMON_H_
#define SHARDWISE_TOOLS_CLI_CHECKPOINT_COMMON_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cc/base/progress_bar.h"
#include "shardwise/checkpoint.h"
#include "tools/cli/frame/abi.h"
#include "tools/cli/frame/command.h"

namespace shardwise::cli {

using OwnedCheckpoint = Owned<sw_checkpoint, sw_checkpoint_release>;
using OwnedMesh = Owned<sw_mesh, sw_mesh_release>;
using OwnedRules = Owned<sw_rules, sw_rules_release>;

OwnedMesh ParseMeshFlag(const std::string& text);
sw_split ParseSplitFlag(const std::string& name);  // Empty means even.

// Valid as long as `texts`.
std::vector<const char*> CStrings(const std::vector<std::string>& texts);

// --mesh, --layout and --rules, or the same after a prefix.
struct RulesFlags {
  // Null if there is no mesh.
  OwnedRules Parse(const std::string& prefix, const std::string& split) const;

  std::string mesh;
  std::vector<std::string> layouts;
  std::string file;
};

// What an input's files cannot say themselves.
class InputFlags {
 public:
  void Declare(Flags& flags);
  const std::string& split() const { return split_; }
  bool states_dtype() const { return !dtype_.empty(); }

  // Prints the warnings. With `as_ranks`, --from-mesh and its rules apply.
  OwnedCheckpoint Open(const std::string& path, bool as_ranks = true) const;

 private:
  RulesFlags ranks_;
  std::string split_;
  std::string dtype_;
  bool skip_unsupported_ = false;
};

// Draws a bar for a call of the library, and makes Ctrl-C stop that call, so that it cleans up.
class Watcher {
 public:
  Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();  // Dies of the signal, if there was one.

  const sw_function* function() const { return function_; }

 private:
  static sw_error* Report(void* self, const sw_scope* scope, const sw_value* args, sw_value** out);

  ProgressBar bar_;
  Owned<sw_function, sw_function_release> function_;
};

// Prints each of a report's "warnings" after the first `skip`.
void PrintWarnings(const sw_value* report, size_t skip = 0);

// Text from a file, with the characters that could drive a terminal escaped.
std::string Printable(std::string_view text);
std::string FormatBytes(int64_t bytes);
std::string Plural(int64_t count, std::string_view noun);
std::vector<int64_t> Extents(const sw_value* shape);
int64_t CountOf(const sw_value* report, std::string_view key);  // Of a list's or a dict's items.

// A row for each of a report's "tensors": its name, its type, its size, and what `rest` adds.
using Row = std::vector<std::string>;
void PrintTensors(const sw_value* report, const Row& more_headings, Row (*rest)(const sw_value*));

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_CHECKPOINT_COMMON_H_
