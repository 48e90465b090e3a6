// How the ranks of Slurm or mpiexec find each other: a shared folder with a file for each server.
//
// A server writes its address there, and again after a restart. The coordinator reads the files,
// and removes them when it is done, which tells the servers to end, and so ends the job. It keeps
// changing a file of its own, so that they also end if it dies or never comes.

#ifndef SHARDWISE_CC_CLUSTER_RENDEZVOUS_H_
#define SHARDWISE_CC_CLUSTER_RENDEZVOUS_H_

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "cc/cluster/cluster.h"

namespace shardwise::cluster {

// While the result is held, this process gets SIGTERM if the file is removed, or the coordinator is
// silent for `patience`.
absl::StatusOr<std::shared_ptr<void>> PostAddress(const std::string& folder,
                                                  const std::string& name,
                                                  const std::string& address,
                                                  std::chrono::seconds patience);

// FAILED_PRECONDITION if another coordinator is using the folder.
absl::StatusOr<std::shared_ptr<Cluster>> WatchRendezvous(std::shared_ptr<rpc::Transport> transport,
                                                         const rpc::Credentials& credentials,
                                                         const std::string& folder,
                                                         const std::vector<rpc::Member>& members);

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_RENDEZVOUS_H_
