// The client and the server, and the settings that they share.

#ifndef SHARDWISE_CC_RPC_GRPC_ENDS_H_
#define SHARDWISE_CC_RPC_GRPC_ENDS_H_

#include <grpc/grpc.h>

#include <memory>
#include <utility>

#include "cc/rpc/grpc/address.h"
#include "cc/rpc/grpc/credentials.h"
#include "cc/rpc/grpc/event_loop.h"
#include "cc/rpc/grpc/packing.h"
#include "cc/rpc/transport.h"

namespace shardwise::rpc {

// The one RPC. It is never retried: whoever connects again starts a new conversation.
inline constexpr char kMethod[] = "/shardwise.v1.Transport/Stream";
inline constexpr char kTokenKey[] = "shardwise-token";
// A client sends this key to say that it understands greetings.
inline constexpr char kSharedMemoryKey[] = "shardwise-shared-memory";

inline constexpr std::pair<const char*, int> kChannelSettings[] = {
    // Keep-alive frees what a vanished peer held. The coordinator's own heartbeat is much quicker.
    {GRPC_ARG_KEEPALIVE_TIME_MS, 60'000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 60'000},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
    // A connection without a call gets no pings, and may be one that never showed the token.
    {GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, 2 * kMaxChunkSize},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 * kMaxChunkSize},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 8 * kMaxChunkSize},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
    {GRPC_ARG_ENABLE_RETRIES, 0},
    // Two servers must not share a port, and a client reaches its address and asks nobody else.
    {GRPC_ARG_ALLOW_REUSEPORT, 0},
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    {GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1},
    // A new stream must not inherit the back-off of an old one.
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
};

// An `address` that is an error gives a stream that closes with it.
std::shared_ptr<Stream> StartClient(std::shared_ptr<EventLoop> loop, const Credentials& credentials,
                                    const absl::StatusOr<Address>& address, Receiver receiver);

struct StartedServer {
  std::unique_ptr<Listener> listener;
  std::shared_ptr<EventLoop> loop;  // Clients may run on it too.
};

absl::StatusOr<StartedServer> StartServer(const Credentials& credentials, const Address& address,
                                          Transport::Acceptor acceptor);

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_ENDS_H_
