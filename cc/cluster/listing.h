// How `shardwise status` finds the local clusters of this user, and their tokens.
//
// The process that owns one keeps them in a file without a path, which others open through /proc.
// So the file ends with that process, and only those can read it who can read its servers' token
// from their environment anyway.

#ifndef SHARDWISE_CC_CLUSTER_LISTING_H_
#define SHARDWISE_CC_CLUSTER_LISTING_H_

#include <string>
#include <utility>
#include <vector>

#include "cc/rpc/cluster.h"

namespace shardwise::cluster {

// A cluster is listed from the first Update until this is destroyed. If the system refuses, it just
// cannot be found. Not thread-safe.
class Listing {
 public:
  explicit Listing(std::string token) : token_(std::move(token)) {}
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing();

  void Update(const std::vector<rpc::Member>& members) noexcept;

 private:
  const std::string token_;
  int descriptor_ = -1;
  size_t size_ = 0;
};

struct ListedCluster {
  int pid = 0;
  std::string token;
  std::vector<std::string> addresses;  // Not empty.
};

// Those that have a member, and share this process's user and network.
std::vector<ListedCluster> FindLocalClusters();

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_LISTING_H_
