#include "cc/coordinator/copies.h"

#include <algorithm>
#include <cstdio>
#include <deque>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/server_requests.h"

namespace shardwise::coordinator {
namespace {

using Answer = ServerRequests::Answer;

// Between two tries of a copy to catch up, which may have to wait for an attempt to end.
constexpr absl::Duration kShortestPause = absl::Microseconds(100);
constexpr absl::Duration kLongestPause = absl::Milliseconds(100);

class Round {
 public:
  explicit Round(Core& core) : core_(core), requests_(core) {}

  void Run(const std::vector<Placer::Fill>& planned) {
    std::vector<Fill> fills = CreateCopies(planned);
    if (!Begin(fills).ok()) return;
    for (const Fill& fill : fills) {
      const absl::Status status = fill.source != nullptr ? Transfer(fill) : fill.status;
      const Core::Section section(core_);
      if (!core_.ended().ok()) return;
      End(fill, status);
    }
  }

 private:
  struct Fill {
    uint64_t shard;
    Peer* target;
    uint64_t incarnation = 0;  // The target's, when it made the copy.
    absl::Status status = {};  // Of that.
    Peer* source = nullptr;    // Set once it has begun.
  };

  // Needs the lock.
  Answer AskTarget(const Fill& fill, wire::Request::Kind kind, remote::Packed body = {}) {
    core_.AssumeLocked();
    wire::Request request;
    request.set_kind(kind);
    request.set_variable(fill.shard);
    if (kind == wire::Request::CREATE_COPY) {
      request.set_placement(core_.log().placement());
      request.set_bytes(core_.catalog().shard(fill.shard).bytes);
    }
    return requests_.Ask(*fill.target, std::move(request), std::move(body));
  }

  std::vector<Fill> CreateCopies(const std::vector<Placer::Fill>& planned) {
    std::vector<Fill> fills;
    std::vector<Answer> answers;
    {
      const Core::Section section(core_);
      for (const auto& [id, target] : planned) {
        if (core_.catalog().shards().count(id) == 0) continue;
        fills.push_back({id, target, target->incarnation()});
        answers.push_back(
            AskTarget(fills.back(), wire::Request::CREATE_COPY, core_.catalog().shard(id).blank));
      }
    }
    for (size_t i = 0; i < fills.size(); ++i)
      fills[i].status = requests_.Await(answers[i]).status();
    return fills;
  }

  // At one place in the order, adds the copies and takes the snapshots that they are filled from.
  absl::Status Begin(std::vector<Fill>& fills) {
    Core::Section section(core_);
    Refills& refills = core_.refills();
    held_throughout_ = refills.holds_steps = std::exchange(refills.next_holds, false);
    SW_RETURN_IF_ERROR(section.Await([&, &dispatcher = core_.scheduler().dispatcher()] {
      return !refills.always_holds || dispatcher.AllInFlight().empty();
    }));
    SW_RETURN_IF_ERROR(core_.ended());
    Catalog& catalog = core_.catalog();
    CommitLog::ShardsByServer sources;
    for (Fill& fill : fills) {
      const bool can_begin =
          fill.status.ok() && fill.target->up() && fill.target->incarnation() == fill.incarnation &&
          !core_.checkpointer().in_restore() && catalog.shards().count(fill.shard) > 0 &&
          catalog.shard(fill.shard).has_value;
      if (!can_begin) continue;
      fill.source = &catalog.server(fill.shard);
      sources[fill.source->index()].push_back(fill.shard);
      catalog.BeginFill(fill.shard, *fill.target);
    }
    requests_.Snapshot(sources);  // If that fails, so do the reads.
    return absl::OkStatus();
  }

  // Sends a request if the copy is still wanted.
  absl::StatusOr<Answer> Send(const Fill& fill, wire::Request::Kind kind,
                              remote::Packed body = {}) {
    const Core::Section section(core_);
    if (!core_.catalog().IsFilling(fill.shard, *fill.target)) return absl::CancelledError("");
    core_.refills().bytes += body.size();
    return AskTarget(fill, kind, std::move(body));
  }

  // An answer that had to be repeated is empty, which counts as no.
  absl::StatusOr<bool> AwaitYes(const Answer& answer) {
    SW_ASSIGN_OR_RETURN(const remote::Packed reply, requests_.Await(answer));
    const Value flag = remote::Unpack(reply).value_or(Value());
    return flag.kind() == Value::Kind::kBool && flag.bool_value();
  }

