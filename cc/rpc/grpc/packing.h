// Messages as the body of a gRPC stream, whose own messages are chunks cut anywhere: many small
// messages share one, and a large one spans many, so no size limit of gRPC's applies to it.
//
// A message is, in little-endian 64-bit words, the number of its payloads, the size of its header
// and the size of each payload; then the bytes of the header and of each payload.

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

// The queue of what is still to be sent. Large payloads are not copied. One caller at a time.
class Packer {
 public:
  explicit Packer(int64_t max_copied_bytes = kMaxCopiedBytes)
      : max_copied_bytes_(max_copied_bytes) {}

  // RESOURCE_EXHAUSTED, with nothing added, if the queue holds more copied bytes than its limit.
  absl::Status Add(const Message& message);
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
  // `allocate` is as in Receiver.
  explicit Unpacker(std::function<Tensor(int64_t)> allocate = nullptr)
      : allocate_(std::move(allocate)) {}

  // Delivers each message that `bytes` completes. After an error it must not be fed again.
  absl::Status Feed(absl::string_view bytes, absl::FunctionRef<void(Message)> deliver);

 private:
  enum class Part : uint8_t { kCounts, kSizes, kHeader, kPayload };

  void Store(absl::string_view bytes);
  absl::Status FinishPart(absl::FunctionRef<void(Message)> deliver);
  uint64_t Word(size_t index) const;

  std::function<Tensor(int64_t)> allocate_;
  Part part_ = Part::kCounts;
  uint64_t missing_ = 2 * sizeof(uint64_t);  // Bytes of this part.
  std::string words_;
  Message message_;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_PACKING_H_
