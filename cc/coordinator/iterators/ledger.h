// Which elements of a per-worker iterator are committed, on loan, or still to be lent.
//
// Elements are lent lowest first, and one that comes back is lent again before any new one. So a
// slot's cursor is one number and the few elements below it that are not committed yet. With a
// RunPlan, a new element comes from the worker's own run. A pass is lent in full before the next.

#ifndef SHARDWISE_CC_COORDINATOR_ITERATORS_LEDGER_H_
#define SHARDWISE_CC_COORDINATOR_ITERATORS_LEDGER_H_

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/coordinator/common/run_plan.h"
#include "cc/coordinator/iterators/reserved_runs.h"
#include "cc/data/reader.h"

namespace shardwise::coordinator {

inline constexpr int kMaxSlots = 4096;

// Workers are named by index. Not thread-safe.
class Ledger {
 public:
  struct Loan {
    int64_t slot;
    int64_t index;
    // The furthest position that a committed draw has reached in a sequential dataset, with its
    // digest. A worker that replays the dataset must find the same digest there.
    Cursor replay_check;
    int64_t turn = 0;  // With runs, whose indices may fall, it rises from loan to loan.
  };

  // Workers share `slots` slots; or, with 0, each has its own. `fingerprint` and `contents` are the
  // dataset's, or 0.
  Ledger(int slots, uint64_t fingerprint, uint64_t contents = 0);

  // For one shared slot of `count` elements, or of endless ones if that is negative.
  void LendInRuns(const RunPlan& plan, int64_t count);

  bool shared() const { return shared_; }

  // Nothing if all that `worker` may read is committed or on loan.
  std::optional<Loan> Lend(int worker);
  bool IsLent(int worker, int64_t slot, int64_t index) const;
  // These two do nothing unless the element is on loan to `worker`.
  void Commit(int worker, const Loan& loan);
  void Return(int worker, int64_t slot, int64_t index);
  void ReturnAll(int worker);
  // The slot has no such element, nor any later one.
  void End(int64_t slot, int64_t index);

  int64_t LentTo(int worker) const;
  // The same for each worker that has any.
  const std::map<int, int64_t>& loans() const { return lent_to_; }
  // How many of the elements that `worker` may read are on loan, to anyone.
  int64_t Outstanding(int worker) const;

  // What is committed, as a SavedCursors.
  std::string Save() const;
  // A ledger of the same dataset in that state, with nothing on loan.
  absl::StatusOr<Ledger> Restored(absl::string_view state) const;

 private:
  struct Slot {
    std::optional<int64_t> FirstFree() const;

    int64_t next = 0;  // Never lent or reserved yet.
    int64_t end = std::numeric_limits<int64_t>::max();
    std::set<int64_t> returned;
    ReservedRuns reserved;
    std::map<int64_t, int> lent;  // To whom.
    Cursor replay_check;
  };

  std::optional<int64_t> PickSlot(int worker);
  int64_t TakeNew(int worker, Slot& slot) const;
  bool EndLoan(int worker, int64_t slot, int64_t index);
  void CountLoans(int worker, int64_t change);

  bool shared_;
  uint64_t fingerprint_;
  uint64_t contents_;
  RunPlan plan_;
  int64_t count_ = std::numeric_limits<int64_t>::max();  // As far as the plan knows.
  int64_t turn_ = 0;
  std::vector<Slot> slots_;
  std::map<int, int64_t> lent_to_;
  int64_t lent_in_all_ = 0;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_ITERATORS_LEDGER_H_
