#include "cc/coordinator/takeover.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cc/base/status.h"
#include "cc/coordinator/objects.h"
#include "cc/coordinator/server_requests.h"
#include "cc/remote/transfer.h"

namespace shardwise::coordinator {
namespace {

// How long a server is waited for if the job can do without it.
constexpr absl::Duration kGrace = absl::Seconds(2);
constexpr absl::Duration kShortestPause = absl::Milliseconds(1);
constexpr absl::Duration kLongestPause = absl::Milliseconds(100);

// Its methods need the coordinator's lock.
class Takeover {
 public:
  Takeover(Core& core, const JobRecords& records)
      : core_(core), records_(records), state_(records.inherited().state()) {
    if (state_.has_anchor()) shards_.push_back(&state_.anchor());
    for (const stored::Object& object : state_.objects()) {
      for (const stored::Shard& shard : object.shards()) shards_.push_back(&shard);
    }
    for (const stored::Shard* shard : shards_) {
      recorded_.insert(shard->copies().begin(), shard->copies().end());
      hopeless_ |= shard->copies().empty();
    }
    hopeless_ |= !state_.has_anchor();
  }

  // Waits until no other server's answer is worth waiting for.
  absl::Status Gather(Core::Section& section) {
    core_.AssumeLocked();
    const absl::Duration start = core_.clock().Now();
    while (true) {
      SW_RETURN_IF_ERROR(Ask());
      const bool enough = hopeless_ || IsComplete();
      if (!hopeless_ && found_.size() == recorded_.size()) return absl::OkStatus();
      if (enough && core_.clock().Now() - start >= kGrace) return absl::OkStatus();
      if (!enough && core_.clock().Now() - start >= core_.options().absence_timeout) {
        SW_RETURN_IF_ERROR(Annotate(no_room_, "a server cannot say what it has of the job"));
      }
      const Peers& servers = core_.membership().servers();
      const auto is_awaited = [&](const auto& server) {
        const auto asked = asked_.find(server->index());
        if (asked != asked_.end() && !asked->second.answer->has_value()) return true;
        const bool may_answer = !server->was_ever_up() || IsWanted(*server);
        return may_answer && !server->absent() &&
               !(enough && server->doubted() && !server->address().empty());
      };
      if (std::none_of(servers.begin(), servers.end(), is_awaited)) return absl::OkStatus();
      // It looks often at first, since servers that live answer at once.
      const absl::Duration waited = core_.clock().Now() - start;
      SW_RETURN_IF_ERROR(section.Sleep(std::clamp(waited / 8, kShortestPause, kLongestPause)));
    }
  }

  absl::StatusOr<bool> Conclude() {
    core_.AssumeLocked();
    CommitLog::Adoption adoption{core_.membership().generation(), records_.last_number() + 1,
                                 state_.entry()};
    core_.ids().SkipTo(state_.next_id());
    const bool takes_over = !hopeless_ && IsComplete() && !AreAhead();
    if (takes_over) {
      SW_RETURN_IF_ERROR(CompleteCommits(adoption));
      SW_RETURN_IF_ERROR(AttachObjects(adoption));
      core_.job().set_resumed(Resumed::kFromServers);
      core_.log().StartRecording();
      core_.log().CloseGate();
    }
    core_.log().Adopt(adoption);
    return takes_over;
  }

 private:
  struct Question {
    uint64_t incarnation;
    ServerRequests::Answer answer;
  };

  struct Found {
    Peer* server;
    wire::Holdings holdings;
    std::set<uint64_t> shards;
  };

  bool IsWanted(const Peer& server) const {
    return recorded_.count(server.incarnation()) > 0 && found_.count(server.incarnation()) == 0;
  }

  // Takes in the answers that have come, and asks the recorded servers that have given none.
  absl::Status Ask() {
    core_.AssumeLocked();
    SW_RETURN_IF_ERROR(core_.ended());
    for (const auto& server : core_.membership().servers()) {
      if (server->member() && server->refuses()) return server->Refusal();
      const auto asked = asked_.find(server->index());
      if (asked != asked_.end()) {
        const auto& [incarnation, answer] = asked->second;
        if (!answer->has_value()) continue;
        if (absl::IsResourceExhausted((*answer)->status())) no_room_ = (*answer)->status();
        if ((*answer)->ok()) {
          Found& found = found_[incarnation];
          found.server = server.get();
          SW_RETURN_IF_ERROR(remote::UnpackMessage(***answer, found.holdings));
          found.shards.insert(found.holdings.shards().begin(), found.holdings.shards().end());
        }
        asked_.erase(asked);
      }
      if (!server->up() || !IsWanted(*server)) continue;
      const auto answer = std::make_shared<ServerRequests::Answer::element_type>();
      asked_[server->index()] = {server->incarnation(), answer};
      wire::Request request;
      request.set_kind(wire::Request::HOLDINGS);
      core_.log().Ask(*server, std::move(request), {},
                      [answer](const auto& reply) { *answer = reply; });
    }
    for (auto found = found_.begin(); found != found_.end();) {  // It may have restarted since.
      found = found->second.server->incarnation() == found->first ? std::next(found)
                                                                  : found_.erase(found);
    }
    return absl::OkStatus();
  }

