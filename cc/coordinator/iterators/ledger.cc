#include "cc/coordinator/iterators/ledger.h"

#include <algorithm>

#include "cc/base/status.h"
#include "proto/coordinator/cursors.pb.h"

namespace shardwise::coordinator {
namespace {

constexpr char kFormat[] = "shardwise.per_worker_iterator";
constexpr int32_t kVersion = 2;

// A worker keeps to its own slot until that is this many elements ahead of another. So reads are
// mostly consecutive, and yet no slot falls behind for want of a worker.
constexpr int64_t kAffinity = 64;

// False unless the runs are in order, below `next`, and apart from each other and from `pending`.
bool ReadRuns(const wire::SavedCursors::Slot& in, const std::set<int64_t>& pending,
              ReservedRuns& reserved) {
  int64_t before = 0;
  for (int i = 0; i + 1 < in.pending_runs_size(); i += 2) {
    const int64_t begin = in.pending_runs(i);
    const int64_t end = in.pending_runs(i + 1);
    if (begin < before || end <= begin || pending.lower_bound(begin) != pending.lower_bound(end)) {
      return false;
    }
    reserved.Reserve(0, begin, before = end);
    reserved.GiveUp(0);
  }
  return in.pending_runs_size() % 2 == 0 && before <= in.next();
}

}  // namespace

std::optional<int64_t> Ledger::Slot::FirstFree() const {
  if (!returned.empty()) return *returned.begin();
  if (next < end || !reserved.empty()) return next;
  return std::nullopt;
}

Ledger::Ledger(int slots, uint64_t fingerprint, uint64_t contents)
    : shared_(slots > 0), fingerprint_(fingerprint), contents_(contents), slots_(slots) {}

void Ledger::LendInRuns(const RunPlan& plan, int64_t count) {
  plan_ = plan;
  if (count >= 0) count_ = count;
}

// The slot must have one.
int64_t Ledger::TakeNew(int worker, Slot& slot) const {
  if (const std::optional<int64_t> index = slot.reserved.Take(worker)) return *index;
  const int64_t left = std::min(slot.end, count_) - slot.next;
  if (!slot.reserved.empty() && (left <= 0 || plan_.StartsPass(slot.next))) {
    slot.reserved.Share(worker);
    return TakeNew(worker, slot);
  }
  const int64_t index = slot.next;
  slot.next += std::max<int64_t>(std::min(plan_.RestOfRun(index), left), 1);
  slot.reserved.Reserve(worker, index + 1, slot.next);
  return index;
}

std::optional<int64_t> Ledger::PickSlot(int worker) {
  if (!shared_) {
    slots_.resize(std::max<size_t>(slots_.size(), worker + 1));
    return worker;
  }
  const auto count = static_cast<int64_t>(slots_.size());
  std::optional<int64_t> best;
  int64_t lowest = 0;
  for (int64_t slot = 0; slot < count; ++slot) {
    const std::optional<int64_t> first = slots_[slot].FirstFree();
    if (!first) continue;
    const int64_t rank = *first - (slot == worker % count ? kAffinity : 0);
    if (best && rank >= lowest) continue;
    best = slot;
    lowest = rank;
  }
  return best;
}

std::optional<Ledger::Loan> Ledger::Lend(int worker) {
  const std::optional<int64_t> picked = PickSlot(worker);
  if (!picked) return std::nullopt;
  Slot& slot = slots_[*picked];
  if (!slot.FirstFree()) return std::nullopt;
  const int64_t index = slot.returned.empty()
                            ? TakeNew(worker, slot)
                            : slot.returned.extract(slot.returned.begin()).value();
  slot.lent[index] = worker;
  CountLoans(worker, 1);
  return Loan{*picked, index, slot.replay_check, plan_.has_runs() ? ++turn_ : 0};
}

bool Ledger::IsLent(int worker, int64_t slot, int64_t index) const {
  if (static_cast<size_t>(slot) >= slots_.size()) return false;
  const auto loan = slots_[slot].lent.find(index);
  return loan != slots_[slot].lent.end() && loan->second == worker;
}

bool Ledger::EndLoan(int worker, int64_t slot, int64_t index) {
  if (!IsLent(worker, slot, index)) return false;
  slots_[slot].lent.erase(index);
  CountLoans(worker, -1);
  return true;
}

void Ledger::CountLoans(int worker, int64_t change) {
  lent_in_all_ += change;
  if ((lent_to_[worker] += change) == 0) lent_to_.erase(worker);
}

void Ledger::Commit(int worker, const Loan& loan) {
  if (!EndLoan(worker, loan.slot, loan.index)) return;
  Cursor& replay_check = slots_[loan.slot].replay_check;
  if (loan.replay_check.digest != 0 && loan.replay_check.position > replay_check.position)
    replay_check = loan.replay_check;
}

void Ledger::Return(int worker, int64_t slot, int64_t index) {
  if (EndLoan(worker, slot, index)) slots_[slot].returned.insert(index);
}

void Ledger::ReturnAll(int worker) {
  for (Slot& slot : slots_) slot.reserved.GiveUp(worker);
  if (LentTo(worker) == 0) return;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    for (const auto& [index, holder] : std::map(slots_[slot].lent)) {
      Return(worker, static_cast<int64_t>(slot), index);
    }
  }
}

