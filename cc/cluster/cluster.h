// A cluster of real processes: its members, and whatever starts and ends them.

#ifndef SHARDWISE_CC_CLUSTER_CLUSTER_H_
#define SHARDWISE_CC_CLUSTER_CLUSTER_H_

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cc/rpc/cluster.h"
#include "cc/rpc/grpc/credentials.h"

namespace shardwise::cluster {

// "worker" or "ps", and "worker:0".
const char* RoleName(rpc::Role role);
std::string MemberName(rpc::Role role, int index);

// By itself it is the cluster whose processes the caller manages. Thread-safe.
class Cluster : public rpc::Cluster {
 public:
  Cluster(std::shared_ptr<rpc::Transport> transport, rpc::Credentials credentials);

  // Set, after checking the name, and that the credentials allow the address.
  absl::Status SetChecked(rpc::Member member);

  // Whether every member has an address by the end of `timeout`.
  absl::StatusOr<bool> WaitReady(absl::Duration timeout);

  // The member's process, if it is a running child of this one.
  virtual std::optional<int> Pid(const std::string& name) const;
  // Starts one more process, and gives its name.
  virtual absl::StatusOr<std::string> AddMember(rpc::Role role);
  virtual absl::Status RemoveMember(const std::string& name);
  // Ends whatever processes it manages. A derived destructor must call it.
  virtual void Close() {}

 protected:
  // Makes WaitReady fail, until it is called again with OK.
  void SetFailure(absl::Status failure);

 private:
  const rpc::Credentials credentials_;
  std::mutex ready_mutex_;
  std::condition_variable ready_changed_;
  bool ready_ = false;
  absl::Status failure_;
};

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_CLUSTER_H_
