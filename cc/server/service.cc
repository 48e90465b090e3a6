#include "cc/server/service.h"

#include <algorithm>

#include "cc/base/status.h"
#include "cc/remote/nonce.h"

namespace shardwise::server {
namespace {

constexpr int64_t kAnnouncedBytes = int64_t{4} << 20;

void Beat(const std::weak_ptr<rpc::Clock>& weak_clock, const std::weak_ptr<Client>& weak_client,
          absl::Duration interval) {
  const std::shared_ptr<rpc::Clock> clock = weak_clock.lock();
  if (clock == nullptr) return;
  clock->After(interval, [=] {
    const std::shared_ptr<Client> client = weak_client.lock();
    if (client == nullptr) return;
    client->SendHeartbeat();
    Beat(weak_clock, weak_client, interval);
  });
}

const char* RoleName(bool parameter_server) {
  return parameter_server ? "parameter server" : "worker";
}

}  // namespace

void Client::Flush() {
  if (!std::exchange(dirty_, false)) return;
  const std::lock_guard lock(send_mutex_);
  if (outbox_.bytes() >= kAnnouncedBytes) {
    remote::FromServer notice;
    notice->set_bytes_following(outbox_.bytes());
    stream_->Send(notice.Seal());
  }
  stream_->Send(outbox_.Seal());
}

void Client::SendHeartbeat() {
  const std::lock_guard lock(send_mutex_);
  stream_->Send({});
}

Service::Section::~Section() {
  service_.Settle();
  const auto trash = std::exchange(service_.trash_, {});
  service_.waiters_.UnlockAndWake(lock_);
}

bool Service::Section::Await(absl::Duration timeout, absl::FunctionRef<bool()> ready) {
  if (ready()) return true;
  service_.Settle();
  return service_.waiters_.Await(*service_.clock_, lock_, timeout, ready);
}

Service::Service(rpc::Role role, std::shared_ptr<rpc::Clock> clock)
    : clock_(std::move(clock)), role_(role) {}

rpc::Receiver Service::Accept(std::shared_ptr<rpc::Stream> stream) {
  auto client = std::make_shared<Client>(std::move(stream));
  const std::shared_ptr<Service> self = shared_from_this();
  return {[self, client](rpc::Message message) { self->Receive(client, std::move(message)); },
          [self, client](const absl::Status& /*reason*/) {
            const Section section(*self);
            self->Drop(client);
          }};
}

void Service::Drain() {
  const Section section(*this);
  if (!std::exchange(draining_, true)) OnDrain();
}

void Service::Stop() {
  const Section section(*this);
  stopped_ = true;
  EndSession();
}

bool Service::WaitUntilStopped(absl::Duration timeout) {
  Section section(*this);
  return section.Await(timeout, [&] { return stopped_; });
}

void Service::Receive(const std::shared_ptr<Client>& client, rpc::Message message) {
  absl::StatusOr<remote::ToServer> opened = remote::ToServer::Open(std::move(message));
  const Section section(*this);
  if (!opened.ok()) return Drop(client);
  remote::ToServer& in = *opened;
  if (in->has_hello()) {
    if (const absl::Status greeted = Greet(client, in->hello()); !greeted.ok()) {
      remote::ToWire(greeted, client->outbox()->mutable_refusal());
    }
    return client->Flush();
  }
  if (!client->admitted) return;
  if (client == coordinator_) {
    if (in->goodbye()) return EndSession();
    if (in->has_status()) coordinator_status_ = in.Take(in->mutable_status());
  }
  Handle(client, in);
}

absl::Status Service::Greet(const std::shared_ptr<Client>& client, const wire::Hello& hello) {
  if (hello.protocol() != remote::kProtocolVersion) {
    return FailedPrecondition("it speaks protocol ", remote::kProtocolVersion, ", not ",
                              hello.protocol(), "; install the same Shardwise everywhere");
  }
  if (hello.sender() == wire::Hello::OBSERVER) return ReportStatus(*client);
  const bool parameter_server = role_ == rpc::Role::kParameterServer;
  if (hello.to_parameter_server() != parameter_server) {
    return FailedPrecondition("it is a ", RoleName(parameter_server), ", not a ",
                              RoleName(!parameter_server), "; check the cluster's addresses");
  }
  if (stopped_) return absl::UnavailableError("it is shutting down");
  if (hello.sender() == wire::Hello::COORDINATOR) {
    SW_RETURN_IF_ERROR(GreetCoordinator(client, hello));
  }
  client->admitted = true;
  Beat(clock_, client, std::max(absl::Nanoseconds(hello.heartbeat_nanos()), absl::Milliseconds(1)));
  return absl::OkStatus();
}

absl::Status Service::GreetCoordinator(const std::shared_ptr<Client>& client,
                                       const wire::Hello& hello) {
  const bool same_session = hello.session() == session_.session();
  const bool same_name = hello.name() == session_.name();
  if (coordinator_ != nullptr && !same_session && hello.returning()) {
    return absl::AbortedError("another coordinator has taken over the cluster");
  }
  if (coordinator_ != nullptr && same_session && !same_name) {
    return FailedPrecondition("it already serves as ", session_.name(),
                              "; give each member an address of its own");
  }
  if (same_session && hello.stream() < session_.stream()) {
    return absl::UnavailableError("a newer stream has replaced this one");
  }
  if (!same_session || !same_name) {
    EndSession();
    incarnation_ = remote::NewNonce();
    generation_ = hello.generation();
  }
  if (coordinator_ != nullptr) Drop(coordinator_);
  if (draining_ && role_ == rpc::Role::kWorker) return absl::UnavailableError("it is draining");
  session_ = hello;
  coordinator_ = client;
  wire::Welcome& welcome = *client->outbox()->mutable_welcome();
  welcome.set_incarnation(incarnation_);
  welcome.set_now_nanos(absl::ToInt64Nanoseconds(clock_->Now()));
  OnCoordinator(welcome);
  return absl::OkStatus();
}

absl::Status Service::ReportStatus(Client& client) {
  Counters report = Describe();
  report.emplace_back("role", Value::String(role_ == rpc::Role::kWorker ? "worker" : "ps"));
  report.emplace_back("name", Value::String(session_.name()));
  report.emplace_back("draining", Value::Bool(draining_));
  report.emplace_back("coordinator", coordinator_ == nullptr
                                         ? Value()
                                         : remote::Unpack(coordinator_status_).value_or(Value()));
  SW_ASSIGN_OR_RETURN(remote::Packed packed, remote::Pack(Value::Dict(std::move(report))));
  client.outbox().Put(std::move(packed), client.outbox()->mutable_status());
  return absl::OkStatus();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the argument may be `coordinator_`.
void Service::Drop(std::shared_ptr<Client> client) {
  client->Close();
  if (!std::exchange(client->admitted, false)) return;
  const bool was_coordinator = client == coordinator_;
  if (was_coordinator) coordinator_ = nullptr;
  OnGone(*client, was_coordinator);
}

void Service::EndSession() {
  if (coordinator_ != nullptr) Drop(coordinator_);
  session_.Clear();
  generation_ = 0;
  coordinator_status_ = {};
  ForgetSession();
}

}  // namespace shardwise::server