  std::vector<Peer*> ServersOf(const stored::Shard& shard) const {
    std::vector<Peer*> servers;
    for (const uint64_t incarnation : shard.copies()) {
      const auto found = found_.find(incarnation);
      if (found != found_.end() && found->second.shards.count(shard.id()) > 0) {
        servers.push_back(found->second.server);
      }
    }
    return servers;
  }

  bool IsComplete() const {
    return std::none_of(shards_.begin(), shards_.end(),
                        [&](const stored::Shard* shard) { return ServersOf(*shard).empty(); });
  }

  // Whether the servers know of a later state than the folder has, as after one was removed by
  // hand.
  bool AreAhead() const {
    core_.AssumeLocked();
    for (const auto& [incarnation, found] : found_) {
      if (found.holdings.record() <= records_.inherited().number()) continue;
      core_.Warn(absl::StrCat(RecordPath(records_.folder(), found.holdings.record()),
                              " is missing, so the job goes back to a checkpoint"));
      return true;
    }
    return false;
  }

  absl::Status CompleteCommits(CommitLog::Adoption& adoption) {
    core_.AssumeLocked();
    for (const stored::Position& position : state_.positions()) core_.positions().Set(position);
    for (int i = 0; i + 1 < state_.unanswered_size(); i += 2) {
      adoption.commits[state_.unanswered(i)] = state_.unanswered(i + 1);
    }
    for (const auto& [incarnation, found] : found_) {
      wire::Notes notes;
      if (!notes.ParseFromString(found.holdings.notes())) {
        return Damaged(found.server->name(), "its notes of the job's commits are damaged");
      }
      for (const wire::Note& note : notes.notes()) {
        if (note.entry() <= state_.entry()) continue;
        adoption.commits[note.entry()] = note.attempt();
        core_.ids().SkipTo(note.attempt() + 1);
        for (const wire::Note::Count& count : note.counts()) core_.positions().Count(count);
      }
      adoption.last_entry = std::max(adoption.last_entry, found.holdings.last_entry());
      core_.ids().SkipTo(found.holdings.last_attempt() + 1);
    }
    if (!adoption.commits.empty()) {
      adoption.last_entry = std::max(adoption.last_entry, adoption.commits.rbegin()->first);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<PlacedObject> Attach(const ObjectSpec& spec,
                                      absl::Span<const stored::Shard* const> shards,
                                      CommitLog::Adoption& adoption) {
    core_.AssumeLocked();
    SW_ASSIGN_OR_RETURN(const std::vector<ShardSpec> specs, ShardsOf(spec));
    if (specs.size() != shards.size())
      return absl::DataLossError("it has too few or too many shards");
    PlacedObject object{spec, {}};
    for (size_t i = 0; i < specs.size(); ++i) {
      if (core_.catalog().shards().count(shards[i]->id()) > 0) {
        return absl::DataLossError("one of its shards is listed twice");
      }
      object.shards.push_back(core_.ids().LeaseOn(shards[i]->id()));
      std::vector<Peer*> servers = ServersOf(*shards[i]);
      for (const Peer* server : servers) adoption.kept[server->index()].push_back(shards[i]->id());
      AddToCatalog(core_, object, i, specs[i], std::move(servers), /*has_value=*/true);
    }
    return object;
  }

  absl::Status AttachObjects(CommitLog::Adoption& adoption) {
    core_.AssumeLocked();
    SW_ASSIGN_OR_RETURN(const PlacedObject anchor,
                        Attach(AnchorSpec(), {&state_.anchor()}, adoption));
    core_.catalog().SetAnchor(anchor.shards[0]);
    for (const stored::Object& saved : state_.objects()) {
      const absl::StatusOr<ObjectSpec> spec = ObjectSpec::FromStored(saved);
      const absl::Span<const stored::Shard* const> shards(saved.shards().data(),
                                                          saved.shards_size());
      absl::StatusOr<PlacedObject> object =
          spec.ok() ? Attach(*spec, shards, adoption) : spec.status();
      if (!object.ok()) {
        return Damaged(RecordPath(records_.folder(), records_.inherited().number()),
                       QuoteName(saved.name()), ": ", object.status().message());
      }
      core_.job().Add(*std::move(object));
    }
    return absl::OkStatus();
  }

  Core& core_;
  const JobRecords& records_;
  const stored::State& state_;
  std::vector<const stored::Shard*> shards_;
  std::set<uint64_t> recorded_;      // Incarnations.
  absl::Status no_room_;             // Of the last server that had no memory for its answer.
  bool hopeless_ = false;            // The record itself lacks a copy of something.
  std::map<int, Question> asked_;    // By the index of the server.
  std::map<uint64_t, Found> found_;  // By incarnation.
};

}  // namespace

absl::StatusOr<bool> TakeOver(Core& core, const JobRecords& records) {
  Takeover takeover(core, records);
  Core::Section section(core);
  SW_RETURN_IF_ERROR(takeover.Gather(section));
  return takeover.Conclude();
}

}  // namespace shardwise::coordinator
