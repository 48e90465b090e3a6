#include "cc/coordinator/membership/membership.h"

#include <algorithm>
#include <cstdio>

#include "cc/base/nonce.h"
#include "cc/base/status.h"

namespace shardwise::coordinator {
namespace {

using State = Peer::State;

constexpr absl::Duration kLongestTick = absl::Seconds(1);
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(5);
constexpr absl::Duration kLongestBackoff = absl::Milliseconds(500);
// How long a broken stream may take to mend before its peer counts as unreachable.
constexpr absl::Duration kGrace = absl::Seconds(2);
// Only a coordinator this young may raise its epoch. An older one's clock may have stood still, as
// it does while a machine is suspended.
constexpr absl::Duration kYouth = absl::Minutes(1);

void TellAddress(Peer& worker, const Peer& server) {
  wire::Address& entry = *worker.outbox()->add_servers();
  entry.set_name(server.name());
  entry.set_address(server.address());
}

}  // namespace

Membership::Membership(const CoordinatorOptions& options, std::shared_ptr<rpc::Transport> transport,
                       rpc::Clock& clock, Trace& trace, Listener& listener, Enter enter)
    : options_(options),
      transport_(std::move(transport)),
      clock_(clock),
      trace_(trace),
      listener_(listener),
      enter_(std::move(enter)),
      session_(NewNonce()),
      started_(clock.Now()),
      tick_interval_(
          std::min({kLongestTick, options.heartbeat_timeout / 5, options.absence_timeout / 5})),
      epoch_(std::max<int64_t>(absl::ToUnixNanos(clock.WallTime()), 1)),
      generation_(NewNonce()) {}

void Membership::SetJob(uint64_t id, uint64_t epoch, const std::string& path) {
  job_.set_job(id);
  job_.set_job_epoch(epoch);
  job_.set_job_path(path);
}

Peer* Membership::Find(rpc::Role role, const std::string& name) const {
  const auto& peers = role == rpc::Role::kWorker ? workers_by_name_ : servers_by_name_;
  const auto found = peers.find(name);
  return found == peers.end() ? nullptr : found->second;
}

std::vector<Peer*> Membership::AllPeers() const {
  std::vector<Peer*> peers;
  peers.reserve(servers_.size() + workers_.size());
  for (const auto& server : servers_) peers.push_back(server.get());
  for (const auto& worker : workers_) peers.push_back(worker.get());
  return peers;
}

void Membership::Update(const std::vector<rpc::Member>& members) {
  for (const rpc::Member& member : members) {
    Peer& peer = Admit(member);
    peer.listed_ = true;
    if (member.leaving && !std::exchange(peer.leaving_, true)) listener_.OnLeaving(peer);
    if (peer.address_ != member.address) SetAddress(peer, member.address);
  }
  for (Peer* peer : AllPeers()) {
    if (!std::exchange(peer->listed_, false) && peer->member()) Remove(*peer);
  }
}

Peer& Membership::Admit(const rpc::Member& member) {
  Peer* peer = Find(member.role, member.name);
  if (peer != nullptr && peer->member()) return *peer;
  if (peer == nullptr) {
    const bool worker = member.role == rpc::Role::kWorker;
    Peers& peers = worker ? workers_ : servers_;
    peer = peers.emplace_back(std::make_unique<Peer>()).get();
    peer->role_ = member.role;
    peer->index_ = static_cast<int>(peers.size()) - 1;
    peer->name_ = member.name;
    peer->unflushed_ = worker ? &unflushed_workers_ : &unflushed_servers_;
    (worker ? workers_by_name_ : servers_by_name_)[member.name] = peer;
    trace_.NameTrack(peer->track(), peer->name_);
    listener_.OnJoined(*peer);
  }
  peer->state_ = State::kConnecting;
  peer->leaving_ = false;
  peer->down_since_ = clock_.Now();
  return *peer;
}

void Membership::SetAddress(Peer& peer, const std::string& address) {
  peer.address_ = address;
  Disconnect(peer, absl::UnavailableError("its process has ended"), /*unexpected=*/true);
  if (peer.absent() && !address.empty()) {  // A new process is worth waiting for.
    peer.state_ = peer.was_ever_up() ? State::kUnreachable : State::kConnecting;
    peer.down_since_ = clock_.Now();
    peer.refuses_ = peer.holds_other_job_ = false;
  }
  Connect(peer);
  TellWorkers(peer);
}

void Membership::Remove(Peer& peer) {
  peer.address_.clear();
  Disconnect(peer, absl::UnavailableError("it has left the cluster"), /*unexpected=*/false);
  SetState(peer, State::kRemoved);
  TellWorkers(peer);
}

void Membership::TellWorkers(const Peer& server) {
  if (server.is_worker()) return;
  for (const auto& worker : workers_) {
    if (worker->up()) TellAddress(*worker, server);
  }
}

void Membership::Tick() {
  std::vector<Peer*> unasking;  // Members of 1.0, which never ask for the status.
  for (Peer* peer : AllPeers()) {
    if (const absl::Status pulse = peer->link_.CheckPulse(tick_interval_); !pulse.ok()) {
      peer->doubted_ = true;
      OnBroken(*peer, pulse);
    }
    Review(*peer);
    if (peer->up() && !peer->asks_for_status_) unasking.push_back(peer);
  }
  if (!unasking.empty()) SendStatus(unasking);
}

void Membership::SendStatus(absl::Span<Peer* const> peers) {
  const absl::StatusOr<remote::Packed> status = remote::Pack(listener_.Describe());
  if (!status.ok()) return;
  for (Peer* peer : peers) peer->outbox().Put(*status, peer->outbox()->mutable_status());
}

void Membership::Flush() {
  for (std::vector<Peer*>* unflushed : {&unflushed_servers_, &unflushed_workers_}) {
    for (Peer* peer : *unflushed) peer->link_.Flush();
    unflushed->clear();
  }
}

uint64_t Membership::StartGeneration(const absl::Status& reason) {
  generation_ = NewNonce();
  for (const auto& worker : workers_) Reconnect(*worker, reason);
  return generation_;
}

void Membership::Leave(bool say_goodbye) {
  left_ = true;
  for (Peer* peer : AllPeers()) {
    if (say_goodbye && peer->up()) {
      peer->outbox()->set_goodbye(true);
    } else {
      peer->link_.Close();
    }
  }
  Flush();
}

bool Membership::any_stream_open() const {
  const auto open = [](const std::unique_ptr<Peer>& peer) { return peer->link_.is_open(); };
  return std::any_of(servers_.begin(), servers_.end(), open) ||
         std::any_of(workers_.begin(), workers_.end(), open);
}

std::shared_ptr<rpc::Transport> Membership::Close() {
  Leave(/*say_goodbye=*/false);
  return std::move(transport_);
}

void Membership::Connect(Peer& peer) {
  if (left_ || peer.address_.empty() || peer.link_.is_open()) return;
  wire::Hello hello = job_;
  hello.set_sender(wire::Hello::COORDINATOR);
  hello.set_to_parameter_server(!peer.is_worker());
  hello.set_name(peer.name_);
  hello.set_session(session_);
  hello.set_epoch(epoch_);
  hello.set_age_nanos(absl::ToInt64Nanoseconds(clock_.Now() - started_));
  hello.set_returning(peer.was_ever_up());
  hello.set_generation(generation_);
  hello.set_heartbeat_nanos(absl::ToInt64Nanoseconds(tick_interval_));
  hello.set_silence_limit_nanos(absl::ToInt64Nanoseconds(options_.heartbeat_timeout));
  hello.set_inline_result_bytes(options_.inline_result_bytes);
  hello.set_max_staged_bytes(options_.max_staged_bytes);
  hello.set_staleness(options_.staleness);
  hello.set_wire_dtype(static_cast<int32_t>(options_.wire_dtype));
  hello.set_status_on_request(true);
  hello.set_traced(trace_.is_open());
  hello.set_replace(options_.replace);
  hello.set_hands_over(true);
  peer.link_.Open(*transport_, peer.address_, std::move(hello),
                  [this, enter = enter_, &peer](remote::Link::Event event) {
                    enter([&] {
                      if (peer.link_.Accept(event)) OnEvent(peer, event);
                    });
                  });
}

// Replaces an open stream, so that the peer gets a new hello.
void Membership::Reconnect(Peer& peer, const absl::Status& why) {
  if (!peer.link_.is_open()) return;
  Disconnect(peer, why, /*unexpected=*/false);
  Connect(peer);
}

void Membership::Disconnect(Peer& peer, const absl::Status& why, bool unexpected) {
  if (peer.link_.is_open() || peer.was_ever_up()) peer.why_down_ = why;
  peer.link_.Close();
  if (!peer.up()) return;
  peer.down_since_ = clock_.Now();
  SetState(peer, State::kConnecting);
  listener_.OnDown(peer, unexpected);
}

void Membership::OnEvent(Peer& peer, remote::Link::Event& event) {
  if (left_) {
    if (!event.message.ok()) peer.link_.Close();
    return;
  }
  if (!event.message.ok()) return OnBroken(peer, event.message.status());
  remote::FromServer& message = *event.message;
  if (message->has_refusal()) {
    const absl::Status refusal = remote::FromWire(message->refusal());
    peer.holds_other_job_ = message->incumbent().other_job();
    // If it kept trying, it would take the first of the job's members to restart, and end the job.
    if (peer.holds_other_job_ && options_.job.empty()) {
      return listener_.OnDisplaced(Annotate(refusal, peer.name()));
    }
    return absl::IsAborted(refusal) ? OnOutranked(peer, refusal, message->incumbent())
                                    : OnBroken(peer, refusal);
  }
  if (message->has_welcome() && !message->welcome().knows_1_1() && options_.has_copies_or_job()) {
    return OnBroken(
        peer, FailedPrecondition("it runs Shardwise 1.0, which has no copies or jobs; upgrade it"));
  }
  if (message->has_welcome()) OnWelcome(peer, message->welcome());
  if (message->wants_status()) SendStatus({&peer});
  listener_.OnMessage(peer, message);
}

void Membership::OnWelcome(Peer& peer, const wire::Welcome& welcome) {
  const uint64_t before = std::exchange(peer.incarnation_, welcome.incarnation());
  const bool restarted = before != 0 && before != peer.incarnation_;
  if (restarted) ++peer.restarts_;
  peer.refuses_ = peer.holds_other_job_ = peer.doubted_ = false;
  peer.asks_for_status_ = welcome.status_on_request();
  peer.knows_1_1_ = welcome.knows_1_1();
  peer.backoff_ = absl::ZeroDuration();
  peer.clock_offset_ = clock_.Now() - absl::Nanoseconds(welcome.now_nanos());
  SetState(peer, State::kUp);
  if (peer.is_worker()) {
    for (const auto& server : servers_) TellAddress(peer, *server);
  }
  listener_.OnUp(peer, welcome, restarted);
}

// The peer serves, or has served, a coordinator with a higher epoch.
void Membership::OnOutranked(Peer& peer, const absl::Status& refusal,
                             const wire::Incumbent& incumbent) {
  if (peer.was_ever_up() || incumbent.same_job()) return listener_.OnDisplaced(refusal);
  // Ages need no agreement between clocks. If this coordinator is the younger, its epoch is too
  // low.
  const absl::Duration age = clock_.Now() - started_;
  if (age >= std::min(kYouth, absl::Nanoseconds(incumbent.age_nanos()))) {
    return OnBroken(peer, refusal);
  }
  epoch_ = std::max(epoch_, incumbent.epoch() + 1);
  const absl::Status why = absl::UnavailableError("the coordinator has raised its epoch");
  for (Peer* each : AllPeers()) Reconnect(*each, why);
}

void Membership::OnBroken(Peer& peer, const absl::Status& why) {
  peer.doubted_ |= !peer.up();
  Disconnect(peer, why, /*unexpected=*/true);
  peer.refuses_ = absl::IsUnauthenticated(why) || absl::IsPermissionDenied(why) ||
                  absl::IsFailedPrecondition(why) || absl::IsAborted(why);
  peer.holds_other_job_ &= peer.refuses_;
  Review(peer);
  clock_.After(peer.backoff_, [this, enter = enter_, &peer] { enter([&] { Connect(peer); }); });
  peer.backoff_ = std::clamp(peer.backoff_ * 2, kFirstBackoff, kLongestBackoff);
}

void Membership::Review(Peer& peer) {
  if (peer.up() || peer.absent()) return;
  const absl::Duration down_for = clock_.Now() - peer.down_since_;
  if (peer.refuses_ || down_for >= options_.absence_timeout) {
    SetState(peer, State::kAbsent);
    // Other workers may be carrying on, in which case no call would ever return this.
    (void)std::fprintf(stderr, "shardwise: %s\n",
                       std::string(peer.Unavailable().message()).c_str());
  } else if (peer.was_ever_up() && (peer.doubted_ || peer.address_.empty()) &&
             down_for >= std::min(kGrace, options_.heartbeat_timeout)) {
    SetState(peer, State::kUnreachable);
  }
}

void Membership::SetState(Peer& peer, State state) {
  if (std::exchange(peer.state_, state) == state) return;
  trace_.Instant(peer.track(), peer.up() ? "up" : "down", clock_.Now(),
                 peer.up() ? peer.address_ : peer.why_down_.message());
  if (peer.gone()) listener_.OnGone(peer);
}

}  // namespace shardwise::coordinator
