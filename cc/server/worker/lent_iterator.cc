#include "cc/server/worker/lent_iterator.h"

#include <mutex>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/server/worker/worker.h"

namespace shardwise::server {
namespace {

class LentIterator final : public Iterator {
 public:
  LentIterator(uint64_t id, std::vector<Dataset> datasets)
      : id_(id), datasets_(std::move(datasets)) {}

  absl::StatusOr<Value> Next(const Scope& scope) override {
    auto* attempt = scope.Find<Attempt>();
    if (attempt == nullptr) {
      return FailedPrecondition(
          "a per-worker iterator can be used only within a scheduled function's scope");
    }
    SW_ASSIGN_OR_RETURN(const std::shared_ptr<Worker> worker, attempt->LockWorker());
    const Timeline::Span span(attempt->timeline, Timeline::Phase::kInput);
    const std::lock_guard lock(attempt->draw_mutex);
    while (true) {  // A loan may turn out to lie past the end of its slot.
      SW_ASSIGN_OR_RETURN(const wire::Element loan, worker->BeginDraw(*attempt, id_));
      Cursor cursor{loan.index()};
      absl::StatusOr<Value> element =
          worker->FindReader(id_, loan.slot(), datasets_[loan.slot() % datasets_.size()])
              ->Read(cursor, {loan.witness_position(), loan.witness_digest()});
      worker->EndDraw(*attempt, element.status(), cursor);
      if (!absl::IsOutOfRange(element.status())) return element;
    }
  }

  absl::StatusOr<Value> ElementSpec() const override { return datasets_[0].ElementSpec(); }

  absl::StatusOr<std::string> SaveState() const override { return NotHere(); }
  absl::Status CheckState(absl::string_view /*state*/) const override { return NotHere(); }
  absl::Status RestoreState(absl::string_view /*state*/) override { return NotHere(); }

 private:
  static absl::Status NotHere() {
    return FailedPrecondition("the coordinator owns this iterator's position; save it there");
  }

  const uint64_t id_;
  const std::vector<Dataset> datasets_;
};

}  // namespace

std::shared_ptr<Iterator> NewLentIterator(uint64_t id, std::vector<Dataset> datasets) {
  return std::make_shared<LentIterator>(id, std::move(datasets));
}

}  // namespace shardwise::server
