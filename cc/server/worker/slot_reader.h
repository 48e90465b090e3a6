// Reads single elements of a dataset, mostly in rising order.

#ifndef SHARDWISE_CC_SERVER_WORKER_SLOT_READER_H_
#define SHARDWISE_CC_SERVER_WORKER_SLOT_READER_H_

#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"
#include "cc/base/mutex.h"
#include "cc/base/status.h"
#include "cc/base/value.h"
#include "cc/data/reader.h"

namespace shardwise::server {

// Thread-safe.
class SlotReader {
 public:
  explicit SlotReader(Dataset dataset) : reader_(std::move(dataset)) {}

  // As DatasetReader::Read. If a replay passes the position of `check`, its digest must match.
  absl::StatusOr<Value> Read(Cursor& cursor, Cursor check = {}) {
    const MutexLock lock(mutex_);
    const bool passes = position_ <= check.position || cursor.position < position_;
    if (check.position == cursor.position) {
      cursor = check;
    } else if (check.digest != 0 && passes && check.position < cursor.position) {
      SW_RETURN_IF_ERROR(reader_.Read(check).status());
    }
    absl::StatusOr<Value> element = reader_.Read(cursor);
    position_ = element.ok() ? cursor.position : 0;
    return element;
  }

 private:
  Mutex mutex_;
  DatasetReader reader_ ABSL_GUARDED_BY(mutex_);
  int64_t position_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_WORKER_SLOT_READER_H_
