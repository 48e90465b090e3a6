#ifndef SHARDWISE_CC_RPC_GRPC_CALL_H_
#define SHARDWISE_CC_RPC_GRPC_CALL_H_

#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>

#include <initializer_list>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cc/rpc/grpc/event_loop.h"
#include "cc/rpc/grpc/packing.h"

namespace shardwise::rpc {

// Owns an object of gRPC's C interface.
template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline absl::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

// `text` must outlive the slice.
inline grpc_slice SliceOf(absl::string_view text) {
  return grpc_slice_from_static_buffer(text.data(), text.size());
}

inline grpc_op Operation(grpc_op_type type) {
  grpc_op operation{};
  operation.op = type;
  return operation;
}

// One end of a gRPC call. Each tag completes once, on the loop. There is one read at a time, and
// one write.
class Call {
 public:
  virtual ~Call();

  // The first operation.
  virtual void Start(Completion* tag) = 0;
  void Read(Completion* tag);
  // After a read: false if the call has no more to give.
  bool has_chunk() const { return received_ != nullptr; }
  // Passes on the pieces of what was read, until one is refused.
  absl::Status TakeChunk(absl::FunctionRef<absl::Status(absl::string_view)> use);
  void Write(std::vector<Piece> chunk, Completion* tag);
  void Cancel() { grpc_call_cancel(call_, nullptr); }
  // The last operation. After it, outcome() says why the call ended.
  virtual void Finish(Completion* tag) = 0;
  virtual absl::Status outcome() const = 0;

 protected:
  void Run(std::initializer_list<grpc_op> operations, Completion* tag);

  grpc_call* call_ = nullptr;
  grpc_metadata_array received_metadata_{};
  // A client's first read also takes the server's metadata, as gRPC demands.
  bool awaits_metadata_ = false;

 private:
  grpc_byte_buffer* received_ = nullptr;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_CALL_H_
