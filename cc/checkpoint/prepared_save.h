// A save in two halves: looking at the state, and writing it.

#ifndef SHARDWISE_CC_CHECKPOINT_PREPARED_SAVE_H_
#define SHARDWISE_CC_CHECKPOINT_PREPARED_SAVE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/servers.h"

namespace shardwise {

class Collector;
class Group;

class PreparedSave {
 public:
  enum class Writing : uint8_t {
    kNow,    // On this thread, before anything changes.
    kLater,  // On any, whatever has changed by then. Not for a collective save.
  };

  // Touches no store. `servers` may be null, and must outlive it. An error in `ready` is the
  // result, on all ranks.
  static absl::StatusOr<std::unique_ptr<PreparedSave>> Create(
      const Scope& scope, const std::string& path, const Value& state, const SaveOptions& options,
      Writing writing, ServerSnapshot* servers, absl::Status ready = absl::OkStatus());

  PreparedSave(const PreparedSave&) = delete;
  PreparedSave& operator=(const PreparedSave&) = delete;
  ~PreparedSave();

  // What it will write, in order of name.
  std::vector<NamedArray>& arrays() { return arrays_; }

  // Call it once, unless the servers' snapshot may repeat.
  absl::Status Write();

 private:
  PreparedSave();

  absl::Status CheckTarget(const std::string& target, OutputOptions& options) const;
  absl::StatusOr<std::vector<FilePlacement>> Place(const OutputSite& site) const;
  absl::Status WriteTo(Output& output);

  std::string path_;
  Format format_ = Format::kShardwise;
  bool force_ = false;
  WriteOptions write_;
  ServerSnapshot* servers_ = nullptr;
  std::unique_ptr<Collector> collector_;  // For its holds.
  std::vector<NamedArray> arrays_;
};

// Whether saving `state` is collective.
bool IsOnGroup(const Value& state);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_PREPARED_SAVE_H_
