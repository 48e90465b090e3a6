// One array on one device.

#ifndef SHARDWISE_CC_DEVICE_STORAGE_H_
#define SHARDWISE_CC_DEVICE_STORAGE_H_

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/context/scope.h"
#include "cc/device/operation.h"

namespace shardwise {

// Holds a buffer of fixed type and shape, and runs whole operations on it. Thread-safe: each
// operation is atomic, a read is a snapshot, and one that fails changes nothing.
class Storage {
 public:
  // Waits for a started operation. Call it once, while the storage and the operands are alive.
  using Pending = std::function<OpResult()>;

  struct Write {
    Storage* storage;
    const Operation* operation;
  };

  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  // The canonical name, such as "/job:localhost/replica:0/task:0/device:CPU:0".
  const std::string& device() const { return device_; }

  // Checks `operation` as CheckOperation does and runs it. Blocks until it has taken effect.
  virtual OpResult Run(const Scope& scope, const Operation& operation) = 0;

  // Run in two halves, so that operations on several storages overlap. By default the first half
  // does all the work.
  virtual Pending Start(const Scope& scope, const Operation& operation) {
    return [result = Run(scope, operation)] { return result; };
  }

  // Starts writes to several storages, of which this is one, so that all of them land or none.
  // Null, with nothing started, if these storages cannot do that; by default none can.
  virtual Pending StartAtomicWrite(const Scope& /*scope*/, absl::Span<const Write> /*writes*/) {
    return nullptr;
  }

  // The buffer itself if it lies in this process's host memory. It is no snapshot: use it only
  // where nothing writes to the storage meanwhile.
  virtual std::optional<Tensor> HostView() const { return std::nullopt; }

 protected:
  Storage(DType dtype, Shape shape, std::string device)
      : dtype_(dtype), shape_(std::move(shape)), device_(std::move(device)) {}

 private:
  const DType dtype_;
  const Shape shape_;
  const std::string device_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_STORAGE_H_
