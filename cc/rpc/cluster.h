// Who is in a cluster and how to reach them. Whatever places the processes keeps this up to date,
// and a coordinator watches it.
//
//   auto cluster = std::make_shared<Cluster>(transport);
//   cluster->Set({Role::kWorker, "worker:0", "127.0.0.1:7000"});

#ifndef SHARDWISE_CC_RPC_CLUSTER_H_
#define SHARDWISE_CC_RPC_CLUSTER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cc/rpc/transport.h"

namespace shardwise::rpc {

enum class Role : uint8_t { kWorker, kParameterServer };

struct Member {
  Role role = Role::kWorker;
  // Unique in the cluster and kept through restarts, such as "worker:0" or "ps:1".
  std::string name;
  // "host:port", or empty while the member is expected but has no address, as when it is starting.
  std::string address;
  // It gets no more work, and stays a member only until it has handed over what it holds.
  bool leaving = false;
};

// Thread-safe. A launcher may derive from it, so that a coordinator keeps the processes alive.
class Cluster {
 public:
  // Gets all members, in the order that they joined. Calls never overlap. It must not block, nor
  // call this cluster.
  using Watcher = std::function<void(const std::vector<Member>&)>;
  // Waits, briefly, until the named member has been told that it is leaving, and has answered.
  using LeaveWaiter = std::function<void(const std::string& name)>;

  explicit Cluster(std::shared_ptr<Transport> transport);
  virtual ~Cluster() = default;

  const std::shared_ptr<Transport>& transport() const { return transport_; }
  std::vector<Member> members() const;

  // Adds a member, or gives the one of that name a new address.
  void Set(Member member);
  // Marks a member as leaving, and waits for the watchers to stop it from starting anything new.
  void Retire(const std::string& name);
  // Removes a member for good. Returns whether there was one of that name.
  bool Remove(const std::string& name);

  // Tells the watchers that no member will ever serve again. A watcher may call `ended`.
  void End();
  bool ended() const { return ended_; }

  // Calls `watcher` now and after each change, until Unwatch with the returned number has returned.
  int64_t Watch(Watcher watcher, LeaveWaiter await_leave = nullptr);
  void Unwatch(int64_t watch);

 private:
  std::vector<Member>::iterator Find(const std::string& name);
  void Announce();

  const std::shared_ptr<Transport> transport_;
  mutable std::mutex mutex_;
  std::vector<Member> members_;
  std::map<int64_t, std::pair<Watcher, LeaveWaiter>> watchers_;
  int64_t last_watch_ = 0;
  std::atomic<bool> ended_{false};
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_CLUSTER_H_
