#include "cc/data/distribute.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/data/stages.h"
#include "cc/values/scopes.h"

namespace shardwise {
namespace {

using data::Recipe;
using data::StageKind;
using data::StagePtr;

// Builds the graph again, letting `edit` change each recipe first.
absl::StatusOr<Dataset> Rewrite(const Dataset& dataset,
                                absl::FunctionRef<absl::Status(Recipe&)> edit) {
  std::map<const data::Stage*, StagePtr> rebuilt;
  for (const StagePtr& stage : data::InputsFirst(dataset.stage())) {
    Recipe recipe = stage->recipe();
    for (StagePtr& input : recipe.inputs) input = rebuilt[input.get()];
    SW_RETURN_IF_ERROR(edit(recipe));
    SW_ASSIGN_OR_RETURN(const Dataset built, data::Build(std::move(recipe)));
    rebuilt[stage.get()] = built.stage();
  }
  return Dataset(rebuilt[dataset.stage().get()]);
}

bool HasStage(const std::vector<StagePtr>& stages, std::initializer_list<StageKind> kinds) {
  return std::any_of(stages.begin(), stages.end(), [&](const StagePtr& stage) {
    return std::find(kinds.begin(), kinds.end(), stage->recipe().kind) != kinds.end();
  });
}

// Whether the files can be dealt out to the workers.
absl::Status CheckFiles(const std::vector<StagePtr>& stages, int64_t num_workers) {
  const bool zipped = HasStage(stages, {StageKind::kZip});
  std::vector<int64_t> pattern;
  for (const StagePtr& stage : stages) {
    if (!stage->recipe().inputs.empty()) continue;
    const bool has_parts = stage->recipe().kind == StageKind::kParts;
    if (stage->recipe().kind != StageKind::kNpy && !has_parts) {
      return Error(absl::StatusCode::kNotFound,
                   "cannot shard by file: ", data::StageName(stage->recipe().kind),
                   " reads no files; use the data policy");
    }
    using Lists = std::vector<std::vector<int64_t>>;
    SW_ASSIGN_OR_RETURN(const Lists lists,
                        has_parts ? Lists{data::RowsPerFileOfParts(stage->recipe().nest)}
                                  : data::RowsPerFile(*stage));
    if (!zipped || pattern.empty()) pattern = lists[0];
    if (static_cast<int64_t>(pattern.size()) < num_workers) {
      return Error(absl::StatusCode::kNotFound, "cannot shard by file: ", num_workers,
                   " workers need a file each, but there are ", pattern.size(),
                   "; use the data policy");
    }
    if (std::count(lists.begin(), lists.end(), pattern) != static_cast<int64_t>(lists.size())) {
      return InvalidArgument(
          "cannot shard by file: lists that are read together are cut into files at different "
          "rows, so the rows would no longer match; use the data policy");
    }
  }
  return absl::OkStatus();
}

// Decides kAuto, and checks kFile.
absl::StatusOr<AutoShardPolicy> Resolve(const Dataset& dataset, AutoShardPolicy policy,
                                        int64_t num_workers) {
  if (policy < AutoShardPolicy::kAuto || policy > AutoShardPolicy::kHint) {
    return InvalidArgument("unknown auto-shard policy ", static_cast<int>(policy));
  }
  const bool automatic = policy == AutoShardPolicy::kAuto;
  if (!automatic && policy != AutoShardPolicy::kFile) return policy;
  const std::vector<StagePtr> stages = data::InputsFirst(dataset.stage());
  // These count positions, which fewer files would shift.
  const bool positional =
      HasStage(stages, {StageKind::kTake, StageKind::kSkip, StageKind::kShard, StageKind::kZip});
  if (automatic && (positional || num_workers == 1)) return AutoShardPolicy::kData;
  // A worker that cannot read a file must fail, and not choose another policy than the rest.
  for (const StagePtr& stage : stages) {
    if (stage->recipe().kind == StageKind::kNpy) SW_RETURN_IF_ERROR(stage->Measure().status());
  }
  absl::Status by_file = CheckFiles(stages, num_workers);
  if (by_file.ok()) return AutoShardPolicy::kFile;
  if (automatic) return AutoShardPolicy::kData;
  return by_file;
}

absl::StatusOr<Dataset> ShardAsResolved(const Dataset& dataset, AutoShardPolicy policy,
                                        int64_t num_workers, int64_t worker_index) {
  if (policy == AutoShardPolicy::kOff) return dataset;
  if (policy == AutoShardPolicy::kData) return dataset.Shard(num_workers, worker_index);
  return Rewrite(dataset, [&](Recipe& recipe) -> absl::Status {
    if (policy == AutoShardPolicy::kFile && recipe.kind == StageKind::kNpy) {
      SW_ASSIGN_OR_RETURN(recipe.nest, data::KeepFiles(recipe.nest, num_workers, worker_index));
    } else if (policy == AutoShardPolicy::kFile && recipe.kind == StageKind::kParts) {
      SW_ASSIGN_OR_RETURN(recipe.nest,
                          data::KeepFilesOfParts(recipe.nest, num_workers, worker_index));
    } else if (policy == AutoShardPolicy::kHint && recipe.kind == StageKind::kShard &&
               recipe.settings[0] == kShardHint) {
      recipe.settings = {num_workers, worker_index};
    }
    return absl::OkStatus();
  });
}

// The most batches that any worker has: kInfiniteCardinality if all are endless, and
// kUnknownCardinality if only reading them would tell.
absl::StatusOr<int64_t> MostBatches(const Dataset& dataset, AutoShardPolicy policy,
                                    int64_t num_workers) {
  int64_t most = 0;
  for (int64_t worker = 0; worker < num_workers; ++worker) {
    SW_ASSIGN_OR_RETURN(const Dataset own, ShardAsResolved(dataset, policy, num_workers, worker));
    SW_ASSIGN_OR_RETURN(const data::Length length, own.stage()->Measure());
    const bool endless = length.count == kInfiniteCardinality;
    if ((!endless && !length.indexed) || (worker > 0 && endless != (most < 0))) {
      return kUnknownCardinality;
    }
    most = endless ? kInfiniteCardinality : std::max(most, length.count);
  }
  return most;
}

}  // namespace

absl::Status InputContext::Validate() const {
  if (worker_index < 0 || worker_index >= num_workers) {
    return InvalidArgument("need 0 <= worker_index < num_workers, but got worker ", worker_index,
                           " of ", num_workers);
  }
  if (replicas_per_worker < 1 || replicas_per_worker > kMaxMeshSize / num_workers) {
    return InvalidArgument("need from 1 to ", kMaxMeshSize, " replicas in all, but got ",
                           replicas_per_worker, " on each of ", num_workers, " workers");
  }
  return absl::OkStatus();
}

Value InputContext::ToValue() const {
  return Value::Dict({{"num_workers", Value::Int(num_workers)},
                      {"worker_index", Value::Int(worker_index)},
                      {"replicas_per_worker", Value::Int(replicas_per_worker)}});
}

absl::StatusOr<Dataset> AutoShard(const Dataset& dataset, AutoShardPolicy policy,
                                  int64_t num_workers, int64_t worker_index) {
  SW_RETURN_IF_ERROR((InputContext{num_workers, worker_index}.Validate()));
  SW_ASSIGN_OR_RETURN(policy, Resolve(dataset, policy, num_workers));
  return ShardAsResolved(dataset, policy, num_workers, worker_index);
}

absl::StatusOr<Dataset> Distribute(const Dataset& dataset, const InputContext& context,
                                   AutoShardPolicy policy, bool equal_steps) {
  SW_RETURN_IF_ERROR(context.Validate());
  const auto [workers, index, replicas] = context;
  const bool automatic = policy == AutoShardPolicy::kAuto;
  SW_ASSIGN_OR_RETURN(policy, Resolve(dataset, policy, workers));
  int64_t most = 0;
  if (equal_steps && workers > 1 &&
      (policy == AutoShardPolicy::kFile || policy == AutoShardPolicy::kHint)) {
    SW_ASSIGN_OR_RETURN(most, MostBatches(dataset, policy, workers));
  }
  if (most == kUnknownCardinality) {
    if (!automatic) {
      return InvalidArgument(
          "equal_steps needs to know every worker's number of batches, which a filter, "
          "ignore_errors or a generator hides; use the data policy, whose steps are always equal");
    }
    policy = AutoShardPolicy::kData;
  }
  const bool shared_batches = policy == AutoShardPolicy::kData;
  SW_ASSIGN_OR_RETURN(Dataset batches,
                      shared_batches ? dataset : ShardAsResolved(dataset, policy, workers, index));
  if (most > 0) {
    SW_ASSIGN_OR_RETURN(batches, data::Build({StageKind::kPad, {batches.stage()}, {most}}));
  }
  if (workers * replicas == 1) return Dataset::Zip({batches});
  return data::Build(
      {StageKind::kCut, {batches.stage()}, {workers, index, replicas, shared_batches ? 1 : 0}});
}

Scope DatasetFunctionScope(const Scope& scope) {
  return WithoutVariableCreation(scope, "a dataset function");
}

absl::StatusOr<Dataset> AsDataset(const absl::StatusOr<Value>& value) {
  SW_RETURN_IF_ERROR(value.status());
  if (std::optional<Dataset> dataset = Dataset::FromValue(*value)) return *std::move(dataset);
  return InvalidArgument("a dataset function must return a dataset, not ", value->ToString());
}

absl::StatusOr<Dataset> DistributeFromFunction(const Scope& scope, const Function& make,
                                               const InputContext& context) {
  SW_RETURN_IF_ERROR(context.Validate());
  const Value args = Value::Tuple({context.ToValue()});
  SW_ASSIGN_OR_RETURN(const Dataset dataset,
                      AsDataset(make.Call(DatasetFunctionScope(scope), args)));
  return data::Build({StageKind::kGroup, {dataset.stage()}, {context.replicas_per_worker}});
}

}  // namespace shardwise
