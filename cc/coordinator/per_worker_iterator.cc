#include "cc/coordinator/per_worker_iterator.h"

#include "cc/base/status.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/job.h"

namespace shardwise::coordinator {

absl::StatusOr<Value> PerWorkerIterator::Next(const Scope& /*scope*/) {
  return absl::UnimplementedError(
      "a per-worker iterator has no elements on the coordinator; pass it to a scheduled function");
}

absl::StatusOr<Value> PerWorkerIterator::ElementSpec() const {
  SW_ASSIGN_OR_RETURN(const std::optional<Value> spec, dataset_->Spec());
  return spec.value_or(Value());
}

absl::StatusOr<std::string> PerWorkerIterator::SaveState() const {
  Core& core = dataset_->owner()->core();
  const Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  return core.lender().ledger(lease_->id()).Save();
}

absl::Status PerWorkerIterator::CheckState(absl::string_view state) const {
  Core& core = dataset_->owner()->core();
  const Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  return core.lender().ledger(lease_->id()).Restored(state).status();
}

absl::Status PerWorkerIterator::RestoreState(absl::string_view state) {
  Core& core = dataset_->owner()->core();
  Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  SW_ASSIGN_OR_RETURN(Ledger ledger, core.lender().ledger(lease_->id()).Restored(state));
  core.checkpointer().BeginWriting();
  core.positions().SetCursors(lease_->id(), ledger.Save());
  core.lender().Set(lease_->id(), std::move(ledger));
  if (!core.positions().Has(lease_->id())) return absl::OkStatus();
  core.log().CloseGate();
  return AwaitRecord(core, section);
}

}  // namespace shardwise::coordinator
