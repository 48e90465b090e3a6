#ifndef SHARDWISE_CC_COLLECTIVE_MPI_MPI_GROUP_H_
#define SHARDWISE_CC_COLLECTIVE_MPI_MPI_GROUP_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "cc/collective/group.h"

namespace shardwise {

// The group of all ranks of this MPI job: the same object on every call, of which the first is
// collective. Loads MPI (see mpi::Load, which gets `library_folder`), and initializes it unless
// the program has. When a rank exits or finalizes MPI, operations that wait for it fail with
// UNAVAILABLE. Without a launcher the process is a job of one rank.
absl::StatusOr<std::shared_ptr<Group>> MpiWorld(const std::string& library_folder = "");

// A new group of the ranks of the MPI_Comm at `address`. Collective over them. The communicator is
// duplicated, so the caller may go on using it, or free it.
absl::StatusOr<std::shared_ptr<Group>> MpiGroupFromCommunicator(const void* address);

}  // namespace shardwise

#endif  // SHARDWISE_CC_COLLECTIVE_MPI_MPI_GROUP_H_
