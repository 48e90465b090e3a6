#include "cc/coordinator/job/job_state.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/checkpoint/tables.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"

namespace shardwise::coordinator {
namespace {

constexpr size_t kLongestName = 1024;
// Servers keep a note of each commit until a record has it.
constexpr uint64_t kEntriesPerRecord = 65536;
constexpr uint64_t kNoteBytesPerRecord = uint64_t{16} << 20;

}  // namespace

absl::Status JobState::CheckUnclaimed(const std::string& name) const {
  if (name.empty() || name.size() > kLongestName || name == "__metadata__" ||
      absl::StartsWith(name, kReservedPrefix) || !FormatJson(Value::String(name)).ok()) {
    return InvalidArgument(QuoteName(name), " cannot be a name, which is 1 to ", kLongestName,
                           " bytes of UTF-8, is not __metadata__, and does not begin with ",
                           kReservedPrefix);
  }
  if (claimed_.count(name) == 0) return absl::OkStatus();
  return Error(absl::StatusCode::kAlreadyExists, "this coordinator has used the name ",
               QuoteName(name),
               " already; give each variable, table, iterator, map and once its own. To go on "
               "with a map that was cancelled or has failed, make a new coordinator");
}

absl::Status JobState::Claim(const std::string& name) {
  SW_RETURN_IF_ERROR(CheckUnclaimed(name));
  claimed_.insert(name);
  return absl::OkStatus();
}

absl::Status JobState::CheckFits(const std::string& name, bool has_parts) const {
  const auto is_taken = [&](const std::string& other) {
    return objects_.count(other) > 0 || positions_.Find(other) != 0;
  };
  if (is_taken(name)) {
    return FailedPrecondition(
        "in this job ", QuoteName(name), " is ",
        objects_.count(name) > 0 ? "a variable or a table" : "an iterator, a map or a once",
        "; give the new one another name");
  }
  if (static_cast<int64_t>(objects_.size()) + positions_.size() >= kMaxNames) {
    return Error(absl::StatusCode::kResourceExhausted, "a job has at most ", kMaxNames, " names");
  }
  for (const char* part : AllPartNames()) {
    const std::string ending = absl::StrCat(".", part);
    const auto owner = absl::EndsWith(name, ending)
                           ? objects_.find(name.substr(0, name.size() - ending.size()))
                           : objects_.end();
    const bool is_a_part = owner != objects_.end() && owner->second.spec.has_parts();
    if (!is_a_part && !(has_parts && is_taken(name + ending))) continue;
    return InvalidArgument("a checkpoint could not tell ",
                           QuoteName(is_a_part ? name : name + ending), " from a part of ",
                           QuoteName(is_a_part ? owner->first : name), "; choose another name");
  }
  return absl::OkStatus();
}

void JobState::Add(PlacedObject object) {
  const std::string name = object.spec.name;
  objects_.emplace(name, std::move(object));
}

void JobState::Inherit(const stored::State& state) {
  checkpoints_.assign(state.checkpoints().begin(), state.checkpoints().end());
  last_checkpoint_number_ = state.last_checkpoint_number();
}

// An increment's base is the checkpoint before it.
void JobState::AddCheckpoint(Listed listed, int keep) {
  checkpoints_.push_back(std::move(listed));
  auto oldest =
      checkpoints_.end() - std::min<int64_t>(keep, static_cast<int64_t>(checkpoints_.size()));
  while (oldest != checkpoints_.begin() && !oldest->base().empty()) --oldest;
  checkpoints_.erase(checkpoints_.begin(), oldest);
}

bool JobState::record_is_due() const {
  return requested_ > recorded_ || log_.gate_closed() ||
         log_.unrecorded_entries() >= kEntriesPerRecord ||
         log_.unrecorded_note_bytes() >= kNoteBytesPerRecord;
}

void JobState::Describe(uint64_t id, stored::Shard& out, std::set<std::string>& addresses) const {
  out.set_id(id);
  const Catalog::Shard& shard = catalog_.shard(id);
  if (!shard.has_value || shard.restoring) return;
  for (const Peer* server : shard.current) {
    out.add_copies(server->incarnation());
    if (server->up()) addresses.insert(server->address());
  }
}

stored::State JobState::Capture() const {
  stored::State state;
  std::set<std::string> addresses;
  for (const auto& [name, object] : objects_) {
    stored::Object& out = *state.add_objects() = object.spec.ToStored();
    for (const LeasePtr& shard : object.shards) Describe(shard->id(), *out.add_shards(), addresses);
  }
  Describe(catalog_.anchor(), *state.mutable_anchor(), addresses);
  for (const std::string& address : addresses) state.add_addresses(address);
  positions_.GetAll(*state.mutable_positions());
  state.set_entry(log_.last_entry());
  for (const auto& [entry, attempt] : log_.Unanswered()) {
    state.add_unanswered(entry);
    state.add_unanswered(attempt);
  }
  state.set_next_id(ids_.next());
  for (const Listed& listed : checkpoints_) *state.add_checkpoints() = listed;
  state.set_last_checkpoint_number(last_checkpoint_number_);
  return state;
}

}  // namespace shardwise::coordinator
