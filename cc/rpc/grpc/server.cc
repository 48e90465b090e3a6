#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "cc/base/status.h"
#include "cc/rpc/grpc/ends.h"
#include "cc/rpc/grpc/stream.h"

namespace shardwise::rpc {
namespace {

struct ServerCall final : Call {
  void Read(grpc::ByteBuffer* into, Completion* tag) override { stream.Read(into, tag); }
  void Write(const grpc::ByteBuffer& chunk, Completion* tag) override { stream.Write(chunk, tag); }
  void Cancel() override { context.TryCancel(); }
  void Finish(Completion* tag) override { stream.Finish(verdict, tag); }
  absl::Status outcome() const override { return absl::UnavailableError("the client went away"); }

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
  grpc::Status verdict;
};

grpc::Status Admit(const grpc::GenericServerContext& context, const Credentials& credentials) {
  const auto token = context.client_metadata().find(kTokenKey);
  const grpc::string_ref offered = token == context.client_metadata().end() ? "" : token->second;
  if (!credentials.Accepts({offered.data(), offered.size()})) {
    return {grpc::StatusCode::UNAUTHENTICATED, "wrong token"};
  }
  if (context.method() != kMethod) return {grpc::StatusCode::UNIMPLEMENTED, "no such method"};
  return grpc::Status::OK;
}

std::shared_ptr<grpc::ServerCredentials> ServerSecurity(const Credentials& credentials) {
  if (!credentials.uses_tls()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({credentials.key, credentials.certificate});
  return grpc::SslServerCredentials(options);
}

class GrpcListener final : public Listener {
 public:
  GrpcListener(Credentials credentials, Transport::Acceptor acceptor)
      : credentials_(std::move(credentials)), acceptor_(std::move(acceptor)) {}

  ~GrpcListener() override {
    if (!server_) return;
    std::unique_lock lock(mutex_);
    stopping_ = true;
    lock.unlock();
    server_->Shutdown(std::chrono::system_clock::now());  // Cancels every call.
    lock.lock();
    idle_.wait(lock, [this] { return calls_ == 0; });
    lock.unlock();
    server_.reset();
  }

  absl::Status Start(Address address) {
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : kChannelSettings) builder.AddChannelArgument(name, value);
    const std::string wanted = address.ToString();
    builder.AddListeningPort(wanted, ServerSecurity(credentials_), &address.port);
    builder.RegisterAsyncGenericService(&service_);
    std::shared_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
    queue_ = queue.get();
    server_ = builder.BuildAndStart();
    loop_ = std::make_shared<EventLoop>(std::move(queue));
    if (!server_) {
      return Error(absl::StatusCode::kUnavailable, "cannot listen on ", wanted,
                   ": the port is taken, or the host is not this machine",
                   credentials_.uses_tls() ? ", or tls.crt or tls.key is missing or damaged" : "");
    }
    address_ = address.ToString();
    AwaitCall();
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }
  const std::shared_ptr<EventLoop>& loop() const { return loop_; }

 private:
  void AwaitCall() {
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    ++calls_;
    next_ = std::make_unique<ServerCall>();
    service_.RequestCall(&next_->context, &next_->stream, queue_, queue_, &on_call_);
  }

  void OnCall(bool ok) {
    std::unique_ptr<ServerCall> call = std::move(next_);
    if (!ok) {
      call.reset();
      return EndCall();
    }
    AwaitCall();
    call->verdict = Admit(call->context, credentials_);
    const bool admitted = call->verdict.ok();
    const bool may_share = admitted && call->context.client_metadata().count(kSharedMemoryKey) > 0;
    const auto stream = GrpcStream::Create(loop_, std::move(call));

    Receiver receiver{nullptr, [](const absl::Status&) {}};
    try {
      if (may_share) stream->OfferSharedMemory();
      if (admitted) receiver = acceptor_(stream);
    } catch (...) {
      stream->Close(CurrentExceptionToStatus());
    }
    // The call is over once the caller's receiver has been destroyed, however that comes about.
    const std::shared_ptr<Receiver> theirs(new Receiver(std::move(receiver)), [this](Receiver* r) {
      delete r;
      EndCall();
    });
    stream->set_receiver({[theirs](Message message) { theirs->on_message(std::move(message)); },
                          [theirs](absl::Status why) { theirs->on_close(std::move(why)); },
                          theirs->admit});
    (*stream->open())(admitted);
  }

  void EndCall() {
    const std::lock_guard lock(mutex_);
    --calls_;
    idle_.notify_all();
  }

  const Credentials credentials_;
  const Transport::Acceptor acceptor_;
  Completion on_call_ = [this](bool ok) { OnCall(ok); };
  std::string address_;
  grpc::AsyncGenericService service_;
  grpc::ServerCompletionQueue* queue_ = nullptr;
  std::shared_ptr<EventLoop> loop_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<ServerCall> next_;

  std::mutex mutex_;
  std::condition_variable idle_;
  int calls_ = 0;  // Open ones, and the one awaited.
  bool stopping_ = false;
};

}  // namespace

absl::StatusOr<StartedServer> StartServer(const Credentials& credentials, const Address& address,
                                          Transport::Acceptor acceptor) {
  auto listener = std::make_unique<GrpcListener>(credentials, std::move(acceptor));
  SW_RETURN_IF_ERROR(listener->Start(address));
  std::shared_ptr<EventLoop> loop = listener->loop();
  return StartedServer{std::move(listener), std::move(loop)};
}

}  // namespace shardwise::rpc