void Ledger::End(int64_t slot, int64_t index) {
  if (static_cast<size_t>(slot) >= slots_.size()) return;
  Slot& ended = slots_[slot];
  ended.end = std::min(ended.end, index);
  ended.next = std::min(ended.next, index);
  ended.reserved.CutAt(index);
  ended.returned.erase(ended.returned.lower_bound(index), ended.returned.end());
  for (auto loan = ended.lent.lower_bound(index); loan != ended.lent.end();) {
    CountLoans(loan->second, -1);
    loan = ended.lent.erase(loan);
  }
}

int64_t Ledger::LentTo(int worker) const {
  const auto found = lent_to_.find(worker);
  return found == lent_to_.end() ? 0 : found->second;
}

int64_t Ledger::Outstanding(int worker) const { return shared_ ? lent_in_all_ : LentTo(worker); }

std::string Ledger::Save() const {
  wire::SavedCursors saved;
  saved.set_format(kFormat);
  saved.set_version(1);
  saved.set_contents(contents_);
  saved.set_fingerprint(fingerprint_);
  saved.set_shared(shared_);
  for (const Slot& slot : slots_) {
    std::set<int64_t> pending = slot.returned;
    for (const auto& [index, holder] : slot.lent) pending.insert(index);
    ReservedRuns::Ranges runs = slot.reserved.ranges();
    int64_t next = slot.next;
    while (true) {
      if (!runs.empty() && runs.rbegin()->second == next) {
        next = runs.extract(runs.rbegin()->first).key();
      } else if (pending.erase(next - 1) != 0) {
        --next;
      } else {
        break;
      }
    }
    wire::SavedCursors::Slot& out = *saved.add_slots();
    for (const auto& [begin, end] : runs) {
      out.add_pending_runs(begin);
      out.add_pending_runs(end);
      saved.set_version(2);
    }
    out.set_next(next);
    out.mutable_pending()->Add(pending.begin(), pending.end());
    out.set_witness_position(slot.replay_check.position);
    out.set_witness_digest(slot.replay_check.digest);
  }
  return saved.SerializeAsString();
}

absl::StatusOr<Ledger> Ledger::Restored(absl::string_view state) const {
  wire::SavedCursors saved;
  if (!saved.ParseFromString(std::string(state)) || saved.format() != kFormat) {
    return InvalidArgument("this is not the position of a per-worker iterator");
  }
  if (saved.version() > kVersion) {
    return Error(absl::StatusCode::kUnimplemented, "the iterator's position has version ",
                 saved.version(), ", and this library reads up to ", kVersion,
                 "; upgrade Shardwise");
  }
  if (fingerprint_ != 0 && saved.fingerprint() != 0 && saved.fingerprint() != fingerprint_) {
    return InvalidArgument(
        "the saved position is of another dataset; build it with the same stages");
  }
  if (contents_ != 0 && saved.contents() != 0) {
    SW_RETURN_IF_ERROR(CheckContents(saved.contents(), contents_));
  }
  if (saved.shared() != shared_) {
    return InvalidArgument("the iterator was saved ", shared_ ? "without" : "with",
                           " shard; make its dataset the same way");
  }
  if (shared_ && static_cast<size_t>(saved.slots_size()) != slots_.size()) {
    return InvalidArgument("the iterator was saved with ", saved.slots_size(), " slots, not ",
                           slots_.size(), "; make its dataset with as many");
  }
  Ledger ledger(0, fingerprint_, contents_);
  ledger.LendInRuns(plan_, count_);
  ledger.turn_ = turn_;
  ledger.shared_ = shared_;
  for (const wire::SavedCursors::Slot& in : saved.slots()) {
    Slot& slot = ledger.slots_.emplace_back();
    slot.next = in.next();
    slot.returned.insert(in.pending().begin(), in.pending().end());
    slot.replay_check = {in.witness_position(), in.witness_digest()};
    const auto outside = [&](int64_t index) { return index < 0 || index >= slot.next; };
    if (slot.next < 0 || slot.replay_check.position < 0 ||
        !ReadRuns(in, slot.returned, slot.reserved) ||
        std::any_of(slot.returned.begin(), slot.returned.end(), outside)) {
      return InvalidArgument("the iterator's saved position is damaged");
    }
  }
  return ledger;
}

}  // namespace shardwise::coordinator
