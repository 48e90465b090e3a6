#include "cc/checkpoint/follow.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "cc/base/interrupt.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/leaves.h"
#include "cc/checkpoint/read_onto.h"
#include "cc/checkpoint/shard_load.h"
#include "cc/checkpoint/tables.h"
#include "cc/formats/checksum.h"
#include "cc/reshard/readers/job_reader.h"
#include "cc/table/table.h"
#include "cc/values/abstract_variable.h"

namespace shardwise {
namespace {

using Patch = stored::JobCheckpoint::Patch;

struct Increment {
  const Patch* FindPatch(const std::string& name) const {
    const auto& patches = file.contents.patches();
    const auto found = std::find_if(patches.begin(), patches.end(),
                                    [&](const Patch& patch) { return patch.name() == name; });
    return found != patches.end() ? &*found : nullptr;
  }
  absl::Status DoesNotFit(const std::string& name) const {
    return InvalidArgument(QuoteName(name), " has another dtype or shape than in ", tensors.path);
  }

  JobCheckpointFile file;
  Checkpoint tensors;
};

absl::Status CheckCanFollow(const NamedLeaf& leaf) {
  const auto table = leaf.value.object<Table>();
  const auto variable = leaf.value.object<AbstractVariable>();
  if (table != nullptr ? !table->options().optimizer && table->options().max_rows == 0
                       : variable != nullptr && !variable->options().optimizer) {
    return absl::OkStatus();
  }
  return InvalidArgument(QuoteName(leaf.name),
                         " cannot follow a job, which takes a variable or table ",
                         "without an optimizer or max_rows, such as the `variables` of a ",
                         "SharedModule; use restore for anything else");
}

// Those after `since`, the oldest first. Nothing if the newest does not come from it.
absl::StatusOr<std::optional<std::vector<Increment>>> FindIncrements(const std::string& job,
                                                                     std::string name,
                                                                     std::string digest,
                                                                     const std::string& since) {
  std::vector<std::pair<std::string, JobCheckpointFile>> files;
  while (digest != since) {
    const std::string folder = CheckpointPath(job, name);
    SW_ASSIGN_OR_RETURN(JobCheckpointFile file, ReadJobCheckpoint(folder, digest));
    name = file.contents.base();
    digest = file.contents.base_digest();
    if (name.empty() || files.size() == kMaxIncrements) return std::nullopt;
    files.emplace_back(folder, std::move(file));
  }
  std::vector<Increment> increments;
  for (auto at = files.rbegin(); at != files.rend(); ++at) {
    SW_ASSIGN_OR_RETURN(Checkpoint tensors, ReadStoredTensors(at->first, at->second));
    increments.push_back({std::move(at->second), std::move(tensors)});
  }
  return increments;
}

// Each of these two reads and checks a leaf's part of an increment and, with a scope, applies it.

absl::Status PatchTable(const Scope* scope, const std::string& name, Table& table,
                        const Increment& increment) {
  const Patch& keys = *increment.FindPatch(name + ".keys");
  const Patch& rows = *increment.FindPatch(name + ".rows");
  SW_ASSIGN_OR_RETURN(const NamedArray* changed, increment.tensors.Get(keys.entries()));
  SW_ASSIGN_OR_RETURN(const Tensor displaced, increment.tensors.Read(keys.displaced()));
  SW_ASSIGN_OR_RETURN(const NamedArray* values, increment.tensors.Get(rows.entries()));
  const int64_t count = NumElements(changed->spec.shape);
  if (changed->spec != TensorSpec{DType::kInt64, {count}} || displaced.dtype() != DType::kInt64 ||
      values->spec != TensorSpec{table.options().dtype, {count, table.options().dim}}) {
    return increment.DoesNotFit(name);
  }
  const ShardLoad load = LoadOfRows(keys.entries(), rows.entries(), count);
  Progress unwatched;
  if (scope == nullptr) return CheckShardLoad(increment.tensors, load, unwatched).status();
  // A row that has only moved is both displaced and changed.
  const Keys stale = KeysOf(displaced);
  return OverwriteRows(*scope, table, increment.tensors, load, {stale.begin(), stale.end()});
}

absl::Status PatchVariable(const Scope* scope, const std::string& name, AbstractVariable& variable,
                           const Increment& increment) {
  const Patch& patch = *increment.FindPatch(name);
  SW_ASSIGN_OR_RETURN(const NamedArray* numbers, increment.tensors.Get(patch.numbers()));
  SW_ASSIGN_OR_RETURN(const NamedArray* entries, increment.tensors.Get(patch.entries()));
  TensorSpec whole = entries->spec;
  if (whole.shape.empty() || numbers->spec.dtype != DType::kUint32 ||
      numbers->layout.num_positions() != patch.lengths_size() ||
      entries->layout.num_positions() != patch.lengths_size()) {
    return increment.DoesNotFit(name);
  }
  whole.shape[0] = 0;
  for (const int64_t length : patch.lengths()) {
    if (length < 0 || __builtin_add_overflow(whole.shape[0], length, whole.shape.data())) {
      return increment.DoesNotFit(name);
    }
  }
  if (whole != TensorSpec{variable.dtype(), variable.shape()}) return increment.DoesNotFit(name);
  int64_t first_row = 0;
  for (int shard = 0; shard < patch.lengths_size(); first_row += patch.lengths(shard++)) {
    SW_ASSIGN_OR_RETURN(const Tensor local, ReadTensor(*numbers->shard(shard)));
    const SourcePtr source = entries->shard(shard);
    if (source->shape()[0] != local.num_elements()) return increment.DoesNotFit(name);
    if (source->num_bytes() == 0) continue;
    const int64_t row_bytes = source->num_bytes() / source->shape()[0];
    const auto scatter = [&](const Region& chunk, const char* data) {
      if (scope == nullptr) return absl::OkStatus();
      SW_ASSIGN_OR_RETURN(const Tensor indices,
                          Tensor::Allocate(DType::kInt64, {chunk.extents[0]}));
      for (int64_t i = 0; i < chunk.extents[0]; ++i) {
        indices.as<int64_t>()[i] = first_row + local.as<uint32_t>()[chunk.offset[0] + i];
      }
      SW_ASSIGN_OR_RETURN(const Tensor rows, Tensor::Wrap(whole.dtype, chunk.extents, {}, data,
                                                          nullptr, /*read_only=*/true));
      return variable.Write(*scope, {OpCode::kScatterUpdate, indices, rows});
    };
    Progress unwatched;
    SW_RETURN_IF_ERROR(ReadChunks(*source, Region::All(source->shape()),
                                  std::max(kRestoreChunkBytes, row_bytes), unwatched, scatter));
  }
  return absl::OkStatus();
}

// Gives each object a number that no other has, in any process.
class Identities {
 public:
  // Of the leaves' names and objects.
  std::string Digest(const std::vector<NamedLeaf>& leaves) {
    const std::lock_guard lock(mutex_);
    for (auto at = numbers_.begin(); at != numbers_.end();) {
      at = at->first.expired() ? numbers_.erase(at) : std::next(at);
    }
    std::string text;
    for (const NamedLeaf& leaf : leaves) {
      uint64_t& number = numbers_[leaf.value.object<Object>()];
      if (number == 0) number = NewNonce();
      absl::StrAppend(&text, number, ":", leaf.name.size(), ":", leaf.name);
    }
    return Checksum(text);
  }

