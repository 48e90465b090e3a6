#include "cc/cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/rpc/grpc/transport.h"

namespace shardwise::cluster {

const char* RoleName(rpc::Role role) { return role == rpc::Role::kWorker ? "worker" : "ps"; }

std::string MemberName(rpc::Role role, int index) {
  return absl::StrCat(RoleName(role), ":", index);
}

Cluster::Cluster(std::shared_ptr<rpc::Transport> transport, rpc::Credentials credentials)
    : rpc::Cluster(std::move(transport)), credentials_(std::move(credentials)) {
  Watch([this](const std::vector<rpc::Member>& members) {
    const std::lock_guard lock(ready_mutex_);
    ready_ = std::none_of(members.begin(), members.end(),
                          [](const rpc::Member& member) { return member.address.empty(); });
    ready_changed_.notify_all();
  });
}

absl::Status Cluster::SetChecked(rpc::Member member) {
  if (member.name.empty()) return InvalidArgument("a member needs a name, such as 'worker:0'");
  for (const rpc::Member& known : members()) {
    if (known.name == member.name && known.role != member.role) {
      return InvalidArgument("'", known.name, "' is already a ", RoleName(known.role));
    }
  }
  if (!member.address.empty()) {
    SW_ASSIGN_OR_RETURN(const rpc::Address address, rpc::Address::Parse(member.address));
    SW_RETURN_IF_ERROR(rpc::CheckAllowed(credentials_, address));
  }
  Set(std::move(member));
  return absl::OkStatus();
}

absl::StatusOr<bool> Cluster::WaitReady(absl::Duration timeout) {
  std::unique_lock lock(ready_mutex_);
  const absl::Duration century = absl::Hours(24 * 365 * 100);
  ready_changed_.wait_for(lock, absl::ToChronoNanoseconds(std::min(timeout, century)),
                          [this] { return ready_ || !failure_.ok(); });
  if (!failure_.ok()) return failure_;
  return ready_;
}

void Cluster::SetFailure(absl::Status failure) {
  const std::lock_guard lock(ready_mutex_);
  failure_ = std::move(failure);
  ready_changed_.notify_all();
}

std::optional<int> Cluster::Pid(const std::string&) const { return std::nullopt; }

absl::StatusOr<std::string> Cluster::AddMember(rpc::Role role) {
  return FailedPrecondition("only a local cluster starts ",
                            role == rpc::Role::kWorker ? "workers" : "parameter servers",
                            "; start one yourself, and set it as a member");
}

absl::Status Cluster::RemoveMember(const std::string& name) {
  if (Remove(name)) return absl::OkStatus();
  return Error(absl::StatusCode::kNotFound, "the cluster has no member '", name, "'");
}

}  // namespace shardwise::cluster
