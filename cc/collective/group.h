#ifndef SHARDWISE_CC_COLLECTIVE_GROUP_H_
#define SHARDWISE_CC_COLLECTIVE_GROUP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/value.h"

namespace shardwise {

using ConstBytes = absl::Span<const char>;
using MutableBytes = absl::Span<char>;

// The processes ("ranks") of one job. An engine (MPI, the caller's own all-to-all, threads) moves
// the bytes; this class adds what keeps ranks in step.
//
// Every method but the accessors is collective and blocking: *all* ranks call it, in the same
// order, including ranks that hold no shard of the mesh at hand. One caller at a time per rank.
//
// Begin each operation with Agree, and never return between it and the last AllToAll on a failure
// that other ranks cannot see. Then no rank is ever left waiting:
//
//   absl::Status ready = CheckArgumentsAndAllocate();
//   SW_RETURN_IF_ERROR(group.Agree(absl::StrCat("relayout of ", spec, " to ", layout), ready));
//   SW_RETURN_IF_ERROR(group.AllToAll(send, receive));  // As many rounds as it takes.
class Group : public Object {
 public:
  int rank() const { return rank_; }
  int size() const { return size_; }
  // How many times this rank has compared its operation with the others'. Any thread may ask.
  uint64_t exchanges() const { return exchanges_; }

  // Succeeds on all ranks or on none. If `local` is an error on any rank, all return the lowest
  // such rank's error, with its code, naming that rank. Otherwise, if `operation` is not the same
  // text everywhere, all return INVALID_ARGUMENT quoting two that differ. So `operation` should be
  // readable and hold all that ranks must agree on, but nothing local (a Layout's own text has
  // local devices: see DescribeForRanks). Costs one exchange of 24 bytes on success. UNAVAILABLE
  // if a rank has left the job.
  absl::Status Agree(absl::string_view operation, const absl::Status& local = absl::OkStatus());

  // Sends `send[r]` to rank r and fills `receive[r]` from rank r, this rank included. Both have
  // size() entries, of any length (zero, or past 2 GiB), and both ends must know each length.
  // Entries of `send` may overlap each other; those of `receive` overlap nothing. Only after a
  // successful Agree. A failure of the engine is final: later calls return it too.
  absl::Status AllToAll(absl::Span<const ConstBytes> send, absl::Span<const MutableBytes> receive);

  // Agree, then gives every rank each rank's `message`, in rank order. Lengths may differ.
  absl::StatusOr<std::vector<std::string>> AllGather(absl::string_view operation,
                                                     absl::string_view message,
                                                     const absl::Status& local = absl::OkStatus());

  // Agree, then an all-to-all whose receivers do not know the lengths: result[r] is what rank r
  // had in `messages[rank()]`. `messages` has size() entries, unless `local` is an error.
  absl::StatusOr<std::vector<std::string>> Exchange(absl::string_view operation,
                                                    absl::Span<const absl::string_view> messages,
                                                    const absl::Status& local = absl::OkStatus());

  // Whether the engine has its own summing all-reduce for `dtype`. The same on all ranks.
  virtual bool CanSum(DType /*dtype*/) const { return false; }

  // Sums `count` elements over all ranks into `out` (which may be `in`), in the engine's order.
  // Only if CanSum(dtype), and after a successful Agree.
  absl::Status Sum(DType dtype, const void* in, void* out, size_t count);

  const char* type_name() const override { return "group"; }

  // While one exists, this rank's operations are FAILED_PRECONDITION, except on a thread that has
  // locked it. It must not outlive the group.
  class Reservation {
   public:
    explicit Reservation(Group& group);
    ~Reservation();
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

    void lock();
    void unlock();

   private:
    Group& group_;
  };

 protected:
  Group(int rank, int size) : rank_(rank), size_(size) {}

  // The engine's part of AllToAll and Sum. Arguments are already checked.
  virtual absl::Status DoAllToAll(absl::Span<const ConstBytes> send,
                                  absl::Span<const MutableBytes> receive) = 0;
  virtual absl::Status DoSum(DType dtype, const void* in, void* out, size_t count);

  // Tells the other ranks that this one is exiting, so that their next operation fails instead of
  // waiting for it. Returns once each has left too, or has begun that operation.
  void Leave();

 private:
  struct Header;

  // The fixed-size exchange that opens every operation. Returns the length that each rank
  // announced to this one.
  absl::StatusOr<std::vector<uint64_t>> Open(absl::string_view operation, const absl::Status& local,
                                             absl::Span<const absl::string_view> messages);
  absl::StatusOr<std::vector<Header>> SwapHeaders(std::vector<Header> headers);
  absl::StatusOr<std::vector<std::string>> SwapMessages(
      absl::Span<const absl::string_view> messages, absl::Span<const uint64_t> lengths);
  absl::Status Explain(absl::string_view operation, const absl::Status& local,
                       absl::Span<const Header> headers);

  const int rank_;
  const int size_;
  std::recursive_mutex mutex_;  // Keeps an operation's exchanges together.
  absl::Status broken_;
  std::atomic<uint64_t> exchanges_ = 0;  // Of headers, so far.
  bool reserved_ = false;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_GROUP_H_
