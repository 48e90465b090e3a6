// What a coordinator knows of its job: the names in it, its checkpoints, and whether the folder has
// yet to hear of something. One without a job uses only the claims of names.

#ifndef SHARDWISE_CC_COORDINATOR_JOB_JOB_STATE_H_
#define SHARDWISE_CC_COORDINATOR_JOB_JOB_STATE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/common/options.h"
#include "cc/coordinator/job/object_spec.h"

namespace shardwise::coordinator {

inline constexpr int64_t kMaxNames = 65536;
// The tensors of increments have names that begin so, and nothing of the program's may.
inline constexpr char kReservedPrefix[] = "shardwise/";

// A variable or table that has its shards.
struct PlacedObject {
  ObjectSpec spec;
  std::vector<LeasePtr> shards;
};

// Not thread-safe.
class JobState {
 public:
  struct Identity {
    std::string folder;  // Resolved. Empty without a job.
    uint64_t id = 0;
    uint64_t epoch = 0;
  };

  using Listed = stored::State::Listed;

  JobState(const Catalog& catalog, const CommitLog& log, const Positions& positions, const Ids& ids)
      : catalog_(catalog), log_(log), positions_(positions), ids_(ids) {}

  void Begin(Identity identity) { identity_ = std::move(identity); }
  bool exists() const { return identity_.id != 0; }
  const Identity& identity() const { return identity_; }
  Resumed resumed() const { return resumed_; }
  void set_resumed(Resumed resumed) { resumed_ = resumed; }

  // Names.

  // ALREADY_EXISTS if this coordinator has claimed it; and INVALID_ARGUMENT if it is no good.
  absl::Status CheckUnclaimed(const std::string& name) const;
  absl::Status Claim(const std::string& name);
  void Unclaim(const std::string& name) { claimed_.erase(name); }
  // Whether a checkpoint could hold a new object of this name beside the others.
  absl::Status CheckFits(const std::string& name, bool has_parts) const;
  void Add(PlacedObject object);
  const std::map<std::string, PlacedObject>& objects() const { return objects_; }

  // Checkpoints.

  // The oldest first.
  const std::vector<Listed>& checkpoints() const { return checkpoints_; }
  void Inherit(const stored::State& state);
  void ForgetNewestCheckpoint() { checkpoints_.pop_back(); }
  uint64_t NewCheckpointNumber() { return ++last_checkpoint_number_; }
  // Also forgets those that the last `keep` do not need.
  void AddCheckpoint(Listed listed, int keep);
  // Rises with whatever a checkpoint would show.
  uint64_t changes() const { return log_.changes() + objects_.size() + positions_.size(); }
  // The newest checkpoint has those up to `changes`.
  void OnSaved(uint64_t changes) { saved_changes_ = changes; }
  bool all_saved() const { return saved_changes_ == changes() && !checkpoints_.empty(); }
  // Of the last try at one.
  const absl::Status& checkpoint_failure() const { return checkpoint_failure_; }
  void set_checkpoint_failure(absl::Status failure) { checkpoint_failure_ = std::move(failure); }

  // Records.

  // Asks for a record of this moment, which is then the last_request.
  void RequestRecord() { ++requested_; }
  bool has_recorded(uint64_t request) const { return recorded_ >= request; }
  bool record_is_due() const;
  uint64_t last_request() const { return requested_; }
  stored::State Capture() const;
  void OnRecorded(uint64_t request) { recorded_ = request; }

 private:
  void Describe(uint64_t id, stored::Shard& out, std::set<std::string>& addresses) const;

  const Catalog& catalog_;
  const CommitLog& log_;
  const Positions& positions_;
  const Ids& ids_;

  Identity identity_;
  Resumed resumed_ = Resumed::kNo;
  std::set<std::string> claimed_;
  std::map<std::string, PlacedObject> objects_;
  std::vector<Listed> checkpoints_;
  uint64_t last_checkpoint_number_ = 0;
  std::optional<uint64_t> saved_changes_;
  absl::Status checkpoint_failure_;
  uint64_t requested_ = 0;
  uint64_t recorded_ = 0;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_JOB_JOB_STATE_H_
