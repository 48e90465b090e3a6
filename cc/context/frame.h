// Function frames, which stand where TensorFlow has graphs. `replicate` and scheduled functions
// each open one, and code that is inside any is "tracing".

#ifndef SHARDWISE_CC_CONTEXT_FRAME_H_
#define SHARDWISE_CC_CONTEXT_FRAME_H_

#include <memory>
#include <string>
#include <utility>

#include "cc/context/scope.h"

namespace shardwise {

// Immutable. Frames are the same only if they are one object.
class Frame final : public ScopePayload {
 public:
  explicit Frame(std::string name) : name_(std::move(name)) {}
  const std::string& name() const { return name_; }

 private:
  const std::string name_;
};

inline Scope WithFrame(const Scope& scope, std::string name) {
  return scope.With(std::make_shared<Frame>(std::move(name)));
}

// The innermost frame, or null.
inline std::shared_ptr<Frame> CurrentFrame(const Scope& scope) {
  const Scope* found = scope.FindScope<Frame>();
  return found == nullptr ? nullptr : std::static_pointer_cast<Frame>(found->payload());
}

inline bool IsTracing(const Scope& scope) { return scope.FindScope<Frame>() != nullptr; }

}  // namespace shardwise

#endif  // SHARDWISE_CC_CONTEXT_FRAME_H_
