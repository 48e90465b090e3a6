// Reads single elements of a dataset, mostly in rising order.

#ifndef SHARDWISE_CC_SERVER_SLOT_READER_H_
#define SHARDWISE_CC_SERVER_SLOT_READER_H_

#include <cstdint>
#include <mutex>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/base/status.h"
#include "cc/base/value.h"
#include "cc/data/reader.h"

namespace shardwise::server {

// Thread-safe.
class SlotReader {
 public:
  explicit SlotReader(Dataset dataset) : reader_(std::move(dataset)) {}

  // As DatasetReader::Read. If a replay passes `witness` on its way, it is checked there.
  absl::StatusOr<Value> Read(Cursor& cursor, Cursor witness = {}) {
    const std::lock_guard lock(mutex_);
    const bool passes = position_ <= witness.position || cursor.position < position_;
    if (witness.position == cursor.position) {
      cursor = witness;
    } else if (witness.digest != 0 && passes && witness.position < cursor.position) {
      SW_RETURN_IF_ERROR(reader_.Read(witness).status());
    }
    absl::StatusOr<Value> element = reader_.Read(cursor);
    position_ = element.ok() ? cursor.position : 0;
    return element;
  }

 private:
  std::mutex mutex_;
  DatasetReader reader_;
  int64_t position_ = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_SLOT_READER_H_
