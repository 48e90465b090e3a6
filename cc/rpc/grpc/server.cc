#include <grpc/credentials.h>
#include <grpc/grpc.h>
#include <grpc/support/alloc.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/rpc/grpc/ends.h"
#include "cc/rpc/grpc/gate.h"
#include "cc/rpc/grpc/stream.h"
#include "third_party/grpc/internals.h"

namespace shardwise::rpc {
namespace {

class ServerCall final : public Call {
 public:
  ServerCall() { grpc_call_details_init(&details_); }
  ~ServerCall() override { grpc_call_details_destroy(&details_); }

  // `tag` completes when a client has made this call.
  void Await(grpc_server* server, grpc_completion_queue* queue, Completion* tag) {
    (void)grpc_server_request_call(server, &call_, &details_, &received_metadata_, queue, queue,
                                   tag);
  }

  std::optional<absl::string_view> Metadata(absl::string_view key) const {
    for (size_t i = 0; i < received_metadata_.count; ++i) {
      const grpc_metadata& entry = received_metadata_.metadata[i];
      if (TextOf(entry.key) == key) return TextOf(entry.value);
    }
    return std::nullopt;
  }

  // Decides on the call, and tells `gate` of a connection that has shown the token.
  bool Admit(const Credentials& credentials, Gate& gate) {
    if (!credentials.Accepts(Metadata(kTokenKey).value_or(""))) {
      verdict_ = GRPC_STATUS_UNAUTHENTICATED;
      return false;
    }
    // "ipv4:127.0.0.1:7000" or "ipv6:%5B::1%5D:7000", perhaps with a scope after another %.
    const std::unique_ptr<char, decltype(&gpr_free)> text(grpc_call_get_peer(call_), gpr_free);
    const absl::string_view peer = text.get();
    const size_t start = peer.find(':') + 1;
    const size_t end = peer.rfind(':');
    const absl::string_view host = absl::StripPrefix(peer.substr(start, end - start), "%5B");
    gate.Admit(host.substr(0, host.find('%')),
               static_cast<int>(std::strtol(text.get() + end + 1, nullptr, 10)));
    if (TextOf(details_.method) != kMethod) verdict_ = GRPC_STATUS_UNIMPLEMENTED;
    return verdict_ == GRPC_STATUS_OK;
  }

  void Start(Completion* tag) override {
    if (verdict_ != GRPC_STATUS_OK) return (*tag)(false);
    Run({Operation(GRPC_OP_SEND_INITIAL_METADATA)}, tag);
  }

  void Finish(Completion* tag) override {
    grpc_op status = Operation(GRPC_OP_SEND_STATUS_FROM_SERVER);
    status.data.send_status_from_server.status = verdict_;
    if (verdict_ == GRPC_STATUS_OK) return Run({status}, tag);
    Run({Operation(GRPC_OP_SEND_INITIAL_METADATA), status}, tag);
  }

  absl::Status outcome() const override { return absl::UnavailableError("the client went away"); }

 private:
  grpc_call_details details_;
  grpc_status_code verdict_ = GRPC_STATUS_OK;
};

grpc_server_credentials* ServerSecurity(const Credentials& credentials) {
  if (!credentials.uses_tls()) return grpc_insecure_server_credentials_create();
  grpc_ssl_pem_key_cert_pair own{credentials.key.c_str(), credentials.certificate.c_str()};
  return grpc_ssl_server_credentials_create_ex(
      credentials.authority.c_str(), &own, 1,
      credentials.is_mutual() ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                              : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
      nullptr);
}

class GrpcListener final : public Listener {
 public:
  GrpcListener(Credentials credentials, Transport::Acceptor acceptor,
               std::shared_ptr<EventLoop> loop)
      : credentials_(std::move(credentials)),
        acceptor_(std::move(acceptor)),
        loop_(std::move(loop)) {
    std::vector<grpc_arg> settings = ChannelSettings();
    const grpc_channel_args arguments{settings.size(), settings.data()};
    server_ = grpc_server_create(&arguments, nullptr);
    grpc_server_register_completion_queue(server_, loop_->queue(), nullptr);
  }

  ~GrpcListener() override {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    ++pending_;
    std::unique_ptr<Gate> gate = std::move(gate_);
    lock.unlock();
    gate.reset();
    grpc_server_shutdown_and_notify(server_, loop_->queue(), &on_shut_down_);
    grpc_server_cancel_all_calls(server_);
    lock.lock();
    idle_.wait(lock, [this] { return pending_ == 0; });
    lock.unlock();
    grpc_server_destroy(server_);
  }

  absl::Status Start(Address address) {
    const Owned<grpc_server_credentials> security(ServerSecurity(credentials_),
                                                  grpc_server_credentials_release);
    const auto serve = AddPassivePort(server_, security.get());
    if (!serve.ok()) {
      return Error(absl::StatusCode::kUnavailable, "cannot listen on ", address.ToString(),
                   ": tls.crt or tls.key is missing or damaged");
    }
    grpc_server_start(server_);
    SW_ASSIGN_OR_RETURN(gate_, Gate::Open(address, Gate::Limits(), *serve));
    address.port = gate_->port();
    address_ = address.ToString();
    AwaitCall();
    return absl::OkStatus();
  }

  std::string address() const override { return address_; }

 private:
  void AwaitCall() {
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    ++pending_;
    next_ = std::make_unique<ServerCall>();
    next_->Await(server_, loop_->queue(), &on_call_);
  }

  void OnCall(bool ok) {
    std::unique_ptr<ServerCall> call = std::move(next_);
    std::unique_lock lock(mutex_);
    if (!ok || stopping_) {
      lock.unlock();
      call.reset();
      return EndOne();
    }
    const bool admitted = call->Admit(credentials_, *gate_);
    lock.unlock();
    AwaitCall();
    const bool may_share = admitted && call->Metadata(kSharedMemoryKey).has_value();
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
      EndOne();
    });
    stream->Open({[theirs](Message message) { theirs->on_message(std::move(message)); },
                  [theirs](absl::Status why) { theirs->on_close(std::move(why)); }, theirs->admit});
  }

  void EndOne() {
    const std::lock_guard lock(mutex_);
    --pending_;
    idle_.notify_all();
  }

  const Credentials credentials_;
  const Transport::Acceptor acceptor_;
  const std::shared_ptr<EventLoop> loop_;
  Completion on_call_ = [this](bool ok) { OnCall(ok); };
  Completion on_shut_down_ = [this](bool) { EndOne(); };
  std::string address_;
  grpc_server* server_;
  std::unique_ptr<ServerCall> next_;

  std::mutex mutex_;
  std::condition_variable idle_;
  std::unique_ptr<Gate> gate_;
  int pending_ = 0;  // Open calls, the one awaited, and the shutdown.
  bool stopping_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> StartServer(std::shared_ptr<EventLoop> loop,
                                                      const Credentials& credentials,
                                                      const Address& address,
                                                      Transport::Acceptor acceptor) {
  auto listener = std::make_unique<GrpcListener>(credentials, std::move(acceptor), std::move(loop));
  SW_RETURN_IF_ERROR(listener->Start(address));
  return listener;
}

}  // namespace shardwise::rpc
