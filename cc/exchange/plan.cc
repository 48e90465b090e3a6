#include "cc/exchange/plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/collective/mesh_group.h"
#include "cc/values/sharded_variable.h"

namespace shardwise::exchange {
namespace {

// Less than this is not worth waking a thread for, and more than the second is worth several.
constexpr int64_t kSmallestSharedBytes = int64_t{256} << 10;
constexpr int64_t kLargeBundleBytes = int64_t{2} << 20;

}  // namespace

absl::StatusOr<Plan> Plan::Of(const Scope& scope, absl::Span<const Lookup> lookups) {
  Plan plan;
  plan.features.reserve(lookups.size());
  for (const Lookup& lookup : lookups) {
    SW_ASSIGN_OR_RETURN(plan.features.emplace_back(), Feature::Of(scope, lookup));
  }
  return plan;
}

absl::Status Plan::Route(Bundle& bundle) const {
  absl::InlinedVector<Keys, 2> lists;
  for (const int index : bundle.features) {
    if (!features[index].whole) lists.push_back(KeysOf(features[index].keys));
  }
  if (lists.empty()) return absl::OkStatus();
  absl::StatusOr<DistinctKeys> distinct =
      DistinctKeys::Of(lists, first(bundle).source.key_shards());
  if (!distinct.ok()) return Annotate(distinct.status(), first(bundle).label());
  bundle.distinct = *std::move(distinct);
  return absl::OkStatus();
}

absl::Status Plan::Blame(const Bundle& bundle, const absl::Status& status) const {
  if (status.ok()) return status;
  std::vector<absl::string_view> names;
  for (const int index : bundle.features) {
    if (!features[index].name.empty()) names.push_back(features[index].name);
  }
  if (names.empty()) return status;
  return Annotate(status, absl::StrCat("feature '", absl::StrJoin(names, "' or '"), "'"));
}

absl::Status Plan::ForEach(absl::Span<const Bundle> some,
                           absl::FunctionRef<absl::Status(size_t)> work) const {
  int64_t total = 0;
  int64_t largest = 0;
  for (const Bundle& bundle : some) {
    int64_t bytes = 0;
    for (const int index : bundle.features) {
      const Feature& feature = features[index];
      bytes += feature.whole ? NumElements(feature.shape) * DTypeSize(feature.source.dtype)
                             : feature.num_keys * std::max<int64_t>(feature.source.row_bytes(), 64);
    }
    total += bytes;
    largest = std::max(largest, bytes);
  }
  const bool side_by_side = total >= kSmallestSharedBytes &&
                            largest <= std::max(kLargeBundleBytes, total / ThreadCount());
  const auto count = static_cast<int64_t>(some.size());
  absl::InlinedVector<absl::Status, 32> outcomes(count);
  ParallelFor(count, side_by_side ? 1 : count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) outcomes[i] = work(i);
  });
  for (const absl::Status& outcome : outcomes) SW_RETURN_IF_ERROR(outcome);
  return absl::OkStatus();
}

absl::Status AgreeOnGroups(absl::Span<const AbstractVariable* const> variables, const char* what,
                           absl::Status local) {
  std::vector<std::shared_ptr<Group>> asked;
  for (const AbstractVariable* variable : variables) {
    if (variable == nullptr || variable->kind() != VariableKind::kSharded) continue;
    auto group = GroupOf(static_cast<const ShardedVariable*>(variable)->layout().mesh());
    if (group == nullptr || std::count(asked.begin(), asked.end(), group) > 0) continue;
    local = asked.emplace_back(std::move(group))->Agree(what, local);
  }
  return local;
}

absl::Status AgreeOnGroups(absl::Span<const Lookup> lookups, const char* what, absl::Status local) {
  absl::InlinedVector<const AbstractVariable*, 32> variables;
  for (const Lookup& lookup : lookups) variables.push_back(lookup.variable.get());
  return AgreeOnGroups(variables, what, std::move(local));
}

}  // namespace shardwise::exchange
