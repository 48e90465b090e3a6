// Keeps a stream open to every member, and judges those that it cannot reach. See Peer::State.

#include <algorithm>
#include <cstdio>
#include <utility>

#include "cc/base/status.h"
#include "cc/coordinator/core.h"

namespace shardwise::coordinator {
namespace {

using State = Peer::State;

constexpr absl::Duration kFirstBackoff = absl::Milliseconds(5);
constexpr absl::Duration kLongestBackoff = absl::Milliseconds(500);
// How long a broken stream may take to mend before its peer counts as unreachable.
constexpr absl::Duration kGrace = absl::Seconds(2);

bool IsWorker(const Peer& peer) { return peer.role == rpc::Role::kWorker; }
WorkerPeer& AsWorker(Peer& peer) { return static_cast<WorkerPeer&>(peer); }
ServerPeer& AsServer(Peer& peer) { return static_cast<ServerPeer&>(peer); }

template <typename PeerType>
PeerType& Append(std::vector<std::unique_ptr<PeerType>>& peers) {
  peers.push_back(std::make_unique<PeerType>());
  peers.back()->index = static_cast<int>(peers.size()) - 1;
  return *peers.back();
}

}  // namespace

void Core::SetMembers(const std::vector<rpc::Member>& members, bool cluster_ended) {
  const Section section(*this);
  if (!ended_.ok()) return;
  if (cluster_ended) return Shut(FailedPrecondition("the cluster is closed"), /*say_goodbye=*/true);
  std::vector<Peer*> left = AllPeers();
  for (const rpc::Member& member : members) {
    Peer& peer = Admit(member);
    left.erase(std::remove(left.begin(), left.end(), &peer), left.end());
    if (peer.address == member.address) continue;
    peer.address = member.address;
    Disconnect(peer, absl::UnavailableError("its process has ended"), /*blame=*/true);
    if (peer.absent() && !peer.address.empty()) {  // A new process is worth waiting for.
      peer.state = peer.incarnation != 0 ? State::kUnreachable : State::kConnecting;
      peer.down_since = context.clock->Now();
      peer.refuses = false;
    }
    Connect(peer);
    for (const auto& worker : context.workers) TellAddress(*worker, peer);
  }
  for (Peer* peer : left) {
    if (!peer->member()) continue;
    peer->address.clear();
    Disconnect(*peer, absl::UnavailableError("it has left the cluster"), /*blame=*/false);
    SetState(*peer, State::kRemoved);
    for (const auto& worker : context.workers) TellAddress(*worker, *peer);
  }
}

Peer& Core::Admit(const rpc::Member& member) {
  const bool worker = member.role == rpc::Role::kWorker;
  Peer* peer = worker ? static_cast<Peer*>(FindPeer(context.workers, member.name))
                      : FindPeer(context.servers, member.name);
  if (peer != nullptr && peer->member()) return *peer;
  if (peer == nullptr) {
    peer = worker ? static_cast<Peer*>(&Append(context.workers)) : &Append(context.servers);
    peer->role = member.role;
    peer->name = member.name;
    context.trace.NameTrack(TrackOf(*peer), peer->name);
    if (worker) scheduler.OnJoined(AsWorker(*peer));
  }
  peer->state = State::kConnecting;
  peer->down_since = context.clock->Now();
  return *peer;
}

void Core::TellAddress(WorkerPeer& worker, const Peer& server) {
  if (IsWorker(server) || !worker.up()) return;
  wire::Address& entry = *worker.link.outbox()->add_servers();
  entry.set_name(server.name);
  entry.set_address(server.address);
}

void Core::Connect(Peer& peer) {
  if (peer.address.empty() || peer.link.is_open()) return;
  wire::Hello hello;
  hello.set_sender(wire::Hello::COORDINATOR);
  hello.set_to_parameter_server(!IsWorker(peer));
  hello.set_name(peer.name);
  hello.set_session(session_);
  hello.set_returning(peer.incarnation != 0);
  hello.set_generation(generation_);
  hello.set_heartbeat_nanos(absl::ToInt64Nanoseconds(tick_interval_));
  hello.set_silence_limit_nanos(absl::ToInt64Nanoseconds(context.options.heartbeat_timeout));
  hello.set_inline_result_bytes(context.options.inline_result_bytes);
  peer.link.Open(*transport_, peer.address, std::move(hello),
                 [weak = weak_from_this(), &peer](remote::Link::Event event) {
                   if (const std::shared_ptr<Core> self = weak.lock()) {
                     const Section section(*self);
                     if (peer.link.Accept(event)) self->OnEvent(peer, event);
                   }
                 });
}

void Core::OnEvent(Peer& peer, remote::Link::Event& event) {
  if (!ended_.ok()) {
    if (!event.message.ok()) peer.link.Close();
    return;
  }
  if (!event.message.ok()) return OnBroken(peer, event.message.status());
  remote::FromServer& message = *event.message;
  if (message->has_refusal()) {
    const absl::Status refusal = remote::FromWire(message->refusal());
    return absl::IsAborted(refusal) ? Shut(refusal, /*say_goodbye=*/false)
                                    : OnBroken(peer, refusal);
  }
  if (message->has_welcome()) OnWelcome(peer, message->welcome());
  if (!IsWorker(peer)) return AsServer(peer).OnReplies(message);
  WorkerPeer& worker = AsWorker(peer);
  Scheduler::OnFetched(worker, message);
  if (holding_) {
    worker.held.push_back(std::move(message));
  } else {
    scheduler.OnReport(worker, message);
  }
}

void Core::OnWelcome(Peer& peer, const wire::Welcome& welcome) {
  const uint64_t before = std::exchange(peer.incarnation, welcome.incarnation());
  const bool restarted = before != 0 && before != peer.incarnation;
  if (restarted) ++peer.restarts;
  peer.refuses = peer.doubted = false;
  peer.backoff = absl::ZeroDuration();
  peer.clock_offset = context.clock->Now() - absl::Nanoseconds(welcome.now_nanos());
  SetState(peer, State::kUp);
  if (!IsWorker(peer)) return AsServer(peer).OnUp(restarted);
  for (const auto& server : context.servers) TellAddress(AsWorker(peer), *server);
  scheduler.OnUp(AsWorker(peer), welcome, restarted);
}

void Core::Disconnect(Peer& peer, const absl::Status& why, bool blame) {
  if (peer.link.is_open() || peer.incarnation != 0) peer.why = why;
  peer.link.Close();
  if (!peer.up()) return;
  peer.down_since = context.clock->Now();
  SetState(peer, State::kConnecting);
  if (IsWorker(peer)) scheduler.OnDown(AsWorker(peer), blame);
}

void Core::OnBroken(Peer& peer, const absl::Status& why) {
  peer.doubted |= !peer.up();
  Disconnect(peer, why, /*blame=*/true);
  peer.refuses = absl::IsUnauthenticated(why) || absl::IsPermissionDenied(why) ||
                 absl::IsFailedPrecondition(why);
  Review(peer);
  After(peer.backoff, [&peer](Core& core) { core.Connect(peer); });
  peer.backoff = std::clamp(peer.backoff * 2, kFirstBackoff, kLongestBackoff);
}

void Core::Review(Peer& peer) {
  if (peer.up() || peer.absent()) return;
  const CoordinatorOptions& options = context.options;
  const absl::Duration down_for = context.clock->Now() - peer.down_since;
  if (peer.refuses || down_for >= options.absence_timeout) {
    SetState(peer, State::kAbsent);
    // Other workers may be carrying on, in which case no call would ever return this.
    (void)std::fprintf(stderr, "shardwise: %s\n",
                       std::string(peer.Unavailable().message()).c_str());
  } else if (peer.incarnation != 0 && (peer.doubted || peer.address.empty()) &&
             down_for >= std::min(kGrace, options.heartbeat_timeout)) {
    SetState(peer, State::kUnreachable);
  }
}

void Core::SetState(Peer& peer, State state) {
  if (std::exchange(peer.state, state) == state) return;
  context.trace.Instant(TrackOf(peer), peer.up() ? "up" : "down", context.clock->Now(),
                        peer.up() ? peer.address : peer.why.message());
  if (IsWorker(peer) && peer.absent()) scheduler.OnAbsent(AsWorker(peer));
  if (!IsWorker(peer) && peer.gone()) AsServer(peer).GiveUp(peer.Unavailable());
}

}  // namespace shardwise::coordinator
