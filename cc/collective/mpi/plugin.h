// The seam between the library and libshardwise_mpi.so, the only code compiled against MPI's
// headers. It is private: the two files ship together, and a plug-in of another version is refused.
#ifndef SHARDWISE_CC_COLLECTIVE_MPI_PLUGIN_H_
#define SHARDWISE_CC_COLLECTIVE_MPI_PLUGIN_H_

#include <cstddef>
#include <cstdint>

namespace shardwise::mpi {

inline constexpr int32_t kPluginVersion = 1;

// The plug-in's own duplicate of a communicator, so that its messages never meet the caller's.
struct Communicator;

// Integers are summed unsigned, which wraps and gives the same bits.
enum class Summand : int32_t { kFloat32, kFloat64, kUint32, kUint64 };

// Functions that return text return null on success, and otherwise a message that lasts until the
// calling thread's next call.
struct Plugin {
  int32_t version;

  // Takes MPI's functions from `library`, a dlopen handle, and initializes MPI unless someone has.
  // In that case it is finalized at exit. Whoever finalizes it, `before_finalize` runs first.
  const char* (*start)(void* library, void (*before_finalize)());

  // Duplicates the MPI_Comm at `address`, or the world if that is null. Collective.
  const char* (*open)(const void* address, Communicator** out, int* rank, int* size);
  void (*close)(Communicator* communicator);

  // Each array has an entry per rank. Sizes are in bytes.
  const char* (*all_to_all)(Communicator* communicator, const char* const* send,
                            const size_t* send_sizes, char* const* receive,
                            const size_t* receive_sizes);
  const char* (*sum)(Communicator* communicator, Summand type, const void* in, void* out,
                     size_t count);
};

// The plug-in exports one of these for each binary interface that it speaks.
using PluginEntry = const Plugin* (*)();
inline constexpr char kStandardAbiEntry[] = "sw_mpi_plugin_standard";
inline constexpr char kMpichAbiEntry[] = "sw_mpi_plugin_mpich";
inline constexpr char kOpenMpiAbiEntry[] = "sw_mpi_plugin_open_mpi";

}  // namespace shardwise::mpi

#endif  // SHARDWISE_CC_COLLECTIVE_MPI_PLUGIN_H_
