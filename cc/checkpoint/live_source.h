// How a save reads what is in memory, on a device or on a server.

#ifndef SHARDWISE_CC_CHECKPOINT_LIVE_SOURCE_H_
#define SHARDWISE_CC_CHECKPOINT_LIVE_SOURCE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "cc/base/status.h"
#include "cc/formats/source.h"

namespace shardwise {

// An array in a live object, which is asked for it only when its turn comes.
class LiveSource final : public ArraySource {
 public:
  using Fetch = std::function<absl::StatusOr<Tensor>(const Region&)>;
  enum class Fetching : uint8_t { kWhole, kByRegion };

  LiveSource(TensorSpec spec, Fetching fetching, Fetch fetch)
      : ArraySource(std::move(spec), "memory"), fetching_(fetching), fetch_(std::move(fetch)) {}

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    if (fetching_ == Fetching::kByRegion) return std::make_unique<Reader>(fetch_);
    SW_ASSIGN_OR_RETURN(const Tensor whole, fetch_(Region::All(shape())));
    return std::make_unique<Reader>(
        [whole](const Region& region) { return whole.Slice(region.offset, region.extents); });
  }

 private:
  class Reader final : public ArrayReader {
   public:
    explicit Reader(Fetch fetch) : fetch_(std::move(fetch)) {}

    absl::Status Read(const Region& region, char* out) override {
      SW_ASSIGN_OR_RETURN(const Tensor part, fetch_(region));
      CopyElements(part.element_size(), part.shape(), part.data(), part.byte_strides(), out,
                   ContiguousStrides(part.shape(), part.element_size()));
      return absl::OkStatus();
    }

   private:
    const Fetch fetch_;
  };

  const Fetching fetching_;
  const Fetch fetch_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_LIVE_SOURCE_H_
