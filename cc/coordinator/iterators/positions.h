// Which elements have committed under each name of a job: its iterators, maps and `once` calls.
//
// Unlike a Ledger, this knows nothing of loans, and takes commits in any order. So it can be
// rebuilt from a record and the notes after it, before the program has said what the dataset is.

#ifndef SHARDWISE_CC_COORDINATOR_ITERATORS_POSITIONS_H_
#define SHARDWISE_CC_COORDINATOR_ITERATORS_POSITIONS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "proto/coordinator/cursors.pb.h"
#include "proto/coordinator/wire.pb.h"
#include "proto/job/job.pb.h"

namespace shardwise::coordinator {

// Not thread-safe.
class Positions {
 public:
  // The end of each range, by its first element. No two touch.
  using Ranges = std::map<int64_t, int64_t>;

  // In place of any with its id.
  void Set(const stored::Position& position);
  // The same for the cursors alone. Does nothing if `id` is no position's.
  void SetCursors(uint64_t id, absl::string_view cursors);
  void Count(const wire::Note::Count& count);

  bool Has(uint64_t id) const { return positions_.count(id) > 0; }
  // 0 if there is none.
  uint64_t Find(const std::string& name) const;
  int64_t size() const { return static_cast<int64_t>(positions_.size()); }

  stored::Position Get(uint64_t id) const;
  void GetAll(google::protobuf::RepeatedPtrField<stored::Position>& all) const;
  int64_t CountCommitted(uint64_t id) const;
  // The elements below `length` of its first slot that have not committed.
  Ranges Remaining(uint64_t id, int64_t length) const;

 private:
  struct Slot {
    Ranges counted;
    int64_t witness_position = 0;
    uint64_t witness_digest = 0;
  };

  struct Position {
    stored::Position about;      // Without its cursors.
    wire::SavedCursors dataset;  // Without its slots.
    std::vector<Slot> slots;
  };

  std::map<uint64_t, Position> positions_;
  std::map<std::string, uint64_t> ids_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_ITERATORS_POSITIONS_H_
