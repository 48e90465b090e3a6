#ifndef SHARDWISE_CC_RPC_GRPC_ADDRESS_H_
#define SHARDWISE_CC_RPC_GRPC_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise::rpc {

// "host:port", where the host is a name, an IPv4 address, or an IPv6 address in brackets.
struct Address {
  // "localhost" becomes 127.0.0.1, so that no resolver can make it mean anything else.
  static absl::StatusOr<Address> Parse(absl::string_view text);

  bool IsLoopback() const;  // By its spelling: no other name counts.
  std::string ToString() const;

  std::string host;
  int port = 0;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_ADDRESS_H_
