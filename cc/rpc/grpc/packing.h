// Messages as the body of a gRPC stream, whose own messages are chunks cut anywhere: many small
// messages share one, and a large one spans many, so no size limit of gRPC's applies to it.
//
// A message is, in little-endian 64-bit words, the number of its payloads, the size of its header
// and the size of each payload; then the bytes of the header and of each payload.
//
// Two more forms are only for a peer that has asked for shared memory. A size with its top bit set
// is that of a payload in shared memory, whose SegmentPlace stands in for its bytes. And a message
// whose count of payloads is all ones has none, and a Greeting for its header.

#ifndef SHARDWISE_CC_RPC_GRPC_PACKING_H_
#define SHARDWISE_CC_RPC_GRPC_PACKING_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cc/rpc/shared/inbound.h"
#include "cc/rpc/shared/outbound.h"
#include "cc/rpc/transport.h"

namespace shardwise::rpc {

inline constexpr size_t kMaxChunkSize = size_t{1} << 20;
inline constexpr uint64_t kMaxPayloads = uint64_t{1} << 24;
inline constexpr uint64_t kMaxHeaderSize = uint64_t{1} << 31;  // As for Protobuf.
// Of the headers and small payloads that wait to be sent on one stream.
inline constexpr int64_t kMaxCopiedBytes = int64_t{4} << 30;

// Bytes that `owner` keeps alive.
struct Piece {
  absl::string_view bytes;
  std::shared_ptr<const void> owner;
};

// How the two ends of a stream find out whether they can share memory.
struct Greeting {
  SegmentName card;
  uint64_t has_opened_yours = 0;
};

// The queue of what is still to be sent. Large payloads are not copied. One caller at a time.
class Packer {
 public:
  explicit Packer(int64_t max_copied_bytes = kMaxCopiedBytes)
      : max_copied_bytes_(max_copied_bytes) {}

  // RESOURCE_EXHAUSTED, with nothing added, if the queue holds more copied bytes than its limit.
  absl::Status Add(const Message& message, const Places& places = {});
  void Add(const Greeting& greeting);
  bool empty() const { return pieces_.empty() && gathered_.empty(); }

  // Removes up to kMaxChunkSize bytes from the front.
  std::vector<Piece> TakeChunk();

 private:
  void SealGathered();

  struct Queued {
    Piece piece;
    bool copied;
  };

  std::deque<Queued> pieces_;
  std::string gathered_;  // Small parts, which come after `pieces_`.
  int64_t max_copied_bytes_;
  int64_t copied_bytes_ = 0;  // In `pieces_`.
};

// Rebuilds messages, copying each byte once, into its final place. One caller at a time.
class Unpacker {
 public:
  // Without `on_greeting`, a greeting is an error.
  explicit Unpacker(Receiver::Admit admit = nullptr,
                    std::function<void(const Greeting&)> on_greeting = nullptr)
      : admit_(std::move(admit)), on_greeting_(std::move(on_greeting)) {}

  // Until this is called, a payload in shared memory is an error.
  void set_inbound(std::unique_ptr<Inbound> inbound) { inbound_ = std::move(inbound); }

  // Delivers each message that `bytes` completes. After an error it must not be fed again.
  absl::Status Feed(absl::string_view bytes, absl::FunctionRef<void(Message)> deliver);

 private:
  enum class Part : uint8_t { kCounts, kSizes, kHeader, kPayload, kPlace, kGreeting };

  void Store(absl::string_view bytes);
  absl::Status FinishPart(absl::FunctionRef<void(Message)> deliver);
  absl::Status BeginMessage();
  absl::Status BeginPayload();
  absl::Status AddPayload(Receiver::Obtain obtain);
  uint64_t Word(size_t index) const;
  uint64_t NextSize() const { return Word(2 + message_.payloads.size()); }
  template <typename T>
  T TakeRecord();

  Receiver::Admit admit_;
  std::function<void(const Greeting&)> on_greeting_;
  std::unique_ptr<Inbound> inbound_;
  Part part_ = Part::kCounts;
  uint64_t missing_ = 2 * sizeof(uint64_t);  // Bytes of this part.
  std::string words_;
  std::string record_;  // A place or a greeting.
  Message message_;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_PACKING_H_
