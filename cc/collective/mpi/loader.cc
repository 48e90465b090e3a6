#include "cc/collective/mpi/loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"

namespace shardwise::mpi {
namespace {

namespace fs = std::filesystem;

constexpr char kPluginFile[] = "libshardwise_mpi.so";
constexpr char kStandardLibrary[] = "libmpi_abi.so.1";
constexpr char kMpichLibrary[] = "libmpi.so.12";
constexpr char kDebianMpichLibrary[] = "libmpich.so.12";
constexpr char kOpenMpiLibrary[] = "libmpi.so.40";
constexpr char kProbe[] = "MPI_Init_thread";
constexpr char kInstallAdvice[] =
    "Install MPICH (`pip install mpich`) or Open MPI, or set SHARDWISE_MPI_LIBRARY to the path of "
    "your MPI's library";
constexpr char kSrunAdvice[] =
    "give srun the option --mpi=pmi2 for MPICH, or --mpi=pmix for Open MPI (`srun --mpi=list` "
    "shows what it has)";

std::string Environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any.
  return value == nullptr ? "" : value;
}

bool IsSet(const char* name) { return !Environment(name).empty(); }

// Open MPI's mpirun, and srun with --mpi=pmix, speak PMIx. MPICH's mpiexec and --mpi=pmi2 speak
// PMI.
std::vector<const char*> LibraryNames() {
  if (IsSet("OMPI_COMM_WORLD_SIZE")) return {kOpenMpiLibrary, kStandardLibrary};
  if (IsSet("PMIX_RANK"))
    return {kStandardLibrary, kMpichLibrary, kOpenMpiLibrary, kDebianMpichLibrary};
  return {kStandardLibrary, kMpichLibrary, kDebianMpichLibrary, kOpenMpiLibrary};
}

std::string FileOf(const void* code) {
  Dl_info info{};
  return dladdr(code, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

// Opens the first of `files` that loads. The error says why those that exist would not.
absl::StatusOr<void*> OpenFirst(const std::vector<std::string>& files, absl::string_view what,
                                absl::string_view advice) {
  std::string reasons;
  for (const std::string& file : files) {
    if (void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
    if (files.size() == 1 || access(file.c_str(), F_OK) == 0) {
      absl::StrAppend(&reasons, " (", reason, ")");
    }
  }
  return absl::FailedPreconditionError(absl::StrCat("cannot load ", what, reasons, ". ", advice));
}

void* AlreadyLoaded() {
  void* program = dlopen(nullptr, RTLD_NOW);
  if (dlsym(program, kProbe) != nullptr) return program;
  for (const char* name : {kStandardLibrary, kMpichLibrary, kDebianMpichLibrary, kOpenMpiLibrary}) {
    if (void* handle = dlopen(name, RTLD_NOW | RTLD_NOLOAD)) return handle;
  }
  return nullptr;
}

// The lib folder of the installation whose mpiexec would run, or empty.
fs::path LauncherLibraries() {
  const std::vector<std::string> folders =
      absl::StrSplit(Environment("PATH"), ':', absl::SkipEmpty());
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::path launcher = fs::canonical(fs::path(folder) / "mpiexec", error);
    if (!error) return launcher.parent_path().parent_path() / "lib";
  }
  return {};
}

absl::StatusOr<void*> OpenLibrary(const std::string& folder) {
  if (void* library = AlreadyLoaded()) return library;
  std::vector<std::string> files;
  if (std::string chosen = Environment("SHARDWISE_MPI_LIBRARY"); !chosen.empty()) {
    files.push_back(std::move(chosen));
  } else {
    const fs::path places[] = {folder, LauncherLibraries()};
    for (const char* name : LibraryNames()) {
      for (const fs::path& place : places) {
        if (!place.empty()) files.push_back(place / name);
      }
      files.emplace_back(name);
    }
  }
  return OpenFirst(files, "an MPI library", kInstallAdvice);
}

// The plug-in's entry point for `library`. A wrong ABI would crash, so an unknown one is refused.
absl::StatusOr<const char*> EntryFor(void* library, absl::string_view path) {
  using AbiVersion = int (*)(int*, int*);
  if (const auto version = reinterpret_cast<AbiVersion>(dlsym(library, "MPI_Abi_get_version"))) {
    int major = 0;
    int minor = 0;
    if (version(&major, &minor) == 0 && major == 1) return kStandardAbiEntry;
  }
  // MPI_COMM_DUP_FN expands to this name in MPICH's header, so its whole family exports it.
  if (dlsym(library, "MPIR_Dup_fn") != nullptr) return kMpichAbiEntry;
  if (dlsym(library, "ompi_mpi_comm_world") == nullptr) {
    return FailedPrecondition(path, " has none of the standard MPI ABI, MPICH's and Open MPI's. ",
                              kInstallAdvice);
  }
  // Open MPI 4, which has ORTE, ends a process that srun started without PMI, even a lone one.
  int is_running = 0;
  reinterpret_cast<int (*)(int*)>(dlsym(library, "MPI_Initialized"))(&is_running);
  if (is_running == 0 && dlsym(library, "orte_process_info") != nullptr &&
      IsSet("SLURM_STEP_NUM_TASKS") && !IsSet("PMIX_RANK") && !IsSet("PMI_RANK")) {
    return FailedPrecondition("Open MPI 4 cannot start under this srun; ", kSrunAdvice);
  }
  return kOpenMpiAbiEntry;
}

absl::StatusOr<const Plugin*> OpenPlugin(const char* entry_name) {
  std::vector<std::string> files;
  if (std::string chosen = Environment("SHARDWISE_MPI_PLUGIN"); !chosen.empty()) {
    files.push_back(std::move(chosen));
  } else {
    // In a program linked statically, this code is in bin, and the plug-in in lib.
    const fs::path here = fs::path(FileOf(reinterpret_cast<void*>(&OpenPlugin))).parent_path();
    if (!here.empty()) files = {here / kPluginFile, here / ".." / "lib" / kPluginFile};
    files.emplace_back(kPluginFile);
  }
  constexpr char kAdvice[] =
      "Keep the libshardwise_mpi.so of this release beside libshardwise.so, or set "
      "SHARDWISE_MPI_PLUGIN to its path";
  SW_ASSIGN_OR_RETURN(void* handle, OpenFirst(files, "the MPI plug-in", kAdvice));
  const auto entry = reinterpret_cast<PluginEntry>(dlsym(handle, entry_name));
  if (entry == nullptr || entry()->version != kPluginVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the MPI plug-in does not match this library. ", kAdvice));
  }
  return entry();
}

}  // namespace

absl::StatusOr<Loaded> Load(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(void* library, OpenLibrary(folder));
  const void* probe = dlsym(library, kProbe);
  if (probe == nullptr) {
    dlclose(library);
    return absl::FailedPreconditionError(
        absl::StrCat("the file chosen as the MPI library has no ", kProbe, ". ", kInstallAdvice));
  }
  std::string path = FileOf(probe);
  SW_ASSIGN_OR_RETURN(const char* entry, EntryFor(library, path));
  SW_ASSIGN_OR_RETURN(const Plugin* plugin, OpenPlugin(entry));
  return Loaded{library, std::move(path), plugin};
}

absl::Status CheckWorld(int size, const Loaded& loaded) {
  // An mpiexec inside a Slurm step inherits its variables, so Slurm's is last.
  const std::string names[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
  for (const std::string& name : names) {
    const std::string started = Environment(name.c_str());
    if (started.empty()) continue;
    if (size > 1 || started == "1") break;
    const bool is_srun = Environment("SLURM_STEP_NUM_TASKS") == started;
    return FailedPrecondition(
        "the launcher started ", started, " processes (", name, "), but ", loaded.path,
        " finds each of them alone; ", is_srun ? kSrunAdvice : "use the mpiexec of that MPI",
        ", or set SHARDWISE_MPI_LIBRARY to the library that fits the launcher");
  }
  return absl::OkStatus();
}

}  // namespace shardwise::mpi
