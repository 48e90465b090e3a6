#include "cc/rpc/shared/outbound.h"

#include <memory>

#include "cc/base/buffer_pool.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise::rpc {
namespace {

// Less than this, in one message, is sent as quickly as it is lent.
constexpr int64_t kSmallestCopied = int64_t{32} << 10;
// The sender may hold a lock, so it copies only this much of a message.
constexpr int64_t kMostCopied = int64_t{64} << 20;

int64_t Padded(const Tensor& payload) { return Parcel::Padded(payload.num_bytes()); }

// Where a payload is, if its segment is among those that are `lent` already, or can join them.
std::optional<SegmentPlace> HandOver(Borrower& peer, const Tensor& payload,
                                     std::vector<LentSegment>& lent) {
  if (reinterpret_cast<uintptr_t>(payload.data()) % kBufferAlignment != 0) return std::nullopt;
  for (const LentSegment& segment : lent) {
    if (const auto place = segment.PlaceOf(payload.data())) return place;
  }
  const std::optional<LentSegment> segment = peer.Lend(payload.data());
  return segment ? lent.emplace_back(*segment).PlaceOf(payload.data()) : std::nullopt;
}

// Payloads that will be copied into one segment.
struct Batch {
  void Lend(Borrower& peer, absl::Span<const Tensor> payloads, Places& places) const {
    const std::shared_ptr<char> memory =
        bytes >= kSmallestCopied ? AllocateSegment(bytes) : nullptr;
    const std::optional<LentSegment> segment = memory ? peer.Lend(memory.get()) : std::nullopt;
    if (!segment) return;
    char* next = memory.get();
    for (const size_t index : members) {
      const Tensor& payload = payloads[index];
      const auto copy = Tensor::Wrap(payload.dtype(), payload.shape(), {}, next, nullptr);
      if (copy.ok() && Copy(payload, *copy).ok()) places[index] = segment->PlaceOf(next);
      next += Padded(payload);
    }
  }

  std::vector<size_t> members;
  int64_t bytes = 0;
};

}  // namespace

std::optional<SegmentName> CallingCard() {
  if (!SharedMemoryEnabled()) return std::nullopt;
  static const Segment* const card = Segment::Create(0).value_or(nullptr).release();
  return card != nullptr ? std::optional(card->name()) : std::nullopt;
}

Places LendPayloads(Borrower& peer, absl::Span<const Tensor> payloads) {
  Borrower::Sweep();
  Places places(payloads.size());
  std::vector<LentSegment> lent;
  Batch batch;
  int64_t copied = 0;
  for (size_t i = 0; i < payloads.size(); ++i) {
    const int64_t bytes = Padded(payloads[i]);
    if (bytes > 0) places[i] = HandOver(peer, payloads[i], lent);
    if (places[i] || bytes == 0 || bytes > kMostCopied - copied) continue;
    if (batch.bytes + bytes > Parcel::kLargest)
      std::exchange(batch, {}).Lend(peer, payloads, places);
    batch.members.push_back(i);
    batch.bytes += bytes;
    copied += bytes;
  }
  batch.Lend(peer, payloads, places);
  return places;
}

}  // namespace shardwise::rpc
