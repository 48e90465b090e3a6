// Decides which replicas meet, and notices when some never can. It moves no data and has no
// threads, so every rank that feeds it the same calls reaches the same verdict.

#ifndef SHARDWISE_CC_COLLECTIVE_MATCHER_H_
#define SHARDWISE_CC_COLLECTIVE_MATCHER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cc/collective/collective.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

// One caller at a time. After an error, discard it.
class Matcher {
 public:
  explicit Matcher(Mesh mesh) : mesh_(std::move(mesh)) {}

  // Notes that `position` waits in `call`, and returns the meeting if it was the last to arrive.
  // INVALID_ARGUMENT if another member asked for something else; FAILED_PRECONDITION if one has
  // departed. The matcher never holds on to an input: the meeting's calls come without them.
  absl::StatusOr<std::optional<Meeting>> Arrive(int64_t position, Call call);

  // Notes that `position` will make no more calls. FAILED_PRECONDITION if some replica awaits it.
  absl::Status Depart(int64_t position);

  // For when every replica has departed or waits: INVALID_ARGUMENT, naming one that waits for
  // another that is in a different collective. OK if none waits.
  absl::Status Stalemate() const;

 private:
  struct Gathering {
    std::vector<int64_t> members;
    std::map<int64_t, Call> arrived;  // By position.
  };
  // A bit for each dimension, and the lowest member: the same for all who must meet.
  using Key = std::pair<uint64_t, int64_t>;

  Key KeyOf(int64_t position, const Call& call) const;
  absl::Status Deserted(int64_t deserter, const Gathering& gathering) const;

  Mesh mesh_;
  std::map<Key, Gathering> gatherings_;
  std::set<int64_t> departed_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_MATCHER_H_
