#include "cc/server/session/service.h"

#include <algorithm>

#include "cc/base/nonce.h"
#include "cc/base/status.h"

namespace shardwise::server {
namespace {

// How long an observer waits for a coordinator's status, before it gets the last one instead.
constexpr absl::Duration kStatusPatience = absl::Seconds(1);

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

Service::Section::~Section() {
  service_.mutex_.AssumeHeld();
  service_.SettleOrDisconnect();
  const auto trash = std::exchange(service_.trash_, {});
  service_.waiters_.UnlockAndWake(lock_);
}

bool Service::Section::Await(absl::Duration timeout, absl::FunctionRef<bool()> ready) {
  service_.mutex_.AssumeHeld();
  if (ready()) return true;
  service_.SettleOrDisconnect();
  return service_.waiters_.Await(*service_.clock_, lock_, timeout, ready);
}

Service::Service(rpc::Role role, std::shared_ptr<rpc::Clock> clock, int64_t memory_limit)
    : clock_(std::move(clock)), memory_(memory_limit), role_(role) {}

rpc::Receiver Service::Accept(std::shared_ptr<rpc::Stream> stream) {
  auto client = std::make_shared<Client>(std::move(stream));
  const std::shared_ptr<Service> self = shared_from_this();
  return {[self, client](rpc::Message message) { self->Receive(client, std::move(message)); },
          [self, client](const absl::Status& /*reason*/) {
            Service& service = *self;
            const Section section(service);
            service.Drop(client);
          }};
}

void Service::Drain() {
  const Section section(*this);
  StartDraining();
}

void Service::StartDraining() {
  if (!std::exchange(draining_, true)) OnDrain();
}

void Service::Stop() {
  const Section section(*this);
  stopped_ = true;
  EndSession();
}

bool Service::WaitUntilStopped(absl::Duration timeout) {
  Section section(*this);
  return section.Await(timeout, [this] {
    mutex_.AssumeHeld();
    return stopped_;
  });
}

void Service::Receive(const std::shared_ptr<Client>& client, rpc::Message message) {
  {
    const Section section(*this);
    try {
      if (!client->closed()) Interpret(client, std::move(message));
    } catch (...) {
      Drop(client);
    }
  }
  AfterMessage();
}

void Service::Interpret(const std::shared_ptr<Client>& client, rpc::Message message) {
  absl::StatusOr<remote::ToServer> opened = remote::ToServer::Open(std::move(message));
  if (!opened.ok()) return Drop(client);
  remote::ToServer& in = *opened;
  if (in->has_hello()) {
    if (const absl::Status greeted = Greet(client, in->hello()); !greeted.ok()) {
      remote::ToWire(greeted, client->outbox()->mutable_refusal());
    }
    return client->Flush();
  }
  if (!client->admitted()) return;
  if (client == coordinator_) {
    if (in->goodbye()) return EndSession();
    if (in->has_status()) {
      coordinator_status_ = in.Take(in->mutable_status());
      AnswerObservers();
    }
  }
  Handle(client, in);
}

absl::Status Service::Greet(const std::shared_ptr<Client>& client, const wire::Hello& hello) {
  if (hello.protocol() != remote::kProtocolVersion) {
    return FailedPrecondition("it speaks protocol ", remote::kProtocolVersion, ", not ",
                              hello.protocol(), "; install the same Shardwise everywhere");
  }
  if (hello.sender() == wire::Hello::OBSERVER) {
    GreetObserver(client, hello);
    return absl::OkStatus();
  }
  const bool parameter_server = role_ == rpc::Role::kParameterServer;
  if (hello.to_parameter_server() != parameter_server) {
    return FailedPrecondition("it is a ", RoleName(parameter_server), ", not a ",
                              RoleName(!parameter_server), "; check the cluster's addresses");
  }
  if (stopped_) return absl::UnavailableError("it is shutting down");
  if (hello.sender() == wire::Hello::COORDINATOR) {
    SW_RETURN_IF_ERROR(GreetCoordinator(client, hello));
  }
  client->set_admitted(true);
  Beat(clock_, client, std::max(absl::Nanoseconds(hello.heartbeat_nanos()), absl::Milliseconds(1)));
  return absl::OkStatus();
}

absl::Status Service::GreetCoordinator(const std::shared_ptr<Client>& client,
                                       const wire::Hello& hello) {
  if (absl::Status admitted = epochs_.Check(hello); !admitted.ok()) {
    epochs_.Describe(hello, clock_->Now(), *client->outbox()->mutable_incumbent());
    return admitted;
  }
  const bool same_job = hello.job() != 0 && hello.job() == session_.job();
  if (HoldsJob() && !same_job && !hello.replace()) {
    client->outbox()->mutable_incumbent()->set_other_job(true);
    return FailedPrecondition("it holds another job, of the folder ", session_.job_path(),
                              ", which was not closed; run that job to its end, or give up what it "
                              "has done since its last checkpoint with replace=True");
  }
  if (same_job && coordinator_ != nullptr && hello.job_path() != session_.job_path() &&
      !hello.replace()) {
    client->outbox()->mutable_incumbent()->set_other_job(true);
    return FailedPrecondition("it is running this job from another folder, ", session_.job_path(),
                              "; give a copy of a job servers of its own, or take these with "
                              "replace=True");
  }
  const bool same_session = hello.session() == session_.session();
  const bool same_name = hello.name() == session_.name();
  if (coordinator_ != nullptr && same_session && !same_name) {
    return FailedPrecondition("it already serves as ", session_.name(),
                              "; give each member an address of its own");
  }
  if (same_session && hello.stream() < session_.stream()) {
    return absl::UnavailableError("a newer stream has replaced this one");
  }
  wire::Hello copy = hello;
  epochs_.Accept(hello, clock_->Now());
  if (coordinator_ != nullptr) Drop(coordinator_);
  if (!same_session && same_job && role_ == rpc::Role::kParameterServer) {
    ++session_number_;
    ForgetCoordinator();
  } else if (!same_session || !same_name) {
    EndSession();
    incarnation_ = NewNonce();
  }
  if (draining_ && role_ == rpc::Role::kWorker) return absl::UnavailableError("it is draining");
  session_.Swap(&copy);
  coordinator_ = client;
  client->set_admitted(true);
  wire::Welcome& welcome = *client->outbox()->mutable_welcome();
  welcome.set_incarnation(incarnation_);
  welcome.set_now_nanos(absl::ToInt64Nanoseconds(clock_->Now()));
  welcome.set_status_on_request(true);
  welcome.set_knows_1_1(true);
  OnCoordinator(welcome);
  return absl::OkStatus();
}

void Service::GreetObserver(const std::shared_ptr<Client>& client, const wire::Hello& hello) {
  observers_.push_back(client);
  if (coordinator_ == nullptr || !session_.status_on_request()) return AnswerObservers();
  const absl::Duration timeout = absl::Nanoseconds(hello.silence_limit_nanos());
  clock_->After(
      timeout > absl::ZeroDuration() ? std::min(kStatusPatience, timeout / 2) : kStatusPatience,
      [weak = weak_from_this(), weak_client = std::weak_ptr(client)] {
        const std::shared_ptr<Service> self = weak.lock();
        if (self == nullptr || weak_client.expired()) return;
        Service& service = *self;
        const Section section(service);
        service.AnswerObservers();
      });
  coordinator_->outbox()->set_wants_status(true);
  coordinator_->Flush();
}

void Service::AnswerObservers() noexcept {
  for (const std::shared_ptr<Client>& observer : std::exchange(observers_, {})) {
    try {
      absl::StatusOr<remote::Packed> status = remote::Pack(Status());
      remote::FromServer& outbox = observer->outbox();
      if (status.ok()) {
        outbox.Put(*std::move(status), outbox->mutable_status());
      } else {
        remote::ToWire(status.status(), outbox->mutable_refusal());
      }
      observer->Flush();
    } catch (...) {
      observer->Close();
    }
  }
}

Value Service::Status() const {
  Counters report = Describe();
  report.emplace_back("role", Value::String(role_ == rpc::Role::kWorker ? "worker" : "ps"));
  report.emplace_back("name", Value::String(session_.name()));
  report.emplace_back("draining", Value::Bool(draining_));
  report.emplace_back("memory_limit", Value::Int(memory_.limit()));
  report.emplace_back("memory_used", Value::Int(memory_.used()));
  report.emplace_back("coordinator", coordinator_ == nullptr
                                         ? Value()
                                         : remote::Unpack(coordinator_status_).value_or(Value()));
  return Value::Dict(std::move(report));
}

void Service::SettleOrDisconnect() {
  try {
    Settle();
  } catch (...) {
    if (coordinator_ != nullptr) Drop(coordinator_);
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the argument may be `coordinator_`.
void Service::Drop(std::shared_ptr<Client> client) noexcept {
  client->Close();
  if (!client->admitted()) return;
  client->set_admitted(false);
  const bool was_coordinator = client == coordinator_;
  if (was_coordinator) coordinator_ = nullptr;
  OnGone(*client, was_coordinator);
}

void Service::EndSession() {
  if (coordinator_ != nullptr) Drop(coordinator_);
  session_.Clear();
  incarnation_ = 0;
  ++session_number_;
  coordinator_status_ = {};
  ForgetSession();
}

}  // namespace shardwise::server
