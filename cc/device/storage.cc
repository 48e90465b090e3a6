#include "cc/device/storage.h"

#include "cc/base/status.h"
#include "cc/optim/state.h"

namespace shardwise {
namespace {

class StateStorage final : public Storage {
 public:
  StateStorage(std::shared_ptr<Storage> owner, int number, const TensorSpec& spec)
      : Storage(spec.dtype, spec.shape, owner->device()),
        owner_(std::move(owner)),
        number_(number) {}

  bool is_remote() const override { return owner_->is_remote(); }

  OpResult Run(const Scope& scope, const Operation& operation) override {
    return owner_->Run(scope, Aimed(operation));
  }

  std::pair<const Storage*, int32_t> owner() const override { return {owner_.get(), number_}; }

  std::vector<Pending> StartTogether(const Scope& scope, absl::Span<const Part> parts) override {
    std::vector<Operation> operations(parts.size());
    std::vector<Part> aimed;
    for (const auto& [storage, operation] : parts) {
      const auto* state = dynamic_cast<const StateStorage*>(storage);
      if (state == nullptr) return {};
      operations[aimed.size()] = state->Aimed(*operation);
      aimed.push_back({state->owner_.get(), &operations[aimed.size()]});
    }
    return owner_->StartTogether(scope, aimed);
  }

 private:
  Operation Aimed(Operation operation) const {
    operation.slot = number_;
    return operation;
  }

  const std::shared_ptr<Storage> owner_;
  const int number_;
};

}  // namespace

std::vector<Storage::Pending> StartAll(const Scope& scope, absl::Span<const Storage::Part> parts) {
  std::vector<Storage::Pending> started;
  if (parts.size() > 1) started = parts[0].storage->StartTogether(scope, parts);
  if (!started.empty()) return started;
  started.reserve(parts.size());
  for (const auto& [storage, operation] : parts)
    started.push_back(storage->Start(scope, *operation));
  return started;
}

absl::StatusOr<std::vector<Tensor>> AwaitAll(absl::Span<const Storage::Pending> started) {
  absl::Status status;
  std::vector<Tensor> results;
  for (const Storage::Pending& wait : started) {
    OpResult result = wait();
    status.Update(result.status());
    if (result.ok() && result->has_value()) results.push_back(**std::move(result));
  }
  SW_RETURN_IF_ERROR(status);
  return results;
}

std::shared_ptr<Storage> StateOf(std::shared_ptr<Storage> storage, int number) {
  const TensorSpec spec =
      DescribeState(*storage->optimizer(), {storage->dtype(), storage->shape()})[number - 1].spec;
  return std::make_shared<StateStorage>(std::move(storage), number, spec);
}

}  // namespace shardwise
