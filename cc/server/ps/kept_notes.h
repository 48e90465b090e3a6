// The notes of a job's latest commits, which a server keeps, unread, for the job's next
// coordinator. The coordinator's records limit how many there are.

#ifndef SHARDWISE_CC_SERVER_PS_KEPT_NOTES_H_
#define SHARDWISE_CC_SERVER_PS_KEPT_NOTES_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>

#include "proto/coordinator/wire.pb.h"

namespace shardwise::server {

// Not thread-safe.
class KeptNotes {
 public:
  // Takes a request's notes, and forgets those that it says are recorded. Harmless to repeat.
  void Update(const wire::Request& request) {
    if (request.last_note() > (notes_.empty() ? 0 : notes_.back().first)) {
      notes_.emplace_back(request.last_note(), request.notes());
    }
    record_ = std::max(record_, request.record());
    while (!notes_.empty() && notes_.front().first <= request.recorded_entry()) notes_.pop_front();
  }

  void Describe(wire::Holdings& holdings) const {
    holdings.set_record(record_);
    for (const auto& [last, notes] : notes_) holdings.mutable_notes()->append(notes);
  }

  void Clear() noexcept {
    notes_.clear();
    record_ = 0;
  }

 private:
  std::deque<std::pair<uint64_t, std::string>> notes_;  // Each with its last entry.
  uint64_t record_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_KEPT_NOTES_H_
