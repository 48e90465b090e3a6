#ifndef SHARDWISE_CC_COLLECTIVE_MPI_LOADER_H_
#define SHARDWISE_CC_COLLECTIVE_MPI_LOADER_H_

#include <string>

#include "absl/status/statusor.h"
#include "cc/collective/mpi/plugin.h"

namespace shardwise::mpi {

// An MPI library, and the side of the plug-in that speaks its ABI. Both stay loaded for good.
struct Loaded {
  void* library;
  std::string path;
  const Plugin* plugin;
};

// Loads MPI without initializing it. The library is the first of:
//   1. one that the process has already loaded, since two cannot run side by side;
//   2. the file that SHARDWISE_MPI_LIBRARY names, with no fallback;
//   3. the usual names, those of the launcher's family first, each looked for in `folder` (unless
//      empty), in the lib folder of the mpiexec on PATH, and on the system's library path.
// The plug-in is the file that SHARDWISE_MPI_PLUGIN names, or else libshardwise_mpi.so beside this
// code or on the system's library path. FAILED_PRECONDITION says what to install.
absl::StatusOr<Loaded> Load(const std::string& folder);

// FAILED_PRECONDITION if the launcher started several processes, and MPI found each of them alone.
absl::Status CheckWorld(int size, const Loaded& loaded);

}  // namespace shardwise::mpi

#endif  // SHARDWISE_CC_COLLECTIVE_MPI_LOADER_H_
