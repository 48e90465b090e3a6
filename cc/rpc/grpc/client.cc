#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/rpc/grpc/ends.h"
#include "cc/rpc/grpc/stream.h"

namespace shardwise::rpc {
namespace {

std::shared_ptr<grpc::Channel> NewChannel(const Credentials& credentials, const Address& address) {
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kChannelSettings) arguments.SetInt(name, value);
  std::shared_ptr<grpc::ChannelCredentials> security = grpc::InsecureChannelCredentials();
  if (credentials.uses_tls()) {
    security = grpc::SslCredentials({credentials.authority, "", ""});
    arguments.SetSslTargetNameOverride(kTlsServerName);
  }
  const char* scheme = !address.IsLoopback()    ? "dns:///"
                       : address.host[0] == '[' ? "ipv6:"
                                                : "ipv4:";
  return grpc::CreateCustomChannel(scheme + address.ToString(), security, arguments);
}

class ClientCall final : public Call {
 public:
  ClientCall(const EventLoop& loop, const Credentials& credentials, const Address& address)
      : address_(address.ToString()), stub_(NewChannel(credentials, address)) {
    context_.AddMetadata(kTokenKey, credentials.token);
    if (SharedMemoryEnabled()) context_.AddMetadata(kSharedMemoryKey, "1");
    stream_ = stub_.PrepareCall(&context_, kMethod, loop.queue());
  }

  void Start(Completion* tag) { stream_->StartCall(tag); }
  void Read(grpc::ByteBuffer* into, Completion* tag) override { stream_->Read(into, tag); }
  void Write(const grpc::ByteBuffer& chunk, Completion* tag) override {
    stream_->Write(chunk, tag);
  }
  void Cancel() override { context_.TryCancel(); }
  void Finish(Completion* tag) override { stream_->Finish(&status_, tag); }

  absl::Status outcome() const override {
    if (status_.error_code() == grpc::StatusCode::UNAUTHENTICATED) {
      return Error(absl::StatusCode::kUnauthenticated, address_,
                   " refused the token; give both sides the same credentials");
    }
    const bool was_closed = status_.ok() || status_.error_code() == grpc::StatusCode::CANCELLED;
    const std::string why = was_closed ? "it closed the stream" : status_.error_message();
    const bool distrusted = absl::StrContains(absl::AsciiStrToLower(why), "handshake failed");
    return Error(absl::StatusCode::kUnavailable, "no connection to ", address_, ": ", why,
                 distrusted ? "; give both sides the same credentials folder" : "");
  }

 private:
  const std::string address_;
  grpc::GenericStub stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::Status status_;
};

// A call that is never made. It only carries its error to the loop.
class RefusedCall final : public Call {
 public:
  RefusedCall(const EventLoop& loop, absl::Status why)
      : queue_(loop.queue()), why_(std::move(why)) {}

  void Read(grpc::ByteBuffer*, Completion*) override {}
  void Write(const grpc::ByteBuffer&, Completion*) override {}
  void Cancel() override {}
  void Finish(Completion* tag) override {
    alarm_.Set(queue_, gpr_time_0(GPR_CLOCK_MONOTONIC), tag);
  }
  absl::Status outcome() const override { return why_; }

 private:
  grpc::CompletionQueue* const queue_;
  const absl::Status why_;
  grpc::Alarm alarm_;
};

}  // namespace

std::shared_ptr<Stream> StartClient(std::shared_ptr<EventLoop> loop, const Credentials& credentials,
                                    const absl::StatusOr<Address>& address, Receiver receiver) {
  if (!address.ok()) {
    auto stream = GrpcStream::Create(loop, std::make_unique<RefusedCall>(*loop, address.status()));
    stream->set_receiver(std::move(receiver));
    (*stream->open())(false);
    return stream;
  }
  auto owned = std::make_unique<ClientCall>(*loop, credentials, *address);
  ClientCall& call = *owned;
  auto stream = GrpcStream::Create(std::move(loop), std::move(owned));
  stream->set_receiver(std::move(receiver));
  call.Start(stream->open());
  return stream;
}

}  // namespace shardwise::rpc