  absl::Status Transfer(const Fill& fill) {
    std::deque<Answer> writes;
    const auto await_writes = [&](size_t leave) -> absl::Status {
      for (; writes.size() > leave; writes.pop_front()) {
        SW_ASSIGN_OR_RETURN(const bool crowded, AwaitYes(writes.front()));
        const Core::Section section(core_);
        core_.refills().holds_steps |= crowded;
      }
      return absl::OkStatus();
    };
    SW_RETURN_IF_ERROR(ReadPieces(core_, requests_, *fill.source, fill.shard, /*digest=*/false,
                                  [&](remote::Packed piece, const Value& /*unpacked*/) {
                                    SW_ASSIGN_OR_RETURN(
                                        Answer write,
                                        Send(fill, wire::Request::WRITE_COPY, std::move(piece)));
                                    writes.push_back(std::move(write));
                                    return await_writes(remote::kCopyWindow);
                                  }));
    SW_RETURN_IF_ERROR(await_writes(0));
    for (absl::Duration pause = kShortestPause;; pause = std::min(2 * pause, kLongestPause)) {
      SW_ASSIGN_OR_RETURN(const Answer answer, Send(fill, wire::Request::CATCH_UP));
      SW_ASSIGN_OR_RETURN(const bool current, AwaitYes(answer));
      if (current) return absl::OkStatus();
      SW_RETURN_IF_ERROR(Core::Section(core_).Sleep(pause));
    }
  }

  // Needs the lock.
  void End(const Fill& fill, const absl::Status& status) {
    core_.AssumeLocked();
    Catalog& catalog = core_.catalog();
    const bool filling = catalog.IsFilling(fill.shard, *fill.target);
    if (fill.source == nullptr) core_.log().Delete(*fill.target, fill.shard);
    if (status.ok() && filling) {
      catalog.FinishFill(fill.shard, *fill.target);
      ++core_.refills().finished;
      if (core_.job().exists()) core_.job().RequestRecord();
    } else if (filling) {
      catalog.TakeOut(fill.shard, *fill.target);
    }
    // A server that has failed is not chosen again anyway.
    const auto is_well = [](const Peer* server) { return server == nullptr || server->up(); };
    const bool both_are_well = is_well(fill.source) && is_well(fill.target) &&
                               fill.target->incarnation() == fill.incarnation;
    if (status.ok() || !both_are_well || (fill.source != nullptr && !filling)) return;
    // Steps take memory at both ends, for the snapshot and for the backlog.
    if (absl::IsResourceExhausted(status) && fill.source != nullptr && !held_throughout_) {
      core_.refills().next_holds = true;
    } else if (core_.placer().OnFillFailed(*fill.target, core_.clock().Now())) {
      (void)std::fprintf(stderr, "shardwise: a copy of a shard could not be made on %s: %s\n",
                         fill.target->name().c_str(), std::string(status.message()).c_str());
    }
  }

  Core& core_;
  ServerRequests requests_;
  bool held_throughout_ = false;
};

}  // namespace

absl::Status ReadPieces(Core& core, ServerRequests& requests, Peer& server, uint64_t shard,
                        bool digest,
                        absl::FunctionRef<absl::Status(remote::Packed, const Value&)> visit) {
  std::deque<Answer> asked;
  for (int64_t next = 0, count = 1; next < count || !asked.empty(); asked.pop_front()) {
    for (; next < count && static_cast<int64_t>(asked.size()) < remote::kCopyWindow; ++next) {
      wire::CopyRead read;
      read.set_shard(shard);
      read.set_piece(next);
      read.set_digest(digest);
      SW_ASSIGN_OR_RETURN(remote::Packed body, remote::PackMessage(read));
      const Core::Section section(core);
      asked.push_back(requests.Ask(server, wire::Request::READ_COPY, std::move(body)));
    }
    SW_ASSIGN_OR_RETURN(remote::Packed packed, requests.Await(asked.front()));
    SW_ASSIGN_OR_RETURN(const Value read, remote::Unpack(packed));
    count = read.items().empty() ? 0 : read.items()[0].int_value();
    if (read.items().size() != 2 ||
        (digest && count > 0 && read.items()[1].kind() != Value::Kind::kString)) {
      return absl::DataLossError("a server's reply has the wrong shape");
    }
    if (count > 0) SW_RETURN_IF_ERROR(visit(std::move(packed), read.items()[1]));
  }
  return absl::OkStatus();
}

void FillCopies(Core& core, const std::vector<Placer::Fill>& fills) {
  Round(core).Run(fills);
  const Core::Section section(core);
  core.refills().running = core.refills().holds_steps = false;
  core.RequestRepair();
}

}  // namespace shardwise::coordinator
