// The transport between real processes: a gRPC call for each stream.

#ifndef SHARDWISE_CC_RPC_GRPC_TRANSPORT_H_
#define SHARDWISE_CC_RPC_GRPC_TRANSPORT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "cc/rpc/grpc/address.h"
#include "cc/rpc/grpc/credentials.h"
#include "cc/rpc/transport.h"

namespace shardwise::rpc {

// Without TLS, a transport listens on and connects to loopback only, unless it is insecure.
absl::Status CheckAllowed(const Credentials& credentials, const Address& address);

// FAILED_PRECONDITION in a fork of a process that had a transport, since gRPC does not survive
// that.
absl::StatusOr<std::shared_ptr<Transport>> NewGrpcTransport(Credentials credentials);

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_TRANSPORT_H_
