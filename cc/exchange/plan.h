// The features of an exchange, gathered by what they read or update.

#ifndef SHARDWISE_CC_EXCHANGE_PLAN_H_
#define SHARDWISE_CC_EXCHANGE_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/exchange/feature.h"
#include "cc/table/keys.h"

namespace shardwise::exchange {

// Features of one source, whose keys travel as one list.
struct Bundle {
  absl::InlinedVector<int, 2> features;  // Indices in the plan, rising.
  DistinctKeys distinct;                 // Of those that have keys, one after another.
  RowNumbers found;                      // Where the pull found those in a local table.
};

struct Plan {
  // Checks each lookup. There are no bundles yet.
  static absl::StatusOr<Plan> Of(const Scope& scope, absl::Span<const Lookup> lookups);

  const Feature& first(const Bundle& bundle) const { return features[bundle.features[0]]; }
  // Finds the bundle's distinct keys.
  absl::Status Route(Bundle& bundle) const;
  // Names the bundle's features in an error, if any has a name.
  absl::Status Blame(const Bundle& bundle, const absl::Status& status) const;

  // Calls `work` with the index of each of `some`, and gives the first error. Many small bundles
  // run side by side; otherwise each has the thread pool to itself.
  absl::Status ForEach(absl::Span<const Bundle> some,
                       absl::FunctionRef<absl::Status(size_t)> work) const;

  std::vector<Feature> features;
  std::vector<Bundle> bundles;  // Those of the pull.
};

// Gives all ranks the same outcome, if any of the variables is on a mesh over a group.
absl::Status AgreeOnGroups(absl::Span<const AbstractVariable* const> variables, const char* what,
                           absl::Status local);
absl::Status AgreeOnGroups(absl::Span<const Lookup> lookups, const char* what, absl::Status local);

}  // namespace shardwise::exchange

#endif  // SHARDWISE_CC_EXCHANGE_PLAN_H_
