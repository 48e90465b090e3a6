// An array as it would be after some writes, which leave the array itself alone.
//
// The overlay holds copies of the rows (along the first axis) that the writes touched. A read goes
// to the array, and those rows are then put over its result. So either costs about as much as the
// elements that it names. Only a write to most of the rows copies the whole array.

#ifndef SHARDWISE_CC_SERVER_PS_OVERLAY_H_
#define SHARDWISE_CC_SERVER_PS_OVERLAY_H_

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/device/planned_write.h"
#include "cc/device/prepared.h"
#include "cc/server/session/memory.h"

namespace shardwise::server {

// Each call takes the same contiguous `array`. Not thread-safe.
class Overlay {
 public:
  explicit Overlay(Memory& memory) : memory_(memory) {}

  // After a failure, or an exception, it must not be used again.
  absl::Status Write(const Tensor& array, const PlannedWrite& write);
  absl::StatusOr<Tensor> Read(const Tensor& array, const PreparedOperation& read);

  // The memory that it holds.
  int64_t bytes() const { return reservation_.bytes(); }

 private:
  absl::Status WriteRows(const Tensor& array, const PreparedOperation& write);
  absl::Status WriteSlice(const Tensor& array, const PreparedOperation& write);
  absl::StatusOr<Tensor> ReadRows(const Tensor& array, const PreparedOperation& read) const;
  absl::StatusOr<Tensor> ReadSlice(const Tensor& array, const PreparedOperation& read) const;
  absl::StatusOr<Tensor> ReadWhole(const Tensor& array) const;

  // Replaces each of `rows` by its place in `copies_`, copying those that are not there yet.
  absl::Status CopyRows(const Tensor& array, absl::Span<int64_t> rows);
  absl::Status CopyWhole(const Tensor& array);

  Memory& memory_;
  Memory::Reservation reservation_;
  Tensor copies_;              // The whole array, or rows of it with room for more.
  bool whole_ = false;         // Which of the two.
  std::vector<int64_t> rows_;  // By place in `copies_`.
  std::unordered_map<int64_t, int64_t> places_;  // By row.
};

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_PS_OVERLAY_H_
