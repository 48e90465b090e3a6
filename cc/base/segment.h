// Memory that two processes of one machine can both map. It is a file without a path, so the
// kernel frees it once neither has it, however they end. A peer opens it through /proc, by a name
// that the owner gives it. Only root and the owner's user can open it there.

#ifndef SHARDWISE_CC_BASE_SEGMENT_H_
#define SHARDWISE_CC_BASE_SEGMENT_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace shardwise {

// How a peer finds a segment. This is part of the wire.
struct SegmentName {
  uint64_t nonce = 0;
  int32_t process = 0;
  int32_t descriptor = 0;
};

// The state is thread-safe, and the rest is not.
class Segment {
 public:
  // The bits of the state, which both processes see.
  static constexpr uint32_t kOwnerHolds = 1;
  static constexpr uint32_t kPeerHolds = 2;
  static constexpr uint32_t kUnopened = 4;  // The peer still needs the owner's descriptor.
  static constexpr uint32_t kRetired = 8;   // It will not be used again.

  // How many segments a process may own, and how many of others' it may have open.
  static size_t MostOpen();

  // It is mapped, and all of its pages exist, so touching one cannot fail. Small pages are several
  // times slower to make than huge ones: `needs_huge_pages` is for a segment that will serve once.
  static absl::StatusOr<std::unique_ptr<Segment>> Create(int64_t bytes,
                                                         bool needs_huge_pages = false);
  // Takes two descriptors, and keeps one. UNAVAILABLE if the owner is on another machine, out of
  // reach, or gone.
  static absl::StatusOr<std::unique_ptr<Segment>> Open(const SegmentName& name);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  const SegmentName& name() const { return name_; }
  int64_t bytes() const { return bytes_; }

  char* data() const { return data_; }
  // For one that will not be made private.
  void CloseDescriptor() noexcept;

  uint32_t state() const { return state_->load(); }
  // Sets some bits and clears others. Whoever leaves only kRetired gives the pages back.
  void Change(uint32_t set, uint32_t clear) noexcept;

  // A forked child inherits no mapping of a segment, since it would see the memory change. After
  // this it does: the mapping is the process's own, and a page is copied when it is written.
  void MakePrivate() noexcept;
  bool is_private() const { return is_private_; }
  // In a forked child, lets go of what it did inherit.
  void ForgetInChild() noexcept;

 private:
  Segment(const SegmentName& name, int descriptor) : name_(name), descriptor_(descriptor) {}

  absl::Status MapState();
  bool MapData(int flags);
  bool TakeHugePages();

  SegmentName name_;
  int descriptor_;
  int64_t bytes_ = 0;
  std::atomic<uint32_t>* state_ = nullptr;
  char* data_ = nullptr;
  bool is_private_ = false;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_SEGMENT_H_