 private:
  std::mutex mutex_;
  std::map<std::weak_ptr<Object>, uint64_t, std::owner_less<>> numbers_;
};

bool IsPatched(const NamedLeaf& leaf, const Increment& increment) {
  if (leaf.value.object<Table>() == nullptr) return increment.FindPatch(leaf.name) != nullptr;
  return increment.FindPatch(leaf.name + ".keys") != nullptr &&
         increment.FindPatch(leaf.name + ".rows") != nullptr;
}

}  // namespace

absl::StatusOr<Followed> FollowJob(const Scope& scope, const std::string& job, const Value& state,
                                   const std::string& since) {
  const std::vector<NamedLeaf> leaves = NameLeaves(state);
  for (const NamedLeaf& leaf : leaves) SW_RETURN_IF_ERROR(CheckCanFollow(leaf));
  SW_ASSIGN_OR_RETURN(const JobHead head, ReadHeadOfExistingJob(job));
  const auto& listed = head.last_with_state.state().checkpoints();
  if (listed.empty()) {
    if (since.empty()) return Followed();
    return FailedPrecondition("the job in ", job,
                              " has no checkpoint, so it is not the one that was followed");
  }
  // With other leaves than last time, some may lack more than the increments.
  const std::string& digest = listed.rbegin()->digest();
  static auto* const identities = new Identities;
  const std::string ending = "-" + identities->Digest(leaves);
  Followed followed{listed.rbegin()->name(), digest + ending};
  if (followed.digest == since) return followed;
  std::optional<std::vector<Increment>> increments;
  if (absl::string_view last = since; absl::ConsumeSuffix(&last, ending)) {
    SW_ASSIGN_OR_RETURN(increments,
                        FindIncrements(job, followed.checkpoint, digest, std::string(last)));
  }
  followed.gap = !since.empty() && !increments;

  // An increment holds an object whole if most of it has changed.
  std::vector<NamedLeaf> patched;
  std::vector<std::pair<std::string, Value>> whole;
  for (const NamedLeaf& leaf : leaves) {
    const auto has_patch = [&](const Increment& one) { return IsPatched(leaf, one); };
    if (increments && std::all_of(increments->begin(), increments->end(), has_patch)) {
      patched.push_back(leaf);
    } else {
      whole.emplace_back(leaf.name, leaf.value);
    }
  }
  const auto patch_all = [&](const Scope* target) -> absl::Status {
    for (const auto& [name, leaf] : patched) {
      for (const Increment& increment : *increments) {
        const auto table = leaf.object<Table>();
        SW_RETURN_IF_ERROR(
            table != nullptr
                ? PatchTable(target, name, *table, increment)
                : PatchVariable(target, name, *leaf.object<AbstractVariable>(), increment));
      }
    }
    return absl::OkStatus();
  };
  SW_RETURN_IF_ERROR(patch_all(nullptr));
  if (!whole.empty()) {
    const std::string folder = CheckpointPath(job, followed.checkpoint);
    SW_RETURN_IF_ERROR(ReadJobCheckpoint(folder, digest).status());
    RestoreOptions options;
    options.while_serving = true;
    SW_RETURN_IF_ERROR(Restore(scope, folder, Value::Dict(std::move(whole)), options).status());
  }
  const ScopedInterruptCheck uninterrupted;
  SW_RETURN_IF_ERROR(patch_all(&scope));
  if (increments) followed.increments = static_cast<int64_t>(increments->size());
  return followed;
}

}  // namespace shardwise
