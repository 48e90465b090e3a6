// Compiled three times: for the standard MPI ABI, for MPICH's older one, and for Open MPI's. An
// MPICH installation has a library for each of the first two, and a process aborts if it
// initializes both. mpi4py loads the older one, so living beside it means sharing that. It needs
// only MPI 3.
//
// Every MPI function is looked up in the library that the caller chose, never linked. The plug-in
// therefore loads without MPI, and cannot bind to a same-named function of the other ABI. It uses
// nothing of the C++ run-time library, so it needs libc alone.
#include "cc/collective/mpi/plugin.h"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "cc/base/fork.h"

#if defined(SHARDWISE_MPICH_ABI)
#define MPICH_SKIP_MPICXX
#include "mpi.h"
#define SHARDWISE_PLUGIN_ENTRY sw_mpi_plugin_mpich
#elif defined(SHARDWISE_OPEN_MPI_ABI)
#define OMPI_SKIP_MPICXX
#include "openmpi/mpi.h"
#define SHARDWISE_PLUGIN_ENTRY sw_mpi_plugin_open_mpi
// Its constants are the addresses of its variables, so they too are looked up, once each.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, name)        \
  ([] {                                           \
    static void* const address = Variable(#name); \
    return static_cast<type>(address);            \
  }())
#else
#include "mpi_abi.h"
#define SHARDWISE_PLUGIN_ENTRY sw_mpi_plugin_standard
#endif

#define SHARDWISE_MPI_FUNCTIONS(X) \
  X(Allreduce)                     \
  X(Comm_create_keyval)            \
  X(Comm_dup)                      \
  X(Comm_free)                     \
  X(Comm_rank)                     \
  X(Comm_set_attr)                 \
  X(Comm_set_errhandler)           \
  X(Comm_size)                     \
  X(Comm_test_inter)               \
  X(Error_string)                  \
  X(Finalize)                      \
  X(Finalized)                     \
  X(Ialltoallw)                    \
  X(Init_thread)                   \
  X(Initialized)                   \
  X(Is_thread_main)                \
  X(Query_thread)                  \
  X(Test)                          \
  X(Type_commit)                   \
  X(Type_create_hindexed)          \
  X(Type_free)

namespace shardwise::mpi {
namespace {

constexpr size_t kBlock = size_t{1} << 30;  // A count that fits an int.

// A communicator and its scratch arrays, in one allocation. The caller serializes its use.
struct Duplicate {
  MPI_Comm comm;
  int size;
  // For sending, then for receiving: 2 * size of each.
  MPI_Datatype* types;
  int* counts;
  int* displacements;
};

struct Functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name being declared.
#define SHARDWISE_DECLARE(name) decltype(&MPI_##name) name;
  SHARDWISE_MPI_FUNCTIONS(SHARDWISE_DECLARE)
#undef SHARDWISE_DECLARE
};

Functions api;
void* mpi_library;
const ForkWatch fork_watch;  // A child has MPI's state, but no place in the job.
void (*finalize_hook)();
int thread_level;  // What MPI provides, whoever initialized it.

// A program that is linked to MPI may hold the variable itself, and then MPI uses that copy.
[[maybe_unused]] void* Variable(const char* name) {
  void* const in_program = dlsym(RTLD_DEFAULT, name);
  return in_program != nullptr ? in_program : dlsym(mpi_library, name);
}

const char* Describe(int code) {
  if (code == MPI_SUCCESS) return nullptr;
  thread_local char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  return api.Error_string(code, text, &length) == MPI_SUCCESS ? text : "unknown MPI error";
}

const char* CheckRunning() {
  if (fork_watch.forked()) return "MPI cannot be used in a forked process";
  int finalized = 0;
  api.Finalized(&finalized);
  return finalized != 0 ? "MPI has already been finalized" : nullptr;
}

// Whether this thread may call MPI, given that other threads may from `level` on.
bool MayCall(int level) {
  int is_main = 0;
  return thread_level >= level || (api.Is_thread_main(&is_main) == MPI_SUCCESS && is_main != 0);
}

const char* CheckUsable() {
  if (const char* error = CheckRunning()) return error;
  if (MayCall(MPI_THREAD_SERIALIZED)) return nullptr;
  return "MPI was initialized for one thread, and this is another; call from that thread, or "
         "initialize MPI with MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE";
}

void FinalizeAtExit() {
  if (CheckRunning() == nullptr) api.Finalize();
}

int CopyNothing(MPI_Comm /*comm*/, int /*key*/, void* /*state*/, void* /*value*/, void* /*copy*/,
                int* is_copied) {
  *is_copied = 0;
  return MPI_SUCCESS;
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, while MPI still works.
int OnSelfDeleted(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
  finalize_hook();
  return MPI_SUCCESS;
}

const char* Start(void* library, void (*before_finalize)()) {
#define SHARDWISE_LOOK_UP(name)                                                  \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, "MPI_" #name)); \
  if (api.name == nullptr) return "it lacks MPI_" #name ", so it is older than MPI 3";
  SHARDWISE_MPI_FUNCTIONS(SHARDWISE_LOOK_UP)
#undef SHARDWISE_LOOK_UP
  mpi_library = library;
  finalize_hook = before_finalize;
  if (const char* error = CheckRunning()) return error;

  int initialized = 0;
  api.Initialized(&initialized);
  if (initialized == 0) {
    int provided = 0;
    const int code = api.Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    if (code != MPI_SUCCESS) return Describe(code);
    if (std::atexit(FinalizeAtExit) != 0) return "cannot arrange to finalize MPI at exit";
  }
  api.Query_thread(&thread_level);
  if (const char* error = CheckUsable()) return error;
  int key = 0;
  const int code = api.Comm_create_keyval(CopyNothing, OnSelfDeleted, &key, nullptr);
  return Describe(code != MPI_SUCCESS ? code : api.Comm_set_attr(MPI_COMM_SELF, key, nullptr));
}

const char* Open(const void* address, Communicator** out, int* rank, int* size) {
  if (const char* error = CheckUsable()) return error;
  MPI_Comm original = address == nullptr ? MPI_COMM_WORLD : *static_cast<const MPI_Comm*>(address);
  if (original == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";
  int is_inter = 0;
  if (const char* error = Describe(api.Comm_test_inter(original, &is_inter))) return error;
  if (is_inter != 0) return "the communicator is an intercommunicator; merge it first";

  MPI_Comm comm = MPI_COMM_NULL;
  if (const char* error = Describe(api.Comm_dup(original, &comm))) return error;
  api.Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  api.Comm_rank(comm, rank);
  api.Comm_size(comm, size);

  const auto ranks = static_cast<size_t>(*size);
  constexpr size_t kPerRank = 2 * (sizeof(MPI_Datatype[1]) + 2 * sizeof(int));
  auto* duplicate = static_cast<Duplicate*>(std::malloc(sizeof(Duplicate) + ranks * kPerRank));
  if (duplicate == nullptr) {
    api.Comm_free(&comm);
    return "out of memory";
  }
  duplicate->comm = comm;
  duplicate->size = *size;
  duplicate->types = reinterpret_cast<MPI_Datatype*>(duplicate + 1);
  duplicate->counts = reinterpret_cast<int*>(duplicate->types + 2 * ranks);
  duplicate->displacements = duplicate->counts + 2 * ranks;
  *out = reinterpret_cast<Communicator*>(duplicate);
  return nullptr;
}

void Close(Communicator* communicator) {
  auto* duplicate = reinterpret_cast<Duplicate*>(communicator);
  // A finalizer may run on any thread at any time. Where MPI forbids that, MPI_Finalize frees it.
  if (CheckRunning() == nullptr && MayCall(MPI_THREAD_MULTIPLE)) api.Comm_free(&duplicate->comm);
  std::free(duplicate);
}

// MPI 3 counts in ints. This type reaches bytes that are too far off for one, or too many.
int MakeFarType(size_t offset, size_t size, MPI_Datatype* type) {
  constexpr size_t kMostBlocks = 1024;
  if (size > kMostBlocks * kBlock) return MPI_ERR_COUNT;
  int lengths[kMostBlocks];
  MPI_Aint starts[kMostBlocks];
  int blocks = 0;
  for (size_t done = 0; done < size; done += kBlock, ++blocks) {
    lengths[blocks] = static_cast<int>(std::min(kBlock, size - done));
    starts[blocks] = static_cast<MPI_Aint>(offset + done);
  }
  const int code = api.Type_create_hindexed(blocks, lengths, starts, MPI_BYTE, type);
  return code != MPI_SUCCESS ? code : api.Type_commit(type);
}

// Unrelated buffers, one for each rank, as MPI wants them: at displacements from one base.
struct Side {
  // `first` is the place of this side in the arrays of `scratch`.
  Side(const Duplicate& scratch, int first, const char* const* buffers, const size_t* sizes)
      : ranks(scratch.size),
        types(scratch.types + first),
        counts(scratch.counts + first),
        displacements(scratch.displacements + first) {
    const auto address = [](const char* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
    for (int r = 0; r < ranks; ++r) {
      if (sizes[r] > 0 && (bytes == 0 || address(buffers[r]) < address(base))) base = buffers[r];
      bytes += sizes[r];
    }
    for (int r = 0; r < ranks; ++r) {
      const size_t offset = sizes[r] > 0 ? address(buffers[r]) - address(base) : 0;
      const bool is_near = offset + sizes[r] <= INT_MAX;
      types[r] = MPI_BYTE;
      counts[r] = is_near ? static_cast<int>(sizes[r]) : 1;
      displacements[r] = is_near ? static_cast<int>(offset) : 0;
      if (!is_near && code == MPI_SUCCESS) code = MakeFarType(offset, sizes[r], &types[r]);
    }
  }

  ~Side() {
    for (int r = 0; r < ranks; ++r) {
      if (types[r] != MPI_BYTE) api.Type_free(&types[r]);
    }
  }

  const int ranks;
  MPI_Datatype* const types;
  int* const counts;
  int* const displacements;
  char nothing = 0;  // The two sides need different bases, even with no bytes.
  const char* base = &nothing;
  size_t bytes = 0;
  int code = MPI_SUCCESS;
};

// MPI's own wait spins, which starves the awaited rank when there are more ranks than cores. This
// one yields. Polling is what moves data, so it sleeps only if there is next to none to move.
const char* Wait(MPI_Request* request, bool may_sleep) {
  constexpr int kPollsBeforeSleeping = 20'000;
  constexpr useconds_t kSleepMicroseconds = 200;
  for (int polls = 0;;) {
    int done = 0;
    if (const char* error = Describe(api.Test(request, &done, MPI_STATUS_IGNORE))) return error;
    if (done != 0) return nullptr;
    if (polls == kPollsBeforeSleeping) {
      usleep(kSleepMicroseconds);
    } else {
      polls += may_sleep ? 1 : 0;
      sched_yield();
    }
  }
}

const char* AllToAll(Communicator* communicator, const char* const* send, const size_t* send_sizes,
                     char* const* receive, const size_t* receive_sizes) {
  constexpr size_t kSmallBytesPerRank = 256;
  if (const char* error = CheckUsable()) return error;
  const Duplicate& d = *reinterpret_cast<Duplicate*>(communicator);
  const Side from(d, 0, send, send_sizes);
  const Side to(d, d.size, receive, receive_sizes);
  if (const char* error = Describe(from.code != MPI_SUCCESS ? from.code : to.code)) return error;
  MPI_Request request = MPI_REQUEST_NULL;
  const int code = api.Ialltoallw(from.base, from.counts, from.displacements, from.types,
                                  const_cast<char*>(to.base), to.counts, to.displacements, to.types,
                                  d.comm, &request);
  if (code != MPI_SUCCESS) return Describe(code);
  return Wait(&request, from.bytes + to.bytes <= kSmallBytesPerRank * static_cast<size_t>(d.size));
}

const char* Sum(Communicator* communicator, Summand type, const void* in, void* out, size_t count) {
  if (const char* error = CheckUsable()) return error;
  const MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_UINT32_T, MPI_UINT64_T};
  const size_t width = type == Summand::kFloat32 || type == Summand::kUint32 ? 4 : 8;
  int code = MPI_SUCCESS;
  for (size_t done = 0; done < count && code == MPI_SUCCESS; done += kBlock) {
    code = api.Allreduce(
        in == out ? MPI_IN_PLACE : static_cast<const char*>(in) + done * width,
        static_cast<char*>(out) + done * width, static_cast<int>(std::min(kBlock, count - done)),
        types[static_cast<int>(type)], MPI_SUM, reinterpret_cast<Duplicate*>(communicator)->comm);
  }
  return Describe(code);
}

constexpr Plugin kPlugin = {kPluginVersion, Start, Open, Close, AllToAll, Sum};

}  // namespace

extern "C" __attribute__((visibility("default"))) const Plugin* SHARDWISE_PLUGIN_ENTRY() {
  return &kPlugin;
}

}  // namespace shardwise::mpi
