#include "cc/coordinator/iterators/reserved_runs.h"

#include <algorithm>
#include <utility>

namespace shardwise::coordinator {

ReservedRuns::Ranges ReservedRuns::ranges() const {
  Ranges all = unowned_;
  for (const auto& [worker, run] : owned_) all.emplace(run.begin, run.end);
  return all;
}

std::optional<int64_t> ReservedRuns::Take(int worker) {
  if (owned_.count(worker) == 0 && !unowned_.empty()) {
    const auto first = unowned_.extract(unowned_.begin());
    Reserve(worker, first.key(), first.mapped());
  }
  const auto own = owned_.find(worker);
  if (own == owned_.end()) return std::nullopt;
  const int64_t index = own->second.begin++;
  if (own->second.begin == own->second.end) owned_.erase(own);
  return index;
}

void ReservedRuns::Reserve(int worker, int64_t begin, int64_t end) {
  if (begin < end) owned_[worker] = {begin, end};
}

void ReservedRuns::Share(int worker) {
  const auto longest =
      std::max_element(owned_.begin(), owned_.end(), [](const auto& a, const auto& b) {
        return a.second.end - a.second.begin < b.second.end - b.second.begin;
      });
  if (longest == owned_.end()) return;
  const auto [owner, run] = *longest;
  const int64_t middle = run.begin + (run.end - run.begin) / 2;
  owned_.erase(longest);
  Reserve(owner, run.begin, middle);
  Reserve(worker, middle, run.end);
}

void ReservedRuns::GiveUp(int worker) {
  if (const auto own = owned_.extract(worker)) unowned_[own.mapped().begin] = own.mapped().end;
}

void ReservedRuns::CutAt(int64_t end) {
  for (const auto& [worker, run] : std::exchange(owned_, {})) {
    Reserve(worker, run.begin, std::min(run.end, end));
  }
  unowned_.erase(unowned_.lower_bound(end), unowned_.end());
  for (auto& [begin, last] : unowned_) last = std::min(last, end);
}

}  // namespace shardwise::coordinator
