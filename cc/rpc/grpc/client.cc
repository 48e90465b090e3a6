#include <grpc/credentials.h>
#include <grpc/grpc.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/rpc/grpc/ends.h"
#include "cc/rpc/grpc/stream.h"

namespace shardwise::rpc {
namespace {

grpc_channel_credentials* ClientSecurity(const Credentials& credentials) {
  if (!credentials.uses_tls()) return grpc_insecure_credentials_create();
  grpc_ssl_pem_key_cert_pair own{credentials.client_key.c_str(),
                                 credentials.client_certificate.c_str()};
  return grpc_ssl_credentials_create_ex(credentials.authority.c_str(),
                                        credentials.is_mutual() ? &own : nullptr, nullptr, nullptr);
}

grpc_channel* NewChannel(const Credentials& credentials, const Address& address) {
  std::vector<grpc_arg> settings = ChannelSettings();
  if (credentials.uses_tls()) {
    grpc_arg& name = settings.emplace_back();
    name.type = GRPC_ARG_STRING;
    name.key = const_cast<char*>(GRPC_SSL_TARGET_NAME_OVERRIDE_ARG);
    name.value.string = const_cast<char*>(kTlsServerName);
  }
  const grpc_channel_args arguments{settings.size(), settings.data()};
  const Owned<grpc_channel_credentials> security(ClientSecurity(credentials),
                                                 grpc_channel_credentials_release);
  const char* scheme = !address.IsLoopback()    ? "dns:///"
                       : address.host[0] == '[' ? "ipv6:"
                                                : "ipv4:";
  return grpc_channel_create((scheme + address.ToString()).c_str(), security.get(), &arguments);
}

class ClientCall final : public Call {
 public:
  ClientCall(const EventLoop& loop, const Credentials& credentials, absl::StatusOr<Address> address)
      : address_(std::move(address)),
        token_(credentials.token),
        uses_tls_(credentials.uses_tls()),
        // A lame channel fails every call, which is all that a bad address needs.
        channel_(address_.ok() ? NewChannel(credentials, *address_)
                               : grpc_lame_client_channel_create("", GRPC_STATUS_UNAVAILABLE, ""),
                 grpc_channel_destroy) {
    call_ = grpc_channel_create_call(channel_.get(), nullptr, 0, loop.queue(), SliceOf(kMethod),
                                     nullptr, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
    awaits_metadata_ = true;
  }

  ~ClientCall() override {
    grpc_slice_unref(details_);
    grpc_metadata_array_destroy(&trailers_);
  }

  void Start(Completion* tag) override {
    // gRPC may hold the token for longer than this object lives.
    const grpc_slice token = grpc_slice_from_copied_buffer(token_.data(), token_.size());
    grpc_metadata metadata[] = {{SliceOf(kTokenKey), token, {}},
                                {SliceOf(kSharedMemoryKey), SliceOf("1"), {}}};
    grpc_op hello = Operation(GRPC_OP_SEND_INITIAL_METADATA);
    hello.data.send_initial_metadata.metadata = metadata;
    hello.data.send_initial_metadata.count = SharedMemoryEnabled() ? 2 : 1;
    Run({hello}, tag);
    grpc_slice_unref(token);
  }

  void Finish(Completion* tag) override {
    grpc_op status = Operation(GRPC_OP_RECV_STATUS_ON_CLIENT);
    status.data.recv_status_on_client = {&trailers_, &code_, &details_, nullptr};
    Run({status}, tag);
  }

  absl::Status outcome() const override {
    if (!address_.ok()) return address_.status();
    if (code_ == GRPC_STATUS_UNAUTHENTICATED) {
      return Error(absl::StatusCode::kUnauthenticated, address_->ToString(),
                   " refused the token; give both sides the same credentials");
    }
    const bool was_closed = code_ == GRPC_STATUS_OK || code_ == GRPC_STATUS_CANCELLED;
    const absl::string_view why = was_closed ? "it closed the stream" : TextOf(details_);
    return Error(absl::StatusCode::kUnavailable, "no connection to ", address_->ToString(), ": ",
                 why, Advice(absl::AsciiStrToLower(why)));
  }

 private:
  const char* Advice(const std::string& why) const {
    // In TLS 1.3, a client that is refused learns it only after its side of the handshake.
    const bool was_dropped = uses_tls_ && absl::StrContains(why, "failed to connect") &&
                             !absl::StrContains(why, "remote host");
    return was_dropped || absl::StrContains(why, "handshake failed")
               ? "; give both sides the same credentials folder, with any client.crt and client.key"
               : "";
  }

  const absl::StatusOr<Address> address_;
  const std::string token_;
  const bool uses_tls_;
  const Owned<grpc_channel> channel_;
  grpc_metadata_array trailers_{};
  grpc_status_code code_ = GRPC_STATUS_UNKNOWN;
  grpc_slice details_ = grpc_empty_slice();
};

}  // namespace

std::shared_ptr<Stream> StartClient(std::shared_ptr<EventLoop> loop, const Credentials& credentials,
                                    const absl::StatusOr<Address>& address, Receiver receiver) {
  auto call = std::make_unique<ClientCall>(*loop, credentials, address);
  auto stream = GrpcStream::Create(std::move(loop), std::move(call));
  stream->Open(std::move(receiver));
  return stream;
}

}  // namespace shardwise::rpc
