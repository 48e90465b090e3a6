// The client and the server, and the settings that they share.

#ifndef SHARDWISE_CC_RPC_GRPC_ENDS_H_
#define SHARDWISE_CC_RPC_GRPC_ENDS_H_

#include <grpc/grpc.h>

#include <memory>
#include <utility>
#include <vector>

#include "cc/rpc/grpc/address.h"
#include "cc/rpc/grpc/credentials.h"
#include "cc/rpc/grpc/event_loop.h"
#include "cc/rpc/grpc/gate.h"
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
    {GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveMilliseconds},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepAliveMilliseconds},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
    // A connection without a call gets no pings.
    {GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, 2 * kMaxChunkSize},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 2 * kMaxChunkSize},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 8 * kMaxChunkSize},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
    {GRPC_ARG_ENABLE_RETRIES, 0},
    // A client makes one call, so this only bounds what a stranger can start.
    {GRPC_ARG_MAX_CONCURRENT_STREAMS, 16},
    // A compressed message could make much of little.
    {GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE},
    // A client reaches its address and asks nobody else.
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    {GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1},
    // A new stream must not inherit the back-off of an old one.
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
};

inline std::vector<grpc_arg> ChannelSettings() {
  std::vector<grpc_arg> settings;
  for (const auto& [name, value] : kChannelSettings) {
    grpc_arg& setting = settings.emplace_back();
    setting.type = GRPC_ARG_INTEGER;
    setting.key = const_cast<char*>(name);
    setting.value.integer = value;
  }
  return settings;
}

// An `address` that is an error gives a stream that closes with it.
std::shared_ptr<Stream> StartClient(std::shared_ptr<EventLoop> loop, const Credentials& credentials,
                                    const absl::StatusOr<Address>& address, Receiver receiver);

absl::StatusOr<std::unique_ptr<Listener>> StartServer(std::shared_ptr<EventLoop> loop,
                                                      const Credentials& credentials,
                                                      const Address& address,
                                                      Transport::Acceptor acceptor);

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_ENDS_H_
