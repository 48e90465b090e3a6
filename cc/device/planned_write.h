// A write to host memory in two steps, of which only the first can fail.
//
//   SW_ASSIGN_OR_RETURN(const PlannedWrite write, PlannedWrite::Create(spec, operation));
//   write.ApplyTo(array);  // Allocates nothing.

#ifndef SHARDWISE_CC_DEVICE_PLANNED_WRITE_H_
#define SHARDWISE_CC_DEVICE_PLANNED_WRITE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/device/operation.h"
#include "cc/device/prepared.h"
#include "cc/kernels/copy/copy_plan.h"

namespace shardwise {

// Immutable. It shares the operands, which nobody may change afterwards.
class PlannedWrite {
 public:
  // Checks `write` against an array of `spec`, and allocates all that applying it needs.
  static absl::StatusOr<PlannedWrite> Create(const TensorSpec& spec, const Operation& write);

  // `array` has that spec, is contiguous and aligned, and shares no memory with the operands.
  void ApplyTo(const Tensor& array) const noexcept;

  // Whether `other`, a write to the same array, does the same bit for bit. False for slices.
  bool SameAs(const PlannedWrite& other) const;

  const PreparedOperation& prepared() const { return prepared_; }
  // How many bytes of the array it changes, counting a row each time that it is named.
  int64_t bytes_written() const { return bytes_written_; }
  // The memory that it holds besides the operands.
  int64_t extra_bytes() const { return extra_bytes_; }

 private:
  PlannedWrite() = default;

  PreparedOperation prepared_;
  Tensor updates_;  // Contiguous: the value or, for a scalar that goes to rows, one row of it.
  int64_t row_width_ = 0;
  CopyPlan slice_plan_;
  int64_t bytes_written_ = 0;
  int64_t extra_bytes_ = 0;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_PLANNED_WRITE_H_
