// One array on one device.

#ifndef SHARDWISE_CC_DEVICE_STORAGE_H_
#define SHARDWISE_CC_DEVICE_STORAGE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "cc/base/dtype.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"
#include "cc/context/scope.h"
#include "cc/device/operation.h"
#include "cc/optim/optimizer.h"

namespace shardwise {

// Holds a buffer of fixed type and shape, and runs whole operations on it. Thread-safe: each
// operation is atomic, a read is a snapshot, and one that fails changes nothing.
class Storage {
 public:
  // Waits for a started operation. Call it once, while the storage and the operands are alive.
  using Pending = std::function<OpResult()>;

  struct Part {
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
  // With one, it also holds that optimizer's state, and takes gradients.
  const std::optional<Optimizer>& optimizer() const { return optimizer_; }
  // Equal for two that stand for the same memory, as two descriptions of a server's shard do.
  virtual uint64_t identity() const { return reinterpret_cast<uintptr_t>(this); }
  // The storage whose memory this is, and which of its arrays: see StateOf.
  virtual std::pair<const Storage*, int32_t> owner() const { return {this, 0}; }
  // Whether it is on a parameter server.
  virtual bool is_remote() const { return false; }

  // Checks `operation` as CheckOperation does and runs it. Blocks until it has taken effect.
  virtual OpResult Run(const Scope& scope, const Operation& operation) = 0;

  // Run in two halves, so that operations on several storages overlap. By default the first half
  // does all the work.
  virtual Pending Start(const Scope& scope, const Operation& operation) {
    return [result = Run(scope, operation)] { return result; };
  }

  // Starts operations on several storages, of which this is the first, with one message to each
  // server. They are all reads, and each gets a Pending; or all writes, which share one, and all
  // land or none. Empty, with nothing started, if these storages cannot do that; by default none
  // can.
  virtual std::vector<Pending> StartTogether(const Scope& /*scope*/,
                                             absl::Span<const Part> /*parts*/) {
    return {};
  }

  // The buffer itself if it lies in this process's host memory. It is no snapshot: use it only
  // where nothing writes to the storage meanwhile.
  virtual std::optional<Tensor> HostView() const { return std::nullopt; }

 protected:
  Storage(DType dtype, Shape shape, std::string device,
          const std::optional<Optimizer>& optimizer = std::nullopt)
      : dtype_(dtype),
        shape_(std::move(shape)),
        device_(std::move(device)),
        optimizer_(optimizer) {}

 private:
  const DType dtype_;
  const Shape shape_;
  const std::string device_;
  const std::optional<Optimizer> optimizer_;
};

// Starts `parts`, which are all reads or all writes: together where their storages can do that, and
// else one by one.
std::vector<Storage::Pending> StartAll(const Scope& scope, absl::Span<const Storage::Part> parts);

// Waits for every one. Gives the results of those that have one, or the first error.
absl::StatusOr<std::vector<Tensor>> AwaitAll(absl::Span<const Storage::Pending> started);

// The array of the optimizer's state with that number, as a storage of its own. It shares its
// memory with `storage`, which must have an optimizer.
std::shared_ptr<Storage> StateOf(std::shared_ptr<Storage> storage, int number);

}  // namespace shardwise

#endif  // SHARDWISE_CC_DEVICE_STORAGE_H_
