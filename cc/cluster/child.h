// The link between a local cluster and one of its processes: an inherited socket. The child writes
// its address on it, and ends itself when the parent's end closes.

#ifndef SHARDWISE_CC_CLUSTER_CHILD_H_
#define SHARDWISE_CC_CLUSTER_CHILD_H_

#include <poll.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace shardwise::cluster {

// The parent's side. One caller at a time.
class Child {
 public:
  // `environment` is "NAME=VALUE" entries over this process's; the last of a name wins. The child
  // leads a process group of its own, so the terminal's Ctrl-C is the parent's to deal with.
  static absl::StatusOr<std::unique_ptr<Child>> Spawn(const std::vector<std::string>& command,
                                                      std::vector<std::string> environment);

  ~Child();  // Ends it.
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  pid_t pid() const { return pid_; }
  // Empty until the child has said.
  std::string address() const;

  // Adds what becomes readable when Update has something to learn.
  void AddPolls(std::vector<pollfd>& polls) const;
  // Reads what the child has said, without blocking. Returns false if it has ended.
  bool Update();

  void Signal(int number) const;
  // Kills its process group, waits for it, and says how it ended: "exited with status 1".
  std::string End();

 private:
  Child() = default;

  pid_t pid_ = 0;
  int socket_ = -1;
  int pidfd_ = -1;  // Where the kernel has them. A grandchild may hold the socket open.
  std::string said_;
};

// The child's side.

bool HasParentCluster();

// Tells the parent where this process serves, and starts the thread that ends it with the parent.
absl::Status ReportToParent(const std::string& address);

}  // namespace shardwise::cluster

#endif  // SHARDWISE_CC_CLUSTER_CHILD_H_
