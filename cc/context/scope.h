// The scope stack: what a piece of code runs inside (a device, a replicate context, a function, a
// save, a variable creator).
//
// A Scope is an immutable chain of payloads, innermost first, so it is cheap to copy and can move
// between threads. Each package defines its own payload type, and finds it again by type:
//
//   struct DeviceScope : ScopePayload { DeviceName device; };
//   Scope inner = outer.With(std::make_shared<DeviceScope>(...));
//   if (const auto* on = inner.Find<DeviceScope>()) Use(on->device);
//
// Operations take their Scope as an argument. Only the C ABI reads the thread's own.

#ifndef SHARDWISE_CC_CONTEXT_SCOPE_H_
#define SHARDWISE_CC_CONTEXT_SCOPE_H_

#include <memory>
#include <typeinfo>
#include <utility>

namespace shardwise {

class ScopePayload {
 public:
  virtual ~ScopePayload() = default;
};

class Scope {
 public:
  // Inside nothing.
  Scope() = default;

  // This scope with `payload` innermost.
  Scope With(std::shared_ptr<ScopePayload> payload) const;

  bool empty() const { return node_ == nullptr; }
  // The innermost payload, and what surrounds it. The scope must not be empty.
  const std::shared_ptr<ScopePayload>& payload() const;
  const Scope& parent() const;

  // The innermost scope whose payload is a T, or null. It lives as long as this one.
  template <typename T>
  const Scope* FindScope() const {
    for (const Scope* at = this; !at->empty(); at = &at->parent()) {
      if (dynamic_cast<T*>(at->payload().get()) != nullptr) return at;
    }
    return nullptr;
  }

  // The innermost payload that is a T, or null.
  template <typename T>
  T* Find() const {
    const Scope* found = FindScope<T>();
    return found == nullptr ? nullptr : dynamic_cast<T*>(found->payload().get());
  }

  friend bool operator==(const Scope& a, const Scope& b) { return a.node_ == b.node_; }
  friend bool operator!=(const Scope& a, const Scope& b) { return !(a == b); }

 private:
  struct Node;
  std::shared_ptr<const Node> node_;
};

struct Scope::Node {
  std::shared_ptr<ScopePayload> payload;
  Scope parent;
};

inline const std::shared_ptr<ScopePayload>& Scope::payload() const { return node_->payload; }
inline const Scope& Scope::parent() const { return node_->parent; }

// The calling thread's scope, empty at first.
const Scope& CurrentScope();

// Makes `scope` the thread's, and returns the one that it replaces.
Scope ExchangeCurrentScope(Scope scope);

// Makes a scope the thread's until the end of the block.
class ScopeGuard {
 public:
  explicit ScopeGuard(Scope scope) : previous_(ExchangeCurrentScope(std::move(scope))) {}
  ~ScopeGuard() { ExchangeCurrentScope(std::move(previous_)); }
  ScopeGuard(const ScopeGuard&) = delete;
  ScopeGuard& operator=(const ScopeGuard&) = delete;

 private:
  Scope previous_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CONTEXT_SCOPE_H_
