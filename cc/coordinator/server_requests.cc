#include "cc/coordinator/server_requests.h"

#include <algorithm>
#include <utility>

#include "cc/base/arena_message.h"
#include "cc/base/status.h"

namespace shardwise::coordinator {
namespace {

// Between two looks at a transfer. It grows, so that a small one is not waited for long.
constexpr absl::Duration kShortestPause = absl::Microseconds(200);
constexpr absl::Duration kLongestPause = absl::Milliseconds(20);

ServerRequests::Outcome OutcomeOf(const wire::TransferState& state, const Peer& server) {
  const absl::Status status(static_cast<absl::StatusCode>(state.error_code()),
                            state.error_message());
  return {Annotate(status, absl::StrCat("parameter server ", server.name())),
          {state.checksums().begin(), state.checksums().end()},
          {state.foreign_keys().begin(), state.foreign_keys().end()}};
}

}  // namespace

ServerRequests::ServerRequests(Core& core) : core_(core) {
  const Core::Section section(core_);
  id_ = core_.ids().New();
}

ServerRequests::Answer ServerRequests::Snapshot(const CommitLog::ShardsByServer& shards,
                                                uint64_t mark, uint64_t since) {
  core_.AssumeLocked();
  Answer answer = std::make_shared<Answer::element_type>();
  if (shards.empty()) *answer = remote::Packed();
  for (const auto& [index, ids] : shards) asked_[index] = core_.membership().servers()[index].get();
  const auto left = std::make_shared<size_t>(shards.size());
  core_.log().Snapshot(
      id_, shards,
      [answer, left](const absl::StatusOr<remote::Packed>& reply) {
        if ((--*left == 0 || !reply.ok()) && !answer->has_value()) *answer = reply;
      },
      mark, since);
  return answer;
}

ServerRequests::Answer ServerRequests::Ask(Peer& server, wire::Request::Kind kind,
                                           remote::Packed body) {
  wire::Request request;
  request.set_kind(kind);
  return Ask(server, std::move(request), std::move(body));
}

ServerRequests::Answer ServerRequests::Ask(Peer& server, wire::Request request,
                                           remote::Packed body) {
  core_.AssumeLocked();
  Answer answer = std::make_shared<Answer::element_type>();
  if (absl::Status ended = core_.ended(); !ended.ok()) {
    *answer = std::move(ended);
    return answer;
  }
  asked_[server.index()] = &server;
  request.set_checkpoint(id_);
  core_.log().Ask(server, std::move(request), std::move(body),
                  [answer](const auto& reply) { *answer = reply; });
  return answer;
}

absl::StatusOr<remote::Packed> ServerRequests::Await(const Answer& answer) {
  Core::Section section(core_);
  SW_RETURN_IF_ERROR(section.Await([&] { return answer->has_value(); }));
  return **answer;
}

absl::Status ServerRequests::StartTransfer(Peer& server, const wire::Transfer& transfer) {
  SW_ASSIGN_OR_RETURN(remote::Packed body, remote::PackMessage(transfer));
  const Core::Section section(core_);
  running_.push_back({&server, Ask(server, wire::Request::START_TRANSFER, std::move(body))});
  return absl::OkStatus();
}

absl::StatusOr<std::map<int, ServerRequests::Outcome>> ServerRequests::FinishTransfers(
    Progress& progress, bool all_must_succeed) {
  std::vector<Running> running = std::exchange(running_, {});
  for (const Running& one : running) SW_RETURN_IF_ERROR(Await(one.answer).status());
  std::map<int, Outcome> outcomes;
  for (absl::Duration pause = kShortestPause; !running.empty();
       pause = std::min(pause * 1.25, kLongestPause)) {
    {
      Core::Section section(core_);
      SW_RETURN_IF_ERROR(section.Sleep(pause));
      for (Running& one : running) one.answer = Ask(*one.server, wire::Request::POLL_TRANSFER);
    }
    for (Running& one : std::exchange(running, {})) {
      SW_ASSIGN_OR_RETURN(const remote::Packed reply, Await(one.answer));
      const ArenaMessage<wire::TransferState> state;
      SW_RETURN_IF_ERROR(remote::UnpackMessage(reply, *state));
      SW_RETURN_IF_ERROR(progress.Advance(state->done_bytes() -
                                          std::exchange(one.done_bytes, state->done_bytes())));
      if (!state->ended()) {
        running.push_back(std::move(one));
        continue;
      }
      const Outcome& outcome = outcomes[one.server->index()] = OutcomeOf(*state, *one.server);
      if (all_must_succeed) SW_RETURN_IF_ERROR(outcome.status);
    }
  }
  SW_RETURN_IF_ERROR(progress.Report());
  return outcomes;
}

absl::StatusOr<std::set<int>> ServerRequests::TryOnEach(const std::map<int, Peer*>& servers,
                                                        const wire::Transfer& transfer) {
  for (const auto& [index, server] : servers) SW_RETURN_IF_ERROR(StartTransfer(*server, transfer));
  Progress unwatched;
  SW_ASSIGN_OR_RETURN(const auto outcomes, FinishTransfers(unwatched, /*all_must_succeed=*/false));
  std::set<int> succeeded;
  for (const auto& [index, outcome] : outcomes) {
    if (outcome.status.ok()) succeeded.insert(index);
  }
  return succeeded;
}

// A new transfer stops the last, and this one, a probe of nowhere, ends at once.
void ServerRequests::StopTransfers() noexcept {
  running_.clear();
  CatchAll([&] {
    SW_ASSIGN_OR_RETURN(const remote::Packed nothing, remote::PackMessage(wire::Transfer()));
    const Core::Section section(core_);
    for (const auto& [index, server] : asked_) Ask(*server, wire::Request::START_TRANSFER, nothing);
    return absl::OkStatus();
  }).IgnoreError();
}

void ServerRequests::Release() noexcept {
  CatchAll([&] {
    const Core::Section section(core_);
    for (const auto& [index, server] : std::map(asked_)) Ask(*server, wire::Request::RELEASE);
    asked_.clear();
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace shardwise::coordinator
