#include "cc/tpu/replica.h"

#include <new>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/values/scopes.h"

namespace shardwise {
namespace {

// The innermost of the payloads that Replica::Enter adds.
struct ContextScope final : ScopePayload {
  explicit ContextScope(std::shared_ptr<Replica> entered) : replica(std::move(entered)) {}
  const std::shared_ptr<Replica> replica;
};

}  // namespace

Replica::Replica(std::shared_ptr<Rendezvous> rendezvous, int64_t local_index, Scope outer,
                 Value inputs)
    : rendezvous_(std::move(rendezvous)),
      local_index_(local_index),
      id_(mesh().local_positions()[local_index]),
      coordinates_(mesh().Coordinates(id_)),
      outer_(std::move(outer)),
      inputs_(std::move(inputs)) {}

Replica::~Replica() {
  absl::Status failure;
  try {
    failure = absl::AbortedError("it was released unfinished");
  } catch (const std::bad_alloc&) {
    failure = CurrentExceptionToStatus();
  }
  Finish(std::move(failure)).IgnoreError();
}

Scope Replica::Enter() {
  const auto count = static_cast<int64_t>(mesh().local_positions().size());
  return WithReplica(outer_, ReplicaPlacement{local_index_, count, device()})
      .With(std::make_shared<ContextScope>(shared_from_this()));
}

absl::StatusOr<Tensor> Replica::Run(const Collective& collective, Tensor input) {
  SW_RETURN_IF_ERROR(Start(collective, std::move(input)));
  SW_ASSIGN_OR_RETURN(std::optional<Tensor> result, Wait(absl::InfiniteDuration()));
  return std::move(result).value_or(Tensor());
}

absl::Status Replica::Start(const Collective& collective, Tensor input) {
  return rendezvous_->Start(id_, collective, std::move(input));
}

absl::StatusOr<std::optional<Tensor>> Replica::Wait(absl::Duration timeout) {
  return rendezvous_->Wait(id_, timeout);
}

absl::Status Replica::Finish(absl::Status status) {
  return rendezvous_->Finish(id_, std::move(status));
}

std::shared_ptr<Replica> EnclosingTpuContext(const Scope& scope) {
  const auto* found = scope.Find<ContextScope>();
  return found == nullptr ? nullptr : found->replica;
}

ContextAndFrame EnclosingTpuContextAndFrame(const Scope& scope) {
  const std::shared_ptr<Replica> context = EnclosingTpuContext(scope);
  return {context, context == nullptr ? nullptr : CurrentFrame(context->outer())};
}

Scope OutsideOrSkipTpuContext(const Scope& scope) {
  const Scope* context = scope.FindScope<ContextScope>();
  if (context == nullptr) return scope;
  std::vector<std::shared_ptr<ScopePayload>> since;
  for (const Scope* at = &scope; *at != *context; at = &at->parent()) {
    since.push_back(at->payload());
  }
  Scope outside = context->Find<ContextScope>()->replica->outer();
  for (auto payload = since.rbegin(); payload != since.rend(); ++payload) {
    outside = outside.With(*payload);
  }
  return outside;
}

}  // namespace shardwise
