// ClusterCoordinator::Once: a function that runs here, as one attempt.

#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "cc/base/status.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/home.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/server_requests.h"

namespace shardwise {
namespace coordinator {
namespace {

// Stages the writes of a scope, and lets its reads see them. The attempt begins with the first
// write, so a restore before that does not cancel it. The coordinator's lock guards it.
class OwnAttempt final : public remote::Router {
 public:
  explicit OwnAttempt(CorePtr core) : core_(std::move(core)) {}

  std::vector<Storage::Pending> Start(absl::Span<const Part> parts) override {
    const remote::RemoteStorage& first = *parts[0].storage;
    const bool writes = parts[0].operation->writes();
    if (first.home() != nullptr &&
        (first.id().session != core_->session() || (!writes && !HasBegun()))) {
      return first.home()->Start(parts);
    }
    const absl::StatusOr<std::vector<remote::Packed>> replies = Run(parts);
    if (!replies.ok()) return remote::Resolved(parts, replies.status());
    std::vector<Storage::Pending> started;
    for (size_t i = 0; i < (writes ? 1 : parts.size()); ++i) {
      started.emplace_back([reply = (*replies)[i]] { return remote::ToOpResult(reply); });
    }
    return started;
  }

  // Commits it, if `outcome` is OK. False if it has to run again.
  absl::StatusOr<bool> Finish(absl::Status outcome, uint64_t position) {
    Core& core = *core_;
    Core::Section section(core);
    CommitLog& log = core.log();
    finished_ = true;
    outcome.Update(doom_);
    if (outcome.ok()) {
      outcome = section.Await(
          [&checkpointer = core.checkpointer()] { return !checkpointer.holds_this_thread(); });
    }
    SW_RETURN_IF_ERROR(core.ended());
    if (attempt_ == 0) Begin();
    if (log.rewinds() != rewinds_) {
      outcome = absl::CancelledError("the function's writes were cancelled by a restore");
    } else if (log.placement_changed_since(attempt_) && !absl::IsCancelled(outcome)) {
      log.Drop(attempt_, servers_);
      return false;
    }
    const CommitLog::Attempt attempt{attempt_, servers_, nullptr, {}, position};
    const auto applied = std::make_shared<std::optional<absl::Status>>();
    if (outcome.ok())
      outcome = log.Commit(attempt, [applied](const auto& status) { *applied = status; });
    if (!outcome.ok()) {
      log.Drop(attempt_, servers_);
      return outcome;
    }
    committed_ = true;
    if (!log.ReachesServers(attempt)) return true;
    outcome = section.Await([&] { return applied->has_value(); });
    SW_RETURN_IF_ERROR(
        Annotate(applied->value_or(outcome), "the function committed, but may not be applied"));
    return true;
  }

  bool HasBegun() const {
    const Core::ReadSection section(*core_);
    return attempt_ != 0;
  }
  bool committed() const { return committed_; }

 private:
  using Answer = ServerRequests::Answer;

  void Begin() {
    Core& core = *core_;
    core.AssumeLocked();
    attempt_ = core.log().Begin();
    rewinds_ = core.log().rewinds();
  }

  // Gives the reply of each part's first copy.
  absl::StatusOr<std::vector<remote::Packed>> Run(absl::Span<const Part> parts) {
    std::vector<remote::Packed> packed;
    for (const Part& part : parts) {
      if (part.storage->home() == nullptr) {
        return FailedPrecondition("this variable can be used only within a scheduled function");
      }
      SW_ASSIGN_OR_RETURN(packed.emplace_back(), remote::PackOperation(*part.operation));
    }
    const bool writes = parts[0].operation->writes();
    Core& core = *core_;
    Core::Section section(core);
    SW_RETURN_IF_ERROR(core.ended());
    if (finished_) return FailedPrecondition("the function of this scope has ended");
    SW_RETURN_IF_ERROR(doom_);
    if (attempt_ == 0) Begin();
    absl::Status status;
    std::vector<std::vector<Answer>> answers(parts.size());
    for (size_t i = 0; i < parts.size() && status.ok(); ++i) {
      const uint64_t id = parts[i].storage->id().number;
      status = core.catalog().Check(id, Catalog::User::kAnyone);
      if (!status.ok()) break;
      for (Peer* server : core.catalog().shard(id).all()) {
        const Answer& answer = answers[i].emplace_back(std::make_shared<Answer::element_type>());
        core.log().Run(*server, id, attempt_, packed[i],
                       [answer](const auto& reply) { *answer = reply; });
        if (!writes) break;
        if (!absl::c_linear_search(servers_, server)) servers_.push_back(server);
      }
      if (writes) leases_.insert(HomeOf(*parts[i].storage).lease());
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      for (const Answer& answer : answers[i]) {
        if (status.ok()) status = section.Await([&] { return answer->has_value(); });
        if (status.ok()) status = (*answer)->status();
      }
      if (!status.ok()) break;
      packed[i] = ***answers[i][0];
      if (packed[i].bytes.empty() && (!writes || parts[i].operation->read_back)) {
        status =
            absl::ResourceExhaustedError("a server had no room to answer a read a second time");
      }
    }
    if (writes || absl::IsUnavailable(status)) doom_.Update(status);
    SW_RETURN_IF_ERROR(status);
    return packed;
  }

  const CorePtr core_;
  uint64_t attempt_ = 0;
  uint64_t rewinds_ = 0;
  std::vector<Peer*> servers_;
  std::set<LeasePtr> leases_;  // Of the shards that it has written.
  absl::Status doom_;          // Why it cannot commit, whatever the function returns.
  bool finished_ = false;
  bool committed_ = false;
};

}  // namespace

absl::Status CheckNotInOnce(absl::string_view action) {
  if (CurrentScope().Find<OwnAttempt>() == nullptr) return absl::OkStatus();
  return FailedPrecondition("the function of a once cannot ", action,
                            ", since that would not commit together with it; do that outside");
}

absl::Status CheckNoWriteInOnce(absl::string_view action) {
  const OwnAttempt* attempt = CurrentScope().Find<OwnAttempt>();
  return attempt != nullptr && attempt->HasBegun() ? CheckNotInOnce(action) : absl::OkStatus();
}

}  // namespace coordinator

absl::StatusOr<bool> ClusterCoordinator::Once(const Scope& scope, const std::string& name,
                                              const Function& function, const Value& args) {
  SW_RETURN_IF_ERROR(CheckArguments(args));
  coordinator::Core& core = *core_;
  coordinator::NameClaim claim(core);
  SW_RETURN_IF_ERROR(claim.Take(name));
  uint64_t position = 0;
  if (!core.options().job.empty()) {
    stored::Position fresh;
    fresh.set_name(name);
    fresh.set_kind(stored::Position::ONCE);
    SW_ASSIGN_OR_RETURN(fresh, AttachPosition(core, fresh, coordinator::Ledger(1, 0)));
    position = fresh.id();
    const coordinator::Core::Section section(core);
    if (core.positions().Remaining(position, 1).empty()) {
      claim.Keep();
      return false;
    }
  }
  while (true) {
    const auto attempt = std::make_shared<coordinator::OwnAttempt>(core_);
    const absl::Status ran =
        CatchAll([&] { return function.Call(scope.With(attempt), args).status(); });
    const absl::StatusOr<bool> ended = attempt->Finish(ran, position);
    if (attempt->committed()) claim.Keep();
    if (!ended.ok() || *ended) return ended;
  }
}

}  // namespace shardwise
