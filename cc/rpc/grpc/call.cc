#include "cc/rpc/grpc/call.h"

#include <grpc/slice.h>

#include <utility>

#include "cc/base/status.h"

namespace shardwise::rpc {

Call::~Call() {
  grpc_byte_buffer_destroy(received_);
  grpc_metadata_array_destroy(&received_metadata_);
  if (call_ != nullptr) grpc_call_unref(call_);
}

void Call::Run(std::initializer_list<grpc_op> operations, Completion* tag) {
  // It refuses only a second operation of a kind, which GrpcStream never starts.
  (void)grpc_call_start_batch(call_, operations.begin(), operations.size(), tag, nullptr);
}

void Call::Read(Completion* tag) {
  grpc_byte_buffer_destroy(std::exchange(received_, nullptr));
  grpc_op message = Operation(GRPC_OP_RECV_MESSAGE);
  message.data.recv_message.recv_message = &received_;
  if (!std::exchange(awaits_metadata_, false)) return Run({message}, tag);
  grpc_op metadata = Operation(GRPC_OP_RECV_INITIAL_METADATA);
  metadata.data.recv_initial_metadata.recv_initial_metadata = &received_metadata_;
  Run({metadata, message}, tag);
}

absl::Status Call::TakeChunk(absl::FunctionRef<absl::Status(absl::string_view)> use) {
  const grpc_slice_buffer& slices = received_->data.raw.slice_buffer;
  for (size_t i = 0; i < slices.count; ++i) SW_RETURN_IF_ERROR(use(TextOf(slices.slices[i])));
  return absl::OkStatus();
}

void Call::Write(std::vector<Piece> chunk, Completion* tag) {
  using Owner = std::shared_ptr<const void>;
  // gRPC takes the slices out of the buffer before Run returns.
  const Owned<grpc_byte_buffer> buffer(grpc_raw_byte_buffer_create(nullptr, 0),
                                       grpc_byte_buffer_destroy);
  for (Piece& piece : chunk) {
    grpc_slice_buffer_add(&buffer->data.raw.slice_buffer,
                          grpc_slice_new_with_user_data(
                              const_cast<char*>(piece.bytes.data()), piece.bytes.size(),
                              [](void* owner) { delete static_cast<Owner*>(owner); },
                              new Owner(std::move(piece.owner))));
  }
  grpc_op message = Operation(GRPC_OP_SEND_MESSAGE);
  message.data.send_message.send_message = buffer.get();
  Run({message}, tag);
}

}  // namespace shardwise::rpc
