// Memory for arrays that are about to be sent. While a peer on this machine can map them, large
// ones are made in segments, which a transport lends to the peer in place of sending the bytes.
// Thread-safe and fork-safe.

#ifndef SHARDWISE_CC_BASE_SEGMENT_POOL_H_
#define SHARDWISE_CC_BASE_SEGMENT_POOL_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "cc/base/segment.h"
#include "cc/base/tensor.h"

namespace shardwise {

// From this size on, an array is worth a segment of its own.
inline constexpr int64_t kSmallestHandedOver = int64_t{256} << 10;

// Whether streams that open from now on may use shared memory. They do unless the variable
// SHARDWISE_SHARED_MEMORY is 0, or the process has a limit on its address space or files' sizes.
bool SharedMemoryEnabled();
void SetSharedMemoryEnabled(bool enabled);

// As Tensor::Allocate. The first peer on this machine that is sent it gets this very memory, and
// may write to it. It is not for the program to see, since a forked child would lack it.
absl::StatusOr<Tensor> AllocateToSend(DType dtype, ShapeView shape);

// As AllocateToSend, for arrays that will leave in one message, so that small ones can share a
// segment. Thread-safe.
class Parcel {
 public:
  // Any one of its arrays keeps all of a segment alive, so they share up to this size.
  static constexpr int64_t kLargest = int64_t{8} << 20;
  static int64_t Padded(int64_t bytes);

  // Announces an array, before the first is allocated.
  void Expect(int64_t bytes);
  absl::StatusOr<Tensor> Allocate(DType dtype, ShapeView shape);

 private:
  std::mutex mutex_;
  int64_t expected_ = 0;  // Beyond the present segment.
  std::shared_ptr<char> segment_;
  int64_t size_ = 0;
  int64_t used_ = 0;
};

// A segment with room for `bytes`, or null if there is none to be had.
std::shared_ptr<char> AllocateSegment(int64_t bytes);

// Gives back the segments that nobody uses, and those in use once they are done with.
void TrimSegments();

// Bytes in a segment. This is part of the wire.
struct SegmentPlace {
  SegmentName segment;
  int64_t offset = 0;
};

// A segment as its owner sees it.
struct LentSegment {
  std::optional<SegmentPlace> PlaceOf(const char* address) const;

  SegmentName name;
  const char* data = nullptr;
  int64_t bytes = 0;
};

// Stands for one peer that can open this process's segments. Its end takes back no memory that the
// peer has opened.
class Borrower {
 public:
  Borrower();
  Borrower(const Borrower&) = delete;
  Borrower& operator=(const Borrower&) = delete;
  ~Borrower();

  // Lends the segment that `data` lies in, which is then not used again until the peer has let go.
  // Nothing if it lies in none, or in one that was lent before.
  std::optional<LentSegment> Lend(const char* data);
  // Closes what was kept open only for peers that now have it. Call it from time to time.
  static void Sweep();
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_SEGMENT_POOL_H_
