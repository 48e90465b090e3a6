// Reads a dataset at cursors that the caller owns.
//
//   DatasetReader reader(dataset);
//   Cursor cursor;
//   SW_ASSIGN_OR_RETURN(Value first, reader.Read(cursor));   // cursor.position is now 1

#ifndef SHARDWISE_CC_DATA_READER_H_
#define SHARDWISE_CC_DATA_READER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/value.h"
#include "cc/data/dataset.h"

namespace shardwise {

// A place in a dataset. It means the same to every reader of that dataset, in any process.
struct Cursor {
  // How many elements come before it.
  int64_t position = 0;
  // For a sequential dataset, a hash of where those elements came from, by which a replay that
  // goes differently is caught. Zero is never checked, so Cursor{n} is a valid cursor.
  uint64_t digest = 0;
  // How many elements IgnoreErrors skipped on the way. It is no part of the place.
  int64_t ignored_errors = 0;

  friend bool operator==(const Cursor& a, const Cursor& b) {
    return a.position == b.position && a.digest == b.digest;
  }
  friend bool operator!=(const Cursor& a, const Cursor& b) { return !(a == b); }
};

// One caller at a time. Creating one does no work. A forked child may go on with its copy.
class DatasetReader {
 public:
  explicit DatasetReader(Dataset dataset);

  // Returns the element at `cursor` and advances it; an error leaves its place as it was.
  //
  // Reading on from the last call's cursor keeps prefetched elements. Any other cursor costs O(1)
  // in an indexed dataset; a sequential one is read forward to it, or replayed from the start.
  //
  // OUT_OF_RANGE means the end of the dataset and nothing else. FAILED_PRECONDITION: a replay did
  // not give the elements that the cursor has seen.
  absl::StatusOr<Value> Read(Cursor& cursor);

  // Waits up to `timeout` for a prefetch thread. True when Read(cursor) would not wait for one.
  bool Wait(const Cursor& cursor, std::chrono::nanoseconds timeout);

  const Dataset& dataset() const { return dataset_; }

 private:
  struct Pass;
  struct ClosePass {
    void operator()(Pass* pass) const;
  };
  using PassPtr = std::unique_ptr<Pass, ClosePass>;

  absl::Status Seek(const Cursor& cursor);
  absl::Status Replay(const Cursor& cursor);

  Dataset dataset_;
  PassPtr pass_;  // Null until the first read, and after an error.
};

// The stored form of an iterator's position, which has a version.
std::string EncodeCursor(const Dataset& dataset, const Cursor& cursor);

// INVALID_ARGUMENT for bytes of another kind or from another dataset; UNIMPLEMENTED for a newer
// version; FAILED_PRECONDITION if the dataset's parts have changed. Opens no file.
absl::StatusOr<Cursor> DecodeCursor(const Dataset& dataset, absl::string_view state);

// That last check, of the Dataset::Contents that were saved with a position against today's.
absl::Status CheckContents(uint64_t saved, uint64_t current);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_READER_H_
