#include "cc/reshard/readers/job_reader.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/formats/patched_source.h"
#include "cc/fs/path.h"
#include "cc/reshard/readers/sharded_reader.h"

namespace shardwise {
namespace {

using Patch = stored::JobCheckpoint::Patch;
// By tensor and shard. The columns of a table share theirs.
using SharedNumbers = std::map<std::pair<std::string, int64_t>, std::shared_ptr<PatchNumbers>>;

absl::StatusOr<NamedArray> Apply(const Patch& patch, const Checkpoint& base,
                                 const Checkpoint& increment, SharedNumbers& shared) {
  const NamedArray* const old = base.Find(patch.name());
  const NamedArray* const entries = increment.Find(patch.entries());
  const NamedArray* const numbers = increment.Find(patch.numbers());
  for (const NamedArray* array : {old, entries, numbers}) {
    if (array != nullptr && array->layout.num_positions() == patch.lengths_size()) continue;
    return Damaged(increment.path, "its changes to ", QuoteName(patch.name()),
                   " do not fit its base");
  }
  std::vector<SourcePtr> shards;
  for (int i = 0; i < patch.lengths_size(); ++i) {
    std::shared_ptr<PatchNumbers>& own = shared[{patch.numbers(), i}];
    if (own == nullptr) own = std::make_shared<PatchNumbers>(numbers->shard(i));
    const int64_t growth = i < patch.growth_size() ? patch.growth(i) : 0;
    SW_ASSIGN_OR_RETURN(
        shards.emplace_back(),
        PatchRows(old->shard(i), {own, entries->shard(i), patch.lengths(i), growth}));
  }
  return StackShards(patch.name(), std::move(shards));
}

absl::StatusOr<Checkpoint> ReadChain(const std::string& folder, absl::string_view digest,
                                     int64_t& increments) {
  SW_ASSIGN_OR_RETURN(const JobCheckpointFile file, ReadJobCheckpoint(folder, digest));
  SW_ASSIGN_OR_RETURN(Checkpoint own, ReadStoredTensors(folder, file));
  own.identity = file.digest;
  own.files.emplace_back(kJobCheckpointName);
  const stored::JobCheckpoint& contents = file.contents;
  if (contents.base().empty()) return own;
  if (++increments > kMaxIncrements) return Damaged(folder, "it has too many bases");
  const std::string base_folder = JoinPath(ParentOf(folder), contents.base());
  const absl::StatusOr<Checkpoint> base =
      ReadChain(base_folder, contents.base_digest(), increments);
  if (absl::IsNotFound(base.status())) {
    return Damaged(folder,
                   "it is an increment, and its base is missing: ", base.status().message());
  }
  SW_RETURN_IF_ERROR(base.status());
  std::vector<NamedArray> arrays;
  std::set<std::string> used;
  SharedNumbers shared;
  for (const Patch& patch : contents.patches()) {
    SW_ASSIGN_OR_RETURN(NamedArray array, Apply(patch, *base, own, shared));
    arrays.push_back(std::move(array));
    used.insert({patch.entries(), patch.numbers(), patch.displaced()});
  }
  for (NamedArray& array : own.arrays) {
    if (used.count(array.name) == 0) arrays.push_back(std::move(array));
  }
  if (const std::string* twice = SortByName(arrays)) {
    return Damaged(folder, "it has ", QuoteName(*twice), " twice");
  }
  own.arrays = std::move(arrays);
  return own;
}

absl::StatusOr<Checkpoint> ReadNewest(const std::string& path, const JobHead& head) {
  const auto& listed = head.last_with_state.state().checkpoints();
  Checkpoint checkpoint;
  if (listed.empty()) {
    checkpoint.format = Format::kShardwise;
    checkpoint.is_folder = checkpoint.has_checksums = true;
    checkpoint.job = Value::Dict({{"checkpoint", Value()}, {"increments", Value::Int(0)}});
    checkpoint.warnings.push_back(absl::StrCat("the job ", path, " has no checkpoint yet"));
  } else {
    const stored::State::Listed& newest = *listed.rbegin();
    absl::StatusOr<Checkpoint> read =
        ReadCheckpointOfJob(CheckpointPath(path, newest.name()), newest.digest());
    if (absl::IsNotFound(read.status())) {
      return Damaged(path, "the job has lost its newest checkpoint: ", read.status().message());
    }
    SW_ASSIGN_OR_RETURN(checkpoint, std::move(read));
    for (std::string& name : checkpoint.files) {
      name = absl::StrCat(kCheckpointsFolder, "/", newest.name(), "/", name);
    }
  }
  checkpoint.path = path;
  std::vector<std::pair<std::string, Value>> fields = {
      {"epoch", Value::Int(static_cast<int64_t>(head.last.epoch()))}};
  for (const char* key : {"checkpoint", "increments"}) {
    fields.emplace_back(key, *checkpoint.job.Find(key));
  }
  checkpoint.job = Value::Dict(std::move(fields));
  return checkpoint;
}

}  // namespace

absl::StatusOr<Checkpoint> ReadStoredTensors(const std::string& folder,
                                             const JobCheckpointFile& file) {
  // An increment and all its bases are open at once, so they hold no descriptors.
  SW_ASSIGN_OR_RETURN(Checkpoint tensors, ReadShardedFolder(folder, File::Handle::kReopen));
  if (tensors.identity == file.contents.identity()) return tensors;
  return Damaged(folder, "its tensors are not those that its ", kJobCheckpointName, " describes");
}

absl::StatusOr<Checkpoint> ReadCheckpointOfJob(const std::string& folder,
                                               absl::string_view digest) {
  SW_ASSIGN_OR_RETURN(const std::string resolved, ResolvePath(folder));
  int64_t increments = 0;
  SW_ASSIGN_OR_RETURN(Checkpoint checkpoint, ReadChain(resolved, digest, increments));
  checkpoint.job = Value::Dict(
      {{"checkpoint", Value::String(BaseName(resolved))}, {"increments", Value::Int(increments)}});
  return checkpoint;
}

absl::StatusOr<Checkpoint> ReadJobFolder(const std::string& path) {
  constexpr int kTries = 8;
  SW_ASSIGN_OR_RETURN(JobHead head, ReadJobHead(path));
  for (int tries = 1;; ++tries) {
    absl::StatusOr<Checkpoint> read = ReadNewest(path, head);
    if (read.ok() || tries == kTries) return read;
    // A running job may have gone on, and pruned that one.
    const uint64_t record = head.last.number();
    SW_ASSIGN_OR_RETURN(head, ReadJobHead(path));
    if (head.last.number() == record) return read;
  }
}

}  // namespace shardwise
