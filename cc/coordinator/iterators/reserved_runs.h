// The elements of a slot that are set aside for workers, and have not been lent yet.

#ifndef SHARDWISE_CC_COORDINATOR_ITERATORS_RESERVED_RUNS_H_
#define SHARDWISE_CC_COORDINATOR_ITERATORS_RESERVED_RUNS_H_

#include <cstdint>
#include <map>
#include <optional>

namespace shardwise::coordinator {

// Workers are named by index. Not thread-safe.
class ReservedRuns {
 public:
  // The end of each run, by its first element.
  using Ranges = std::map<int64_t, int64_t>;

  bool empty() const { return owned_.empty() && unowned_.empty(); }
  Ranges ranges() const;

  // The next element of the worker's own run, or else of one that nobody has.
  std::optional<int64_t> Take(int worker);
  // For a worker without a run. An empty range is ignored.
  void Reserve(int worker, int64_t begin, int64_t end);
  // Gives such a worker the later half of the longest run, if there is any.
  void Share(int worker);
  // Leaves the worker's run to whoever needs one next.
  void GiveUp(int worker);
  // Forgets the elements from `end` on.
  void CutAt(int64_t end);

 private:
  struct Run {
    int64_t begin;
    int64_t end;
  };

  std::map<int, Run> owned_;
  Ranges unowned_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_ITERATORS_RESERVED_RUNS_H_
