#include "cc/rpc/grpc/packing.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::rpc {
namespace {

// Below this, copying a payload is cheaper than keeping track of it.
constexpr int64_t kSmallestShared = 8 << 10;

void AppendWord(std::string& bytes, uint64_t word) {
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

}  // namespace

absl::Status Packer::Add(const Message& message) {
  if (copied_bytes_ + static_cast<int64_t>(gathered_.size()) > max_copied_bytes_) {
    return Error(absl::StatusCode::kResourceExhausted, "the peer is not reading: over ",
                 max_copied_bytes_, " bytes of messages are waiting for it");
  }
  AppendWord(gathered_, message.payloads.size());
  AppendWord(gathered_, message.header.size());
  for (const Tensor& payload : message.payloads) AppendWord(gathered_, payload.num_bytes());
  gathered_ += message.header;
  for (const Tensor& payload : message.payloads) {
    if (payload.num_bytes() < kSmallestShared) {
      gathered_.append(payload.data(), payload.num_bytes());
    } else {
      SealGathered();
      pieces_.push_back({{payload.bytes(), payload.owner()}, /*copied=*/false});
    }
  }
  if (gathered_.size() >= kMaxChunkSize) SealGathered();
  return absl::OkStatus();
}

void Packer::SealGathered() {
  if (gathered_.empty()) return;
  const auto sealed = std::make_shared<const std::string>(std::exchange(gathered_, {}));
  pieces_.push_back({{*sealed, sealed}, /*copied=*/true});
  copied_bytes_ += static_cast<int64_t>(sealed->size());
}

std::vector<Piece> Packer::TakeChunk() {
  SealGathered();
  std::vector<Piece> chunk;
  for (size_t room = kMaxChunkSize; room > 0 && !pieces_.empty();) {
    auto& [front, copied] = pieces_.front();
    const size_t size = std::min(room, front.bytes.size());
    chunk.push_back({front.bytes.substr(0, size), front.owner});
    front.bytes.remove_prefix(size);
    room -= size;
    if (copied) copied_bytes_ -= static_cast<int64_t>(size);
    if (front.bytes.empty()) pieces_.pop_front();
  }
  return chunk;
}

absl::Status Unpacker::Feed(absl::string_view bytes, absl::FunctionRef<void(Message)> deliver) {
  while (!bytes.empty()) {
    const size_t size = std::min<uint64_t>(missing_, bytes.size());
    Store(bytes.substr(0, size));
    bytes.remove_prefix(size);
    missing_ -= size;
    while (missing_ == 0) SW_RETURN_IF_ERROR(FinishPart(deliver));
  }
  return absl::OkStatus();
}

void Unpacker::Store(absl::string_view bytes) {
  if (part_ == Part::kPayload) {
    const Tensor& payload = message_.payloads.back();
    if (!payload.has_value()) return;
    std::memcpy(payload.data() + (payload.num_bytes() - missing_), bytes.data(), bytes.size());
  } else {
    (part_ == Part::kHeader ? message_.header : words_).append(bytes.data(), bytes.size());
  }
}

uint64_t Unpacker::Word(size_t index) const {
  uint64_t word = 0;
  std::memcpy(&word, words_.data() + index * sizeof word, sizeof word);
  return word;
}

absl::Status Unpacker::FinishPart(absl::FunctionRef<void(Message)> deliver) {
  const uint64_t count = Word(0);
  if (part_ == Part::kCounts) {
    if (count > kMaxPayloads || Word(1) > kMaxHeaderSize) {
      return Error(absl::StatusCode::kResourceExhausted, "a message has ", count, " arrays and ",
                   Word(1), " other bytes; the limits are ", kMaxPayloads, " and ", kMaxHeaderSize);
    }
    part_ = Part::kSizes;
    missing_ = count * sizeof(uint64_t);
  } else if (part_ == Part::kSizes) {
    part_ = Part::kHeader;
    missing_ = Word(1);
  } else if (message_.payloads.size() < count) {
    part_ = Part::kPayload;
    missing_ = Word(2 + message_.payloads.size());
    const auto bytes = static_cast<int64_t>(missing_);
    SW_ASSIGN_OR_RETURN(Tensor payload, allocate_ && bytes >= 0
                                            ? allocate_(bytes)
                                            : Tensor::Allocate(DType::kUint8, {bytes}));
    message_.payloads.push_back(std::move(payload));
  } else {
    part_ = Part::kCounts;
    missing_ = 2 * sizeof(uint64_t);
    words_.clear();
    deliver(std::exchange(message_, {}));
  }
  return absl::OkStatus();
}

}  // namespace shardwise::rpc
