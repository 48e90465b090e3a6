#ifndef SHARDWISE_CC_COLLECTIVE_THREAD_GROUP_H_
#define SHARDWISE_CC_COLLECTIVE_THREAD_GROUP_H_

#include <functional>
#include <memory>

#include "cc/collective/group.h"

namespace shardwise {

// Runs `body` on `size` threads, each as one rank of a new in-process group, and waits for all.
// This is how code written for many processes is tested in one. It is stricter than MPI: lengths
// on which two ranks disagree are INTERNAL, and waiting for a rank whose `body` has returned is
// UNAVAILABLE.
//
//   RunOnThreadGroup(4, [](const std::shared_ptr<Group>& group) {
//     EXPECT_TRUE(group->Agree("hello").ok());
//   });
void RunOnThreadGroup(int size, const std::function<void(const std::shared_ptr<Group>&)>& body);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_THREAD_GROUP_H_
