#include "cc/rpc/grpc/packing.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::rpc {
namespace {

// Below this, copying a payload is cheaper than keeping track of it.
constexpr int64_t kSmallestShared = 8 << 10;

constexpr uint64_t kInSharedMemory = uint64_t{1} << 63;
constexpr uint64_t kGreetingCount = UINT64_MAX;

static_assert(sizeof(SegmentPlace) == 24 && sizeof(Greeting) == 24, "they must have no padding");

template <typename T>
void AppendRecord(std::string& bytes, const T& record) {
  bytes.append(reinterpret_cast<const char*>(&record), sizeof record);
}

void AppendWord(std::string& bytes, uint64_t word) { AppendRecord(bytes, word); }

}  // namespace

absl::Status Packer::Add(const Message& message, const Places& places) {
  if (copied_bytes_ + static_cast<int64_t>(gathered_.size()) > max_copied_bytes_) {
    return Error(absl::StatusCode::kResourceExhausted, "the peer is not reading: over ",
                 max_copied_bytes_, " bytes of messages are waiting for it");
  }
  AppendWord(gathered_, message.payloads.size());
  AppendWord(gathered_, message.header.size());
  const auto is_lent = [&](size_t i) { return i < places.size() && places[i].has_value(); };
  for (size_t i = 0; i < message.payloads.size(); ++i) {
    AppendWord(gathered_, message.payloads[i].num_bytes() | (is_lent(i) ? kInSharedMemory : 0));
  }
  gathered_ += message.header;
  for (size_t i = 0; i < message.payloads.size(); ++i) {
    const Tensor& payload = message.payloads[i];
    if (is_lent(i)) {
      AppendRecord(gathered_, *places[i]);
    } else if (payload.num_bytes() < kSmallestShared) {
      gathered_.append(payload.data(), payload.num_bytes());
    } else {
      SealGathered();
      pieces_.push_back({{payload.bytes(), payload.owner()}, /*copied=*/false});
    }
  }
  if (gathered_.size() >= kMaxChunkSize) SealGathered();
  return absl::OkStatus();
}

void Packer::Add(const Greeting& greeting) {
  AppendWord(gathered_, kGreetingCount);
  AppendWord(gathered_, sizeof greeting);
  AppendRecord(gathered_, greeting);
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
  } else if (part_ == Part::kPlace || part_ == Part::kGreeting) {
    record_.append(bytes.data(), bytes.size());
  } else {
    (part_ == Part::kHeader ? message_.header : words_).append(bytes.data(), bytes.size());
  }
}

uint64_t Unpacker::Word(size_t index) const {
  uint64_t word = 0;
  std::memcpy(&word, words_.data() + index * sizeof word, sizeof word);
  return word;
}

template <typename T>
T Unpacker::TakeRecord() {
  T record;
  std::memcpy(&record, record_.data(), sizeof record);
  record_.clear();
  return record;
}

absl::Status Unpacker::FinishPart(absl::FunctionRef<void(Message)> deliver) {
  if (part_ == Part::kCounts) return BeginMessage();
  if (part_ == Part::kSizes) {
    part_ = Part::kHeader;
    missing_ = Word(1);
    return absl::OkStatus();
  }
  if (part_ == Part::kPlace) {
    const auto place = TakeRecord<SegmentPlace>();
    const auto bytes = static_cast<int64_t>(NextSize() & ~kInSharedMemory);
    SW_RETURN_IF_ERROR(inbound_->Accept(place, bytes));
    SW_RETURN_IF_ERROR(AddPayload([&] { return inbound_->Payload(place, bytes); }));
  }
  const bool greets = part_ == Part::kGreeting;
  if (!greets && message_.payloads.size() < Word(0)) return BeginPayload();
  part_ = Part::kCounts;
  missing_ = 2 * sizeof(uint64_t);
  words_.clear();
  if (inbound_ != nullptr) inbound_->EndMessage();
  greets ? on_greeting_(TakeRecord<Greeting>()) : deliver(std::exchange(message_, {}));
  return absl::OkStatus();
}

absl::Status Unpacker::BeginMessage() {
  const uint64_t count = Word(0);
  if (count == kGreetingCount && Word(1) == sizeof(Greeting) && on_greeting_) {
    part_ = Part::kGreeting;
    missing_ = sizeof(Greeting);
    return absl::OkStatus();
  }
  if (count > kMaxPayloads || Word(1) > kMaxHeaderSize) {
    return Error(absl::StatusCode::kResourceExhausted, "a message has ", count, " arrays and ",
                 Word(1), " other bytes; the limits are ", kMaxPayloads, " and ", kMaxHeaderSize);
  }
  part_ = Part::kSizes;
  missing_ = count * sizeof(uint64_t);
  return absl::OkStatus();
}

absl::Status Unpacker::BeginPayload() {
  const auto size = static_cast<int64_t>(NextSize());
  if (size < 0 && inbound_ == nullptr) return InvalidArgument("a payload's size is negative");
  part_ = size < 0 ? Part::kPlace : Part::kPayload;
  missing_ = size < 0 ? sizeof(SegmentPlace) : size;
  if (size < 0) return absl::OkStatus();
  return AddPayload([&] { return Tensor::Allocate(DType::kUint8, {size}); });
}

absl::Status Unpacker::AddPayload(Receiver::Obtain obtain) {
  const auto bytes = static_cast<int64_t>(NextSize() & ~kInSharedMemory);
  SW_ASSIGN_OR_RETURN(Tensor payload, admit_ ? admit_(bytes, obtain) : obtain());
  message_.payloads.push_back(std::move(payload));
  return absl::OkStatus();
}

}  // namespace shardwise::rpc
