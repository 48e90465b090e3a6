#include "cc/context/scope.h"

namespace shardwise {
namespace {

thread_local Scope current;

}  // namespace

Scope Scope::With(std::shared_ptr<ScopePayload> payload) const {
  Scope inner;
  inner.node_ = std::make_shared<const Node>(Node{std::move(payload), *this});
  return inner;
}

const Scope& CurrentScope() { return current; }

Scope ExchangeCurrentScope(Scope scope) { return std::exchange(current, std::move(scope)); }

}  // namespace shardwise
