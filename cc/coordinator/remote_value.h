// The outcome of a function, perhaps still to come.
//
//   SW_ASSIGN_OR_RETURN(auto remote, coordinator->Schedule(function, args));
//   SW_ASSIGN_OR_RETURN(std::optional<Value> result, remote->Get(absl::Seconds(5)));

#ifndef SHARDWISE_CC_COORDINATOR_REMOTE_VALUE_H_
#define SHARDWISE_CC_COORDINATOR_REMOTE_VALUE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/base/value.h"

namespace shardwise {
namespace coordinator {
struct Closure;
}  // namespace coordinator

class ClusterCoordinator;
class PerWorkerValues;

// Thread-safe. Destroying it frees the result here and on its worker; the function still runs.
class RemoteValue final : public Object {
 public:
  // The numbers are those of the C ABI.
  enum class State : uint8_t {
    kNotReady = 0,
    kReady = 1,    // With a result or an error.
    kAborted = 2,  // A per-worker value whose worker is away. It may become ready again.
  };

  // With `parent`, `closure` is the one that builds it on some worker.
  RemoteValue(std::shared_ptr<ClusterCoordinator> owner,
              std::shared_ptr<coordinator::Closure> closure,
              std::shared_ptr<const PerWorkerValues> parent = nullptr);
  ~RemoteValue() override;

  const char* type_name() const override { return "remote_value"; }
  State state() const;

  // False if it is still not ready. Otherwise the function's error, or CANCELLED if aborted.
  absl::StatusOr<bool> Wait(absl::Duration timeout = absl::InfiniteDuration()) const;

  // Waits likewise for the result, which is brought here once and then kept; a per-worker variable
  // is read afresh. Nothing if time runs out. DATA_LOSS if it was left on a worker that died. Of
  // a per-worker value, datasets and iterators stay where they are, and are none here.
  absl::StatusOr<std::optional<Value>> Get(absl::Duration timeout = absl::InfiniteDuration());

  // Cancels the function unless it has committed, and says whether it did. Does not block.
  bool Cancel();

 private:
  friend class PerWorkerValues;

  const std::shared_ptr<ClusterCoordinator> owner_;
  const std::shared_ptr<coordinator::Closure> closure_;
  const std::shared_ptr<const PerWorkerValues> parent_;
  // Guarded by the coordinator's lock.
  std::shared_ptr<coordinator::Closure> read_;
  std::optional<Value> cached_;
};

// `nest` with each RemoteValue replaced by its result, or the first error among them. Nothing if
// time runs out.
absl::StatusOr<std::optional<Value>> Fetch(const Value& nest,
                                           absl::Duration timeout = absl::InfiniteDuration());

}  // namespace shardwise

#endif  // SHARDWISE_CC_COORDINATOR_REMOTE_VALUE_H_
