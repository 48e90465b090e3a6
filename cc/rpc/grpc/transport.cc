#include "cc/rpc/grpc/transport.h"

#include <cstdlib>
#include <mutex>

#include "absl/log/globals.h"
#include "cc/base/fork.h"
#include "cc/base/status.h"
#include "cc/rpc/grpc/ends.h"
#include "third_party/grpc/internals.h"

namespace shardwise::rpc {
namespace {

constexpr size_t kMallocHint = size_t{8} << 20;

// gRPC reads into blocks from malloc. glibc gives freed memory back to the kernel unless it has
// seen a larger block freed, so each large message would pay for its pages again.
void LetMallocKeepFreedMemory() {
  void* volatile block = std::malloc(kMallocHint);
  std::free(block);
}

// Starts gRPC for good, since shutting it down races with the end of the process.
ForkWatch StartGrpc() {
  LetMallocKeepFreedMemory();
  // gRPC would print failures that we report ourselves.
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  PollOnWaitingThreads();
  grpc_init();
  return {};
}

class GrpcTransport final : public Transport {
 public:
  explicit GrpcTransport(Credentials credentials) : credentials_(std::move(credentials)) {}

  absl::StatusOr<std::unique_ptr<Listener>> Listen(const std::string& address,
                                                   Acceptor acceptor) override {
    SW_ASSIGN_OR_RETURN(const Address allowed, Allow(address));
    const auto loop = std::make_shared<EventLoop>();
    SW_ASSIGN_OR_RETURN(auto listener,
                        StartServer(loop, credentials_, allowed, std::move(acceptor)));
    // gRPC lets one thread of a process poll at a time, so two loops would keep trading places.
    std::call_once(started_, [&] { client_loop_ = loop; });
    return listener;
  }

  std::shared_ptr<Stream> Connect(const std::string& address, Receiver receiver) override {
    std::call_once(started_, [this] { client_loop_ = std::make_shared<EventLoop>(); });
    return StartClient(client_loop_, credentials_, Allow(address), std::move(receiver));
  }

 private:
  absl::StatusOr<Address> Allow(const std::string& text) const {
    SW_ASSIGN_OR_RETURN(Address address, Address::Parse(text));
    SW_RETURN_IF_ERROR(CheckAllowed(credentials_, address));
    return address;
  }

  const Credentials credentials_;
  std::once_flag started_;
  std::shared_ptr<EventLoop> client_loop_;
};

}  // namespace

absl::Status CheckAllowed(const Credentials& credentials, const Address& address) {
  if (address.IsLoopback() || credentials.uses_tls() || credentials.insecure) {
    return absl::OkStatus();
  }
  return FailedPrecondition(address.ToString(), " is not a loopback address, so it needs TLS: run ",
                            "`shardwise credentials FOLDER` and set SHARDWISE_CREDENTIALS to that ",
                            "folder; or choose --insecure");
}

absl::StatusOr<std::shared_ptr<Transport>> NewGrpcTransport(Credentials credentials) {
  static const ForkWatch started = StartGrpc();
  if (started.forked()) {
    return FailedPrecondition("this process is a fork of one that used a cluster, which gRPC does ",
                              "not survive; start it afresh (in Python, with the 'spawn' method)");
  }
  return std::make_shared<GrpcTransport>(std::move(credentials));
}

}  // namespace shardwise::rpc
