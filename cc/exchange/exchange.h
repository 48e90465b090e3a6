// A training step's two exchanges with its tables and variables: pull rows, and push gradients.
//
//   SW_ASSIGN_OR_RETURN(auto pulled, Pulled::Create(scope, {user_rows, tag_bags, all_weights}));
//   ...  // pulled->values()
//   SW_RETURN_IF_ERROR(pulled->Push(scope, {user_gradient, tag_gradient, std::nullopt}));
//
// This side removes repeated keys, pools rows and sums gradients, so each distinct key travels once
// each way. Either exchange is one message to each server, all in flight together.
//
// With a variable on a mesh over a group they are collective, as its operations are.

#ifndef SHARDWISE_CC_EXCHANGE_EXCHANGE_H_
#define SHARDWISE_CC_EXCHANGE_EXCHANGE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/context/timeline.h"
#include "cc/table/table.h"
#include "cc/values/abstract_variable.h"

namespace shardwise {

// The numbers are part of the C ABI.
enum class PoolingMode : int32_t { kNone = 0, kSum = 1, kMean = 2 };

// What to read of one table or variable: rows, bags of rows, or all of a variable.
struct Lookup {
  std::shared_ptr<Table> table;  // Exactly one of these two.
  std::shared_ptr<AbstractVariable> variable = nullptr;
  std::optional<Tensor> keys = std::nullopt;  // Integers. Without them, the whole variable.
  // With a mode the last axis of `keys` is the bag; or they are flat, and `offsets` has each bag's
  // start and, with `include_last_offset`, then the end.
  PoolingMode pooling = PoolingMode::kNone;
  std::optional<Tensor> offsets = std::nullopt;
  bool include_last_offset = false;
  std::optional<Tensor> weights = std::nullopt;  // One for each key, and only for sums.
  Missing missing = Missing::kInitial;
  std::string name = {};  // For messages.
};

// A gradient has the shape and dtype of its lookup's value, or is float32 for 16-bit rows.
using Gradients = absl::Span<const std::optional<Tensor>>;

// One lookup, with nothing kept for a push.
absl::StatusOr<Tensor> Read(const Scope& scope, const Lookup& lookup);

// Takes one optimizer step on each table and variable that has a gradient. Those of its lookups are
// summed, in order. Everything is checked first: a gradient that is not finite is INVALID_ARGUMENT,
// and changes nothing.
absl::Status Push(const Scope& scope, absl::Span<const Lookup> lookups, Gradients gradients);

namespace exchange {
// How a pull asks servers. A plain read ignores the coordinator's staleness and wire_dtype.
enum class Manner : uint8_t { kPlainRead, kPull, kPrefetch };
class Puller;
struct Plan;
}  // namespace exchange

// The values of some lookups, and what a push needs to know of their keys. Thread-safe.
class Pulled {
 public:
  // Keeps none of the caller's tensors.
  static absl::StatusOr<std::shared_ptr<Pulled>> Create(const Scope& scope,
                                                        absl::Span<const Lookup> lookups);
  // As Create, but it only asks the servers, and Wait brings their answers.
  static absl::StatusOr<std::shared_ptr<Pulled>> Prefetch(const Scope& scope,
                                                          absl::Span<const Lookup> lookups);
  ~Pulled();

  // Gives the same outcome each time.
  absl::Status Wait();
  // Empty until Create or Wait has succeeded.
  absl::Span<const Tensor> values() const {
    return has_values_ ? absl::MakeConstSpan(values_) : absl::Span<const Tensor>();
  }

  // As the function Push. FAILED_PRECONDITION if an earlier one got past its checks.
  absl::Status Push(const Scope& scope, Gradients gradients);

 private:
  friend absl::StatusOr<Tensor> Read(const Scope& scope, const Lookup& lookup);

  Pulled();
  static absl::StatusOr<std::shared_ptr<Pulled>> Start(const Scope& scope,
                                                       absl::Span<const Lookup> lookups,
                                                       exchange::Manner manner);

  std::unique_ptr<exchange::Plan> plan_;
  std::vector<Tensor> values_;
  std::shared_ptr<Timeline> timeline_;
  std::mutex mutex_;                          // Guards the next two.
  std::unique_ptr<exchange::Puller> puller_;  // While answers are due.
  absl::Status outcome_;
  std::atomic<bool> has_values_{false};
  std::atomic<bool> pushed_{false};
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_EXCHANGE_EXCHANGE_H_
