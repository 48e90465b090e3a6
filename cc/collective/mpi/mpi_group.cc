#include "cc/collective/mpi/mpi_group.h"

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/collective/mpi/loader.h"
#include "cc/collective/mpi/plugin.h"

namespace shardwise {
namespace {

absl::Status EngineStatus(const char* error) {
  if (error == nullptr) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("MPI failed: ", error));
}

std::optional<mpi::Summand> SummandOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return mpi::Summand::kFloat32;
    case DType::kFloat64:
      return mpi::Summand::kFloat64;
    case DType::kInt32:
    case DType::kUint32:
      return mpi::Summand::kUint32;
    case DType::kInt64:
    case DType::kUint64:
      return mpi::Summand::kUint64;
    default:
      return std::nullopt;
  }
}

class MpiGroup final : public Group {
 public:
  static absl::StatusOr<std::shared_ptr<MpiGroup>> Create(const mpi::Plugin& plugin,
                                                          const void* address) {
    mpi::Communicator* communicator = nullptr;
    int rank = 0;
    int size = 0;
    if (const char* error = plugin.open(address, &communicator, &rank, &size)) {
      return absl::FailedPreconditionError(absl::StrCat("cannot make an MPI group: ", error));
    }
    return std::make_shared<MpiGroup>(plugin, communicator, rank, size);
  }

  MpiGroup(const mpi::Plugin& plugin, mpi::Communicator* communicator, int rank, int size)
      : Group(rank, size), plugin_(plugin), communicator_(communicator) {}
  ~MpiGroup() override { plugin_.close(communicator_); }

  bool CanSum(DType dtype) const override { return SummandOf(dtype).has_value(); }

  using Group::Leave;

 private:
  absl::Status DoAllToAll(absl::Span<const ConstBytes> send,
                          absl::Span<const MutableBytes> receive) override {
    const size_t ranks = send.size();
    std::vector<const char*> from(ranks);
    std::vector<char*> to(ranks);
    std::vector<size_t> sizes(2 * ranks);
    for (size_t r = 0; r < ranks; ++r) {
      from[r] = send[r].data();
      to[r] = receive[r].data();
      sizes[r] = send[r].size();
      sizes[ranks + r] = receive[r].size();
    }
    return EngineStatus(
        plugin_.all_to_all(communicator_, from.data(), sizes.data(), to.data(), &sizes[ranks]));
  }

  absl::Status DoSum(DType dtype, const void* in, void* out, size_t count) override {
    const std::optional<mpi::Summand> type = SummandOf(dtype);
    if (!type) return Group::DoSum(dtype, in, out, count);
    return EngineStatus(plugin_.sum(communicator_, *type, in, out, count));
  }

  const mpi::Plugin& plugin_;
  mpi::Communicator* const communicator_;
};

// MPI is one per process, and so is this. Never destroyed: finalization comes late in an exit.
class Runtime {
 public:
  static Runtime& Get() {
    static auto* const runtime = new Runtime;
    return *runtime;
  }

  absl::StatusOr<const mpi::Plugin*> Start(const std::string& folder) {
    const std::lock_guard<std::recursive_mutex> lock(mutex_);
    if (loaded_.plugin != nullptr) return loaded_.plugin;
    SW_ASSIGN_OR_RETURN(const mpi::Loaded loaded, mpi::Load(folder));
    if (const char* error = loaded.plugin->start(loaded.library, &BeforeFinalize)) {
      return absl::FailedPreconditionError(absl::StrCat("cannot use ", loaded.path, ": ", error));
    }
    loaded_ = loaded;
    return loaded.plugin;
  }

  absl::StatusOr<std::shared_ptr<Group>> World(const std::string& folder) {
    const std::lock_guard<std::recursive_mutex> lock(mutex_);
    if (world_ == nullptr) {
      SW_ASSIGN_OR_RETURN(const mpi::Plugin* plugin, Start(folder));
      SW_ASSIGN_OR_RETURN(world_, MpiGroup::Create(*plugin, nullptr));
      leaver_ = world_.get();
    }
    SW_RETURN_IF_ERROR(mpi::CheckWorld(world_->size(), loaded_));
    return world_;
  }

 private:
  // Only the world says farewell. Ranks release other groups at moments of their own, so a
  // farewell there might never be answered.
  static void BeforeFinalize() {
    if (MpiGroup* world = Get().leaver_) world->Leave();
  }

  std::recursive_mutex mutex_;
  mpi::Loaded loaded_{};
  std::shared_ptr<MpiGroup> world_;
  std::atomic<MpiGroup*> leaver_ = nullptr;  // `world_`, for an exit that must not take the lock.
};

}  // namespace

absl::StatusOr<std::shared_ptr<Group>> MpiWorld(const std::string& library_folder) {
  return Runtime::Get().World(library_folder);
}

absl::StatusOr<std::shared_ptr<Group>> MpiGroupFromCommunicator(const void* address) {
  if (address == nullptr) return absl::InvalidArgumentError("the communicator's address is null");
  SW_ASSIGN_OR_RETURN(const mpi::Plugin* plugin, Runtime::Get().Start(""));
  return MpiGroup::Create(*plugin, address);
}

}  // namespace shardwise
