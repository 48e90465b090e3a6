// Variables that allocate nothing until one of them is touched, and then initialize together.
//
//   request.tracker = std::make_shared<LazyVariableTracker>();
//   SW_ASSIGN_OR_RETURN(auto first, Variable::Create(scope, request));
//   SW_ASSIGN_OR_RETURN(auto second, Variable::Create(scope, request));
//   SW_ASSIGN_OR_RETURN(Tensor value, first->Read(scope));  // Now both have their values.

#ifndef SHARDWISE_CC_VALUES_LAZY_TRACKER_H_
#define SHARDWISE_CC_VALUES_LAZY_TRACKER_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"

namespace shardwise {

class Variable;

// Thread-safe. It keeps no variable alive.
class LazyVariableTracker final : public Object {
 public:
  // How many variables are waiting.
  int64_t size() const;

  // Makes the first value of every waiting variable, and sends them all to their devices in one
  // batch. A variable whose initializer fails goes on waiting, and holds back no other; the first
  // such error is returned. An initializer may read the tracker's other variables, from the thread
  // that calls it.
  absl::Status InitializeAll(const Scope& scope);

  const char* type_name() const override { return "lazy_tracker"; }

 private:
  friend class Variable;

  struct Made {
    std::shared_ptr<Variable> variable;
    Tensor value;
  };

  void Add(const std::shared_ptr<Variable>& variable);
  std::vector<std::shared_ptr<Variable>> Waiting() const;
  // InitializeAll, but only the outcome for `variable` counts.
  absl::Status InitializeFor(const Scope& scope, Variable& variable);
  // These three need `batch_mutex_`.
  absl::Status InitializeWaiting(const Scope& scope, const Variable* reported);
  absl::Status Make(const Scope& scope, const std::shared_ptr<Variable>& variable);
  absl::Status Send();

  mutable std::mutex queue_mutex_;
  mutable std::vector<std::weak_ptr<Variable>> queue_;

  std::recursive_mutex batch_mutex_;     // Held while initializers run, and they may come back.
  std::vector<const Variable*> making_;  // Those whose initializers are running.
  std::vector<Made> made_;               // Values that have not been sent yet.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_VALUES_LAZY_TRACKER_H_
