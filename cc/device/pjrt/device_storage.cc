#include "cc/device/pjrt/device_storage.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/device/pjrt/lowering.h"
#include "cc/layout/mesh/device_name.h"

namespace shardwise::pjrt {
namespace {

// The cache has two generations of this many programs, and drops the older when the newer is full.
constexpr size_t kProgramsPerGeneration = 512;

// A download. Its memory is never freed while the plug-in may still write to it.
class Download {
 public:
  Download(const Client& client, Tensor out) : client_(client), out_(std::move(out)) {}
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download() { client_.Await(event_).IgnoreError(); }

  absl::Status Start(Buffer source) {
    source_ = std::move(source);
    SW_ASSIGN_OR_RETURN(event_, client_.StartDownload(source_, out_));
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Wait() {
    SW_RETURN_IF_ERROR(client_.Await(std::exchange(event_, nullptr)));
    return out_;
  }

 private:
  const Client& client_;
  const Tensor out_;
  Buffer source_;
  Event event_;
};

}  // namespace

DeviceBackend::DeviceBackend(std::unique_ptr<Client> client, const std::string& device_type)
    : client_(std::move(client)) {
  DeviceName name;
  name.type = device_type;
  while (names_.size() < client_->devices().size()) {
    name.index = static_cast<int64_t>(names_.size());
    names_.push_back(name.Canonical().ToString());
  }
}

absl::StatusOr<PJRT_Device*> DeviceBackend::FindDevice(const std::string& name) const {
  const auto found = std::find(names_.begin(), names_.end(), name);
  if (found != names_.end()) return client_->devices()[found - names_.begin()];
  return Error(absl::StatusCode::kNotFound, "there is no ", name, "; the plug-in's last device is ",
               names_.back());
}

absl::StatusOr<Executable> DeviceBackend::Compiled(const std::string& code) {
  std::unique_lock lock(cache_mutex_);
  if (const auto found = recent_.find(code); found != recent_.end()) return found->second;
  Executable executable;
  if (const auto found = older_.find(code); found != older_.end()) {
    executable = found->second;
  } else {
    lock.unlock();
    SW_ASSIGN_OR_RETURN(executable, client_->Compile(code, {}, /*partitioned=*/false));
    lock.lock();
  }
  if (recent_.size() >= kProgramsPerGeneration) older_ = std::exchange(recent_, {});
  return recent_.emplace(code, std::move(executable)).first->second;
}

absl::StatusOr<std::vector<std::shared_ptr<Storage>>> DeviceBackend::Place(
    absl::Span<const Placement> placements) {
  std::vector<Tensor> tensors;
  std::vector<PJRT_Device*> devices;
  for (const Placement& placement : placements) {
    tensors.push_back(placement.tensor);
    SW_ASSIGN_OR_RETURN(devices.emplace_back(), FindDevice(placement.device));
  }
  SW_ASSIGN_OR_RETURN(std::vector<Buffer> buffers, client_->Upload(tensors, devices));
  std::vector<std::shared_ptr<Storage>> storages;
  for (size_t i = 0; i < buffers.size(); ++i) {
    storages.push_back(std::make_shared<DeviceStorage>(
        *this, tensors[i].spec(), placements[i].device, devices[i], std::move(buffers[i])));
  }
  return storages;
}

DeviceStorage::DeviceStorage(DeviceBackend& backend, const TensorSpec& spec,
                             std::string device_name, PJRT_Device* device, Buffer buffer)
    : Storage(spec.dtype, spec.shape, std::move(device_name)),
      backend_(backend),
      device_(device),
      buffer_(std::move(buffer)) {}

OpResult DeviceStorage::Run(const Scope& scope, const Operation& operation) {
  return Start(scope, operation)();
}

Storage::Pending DeviceStorage::Start(const Scope& /*scope*/, const Operation& operation) {
  absl::StatusOr<Pending> pending = Launch(operation);
  if (pending.ok()) return *std::move(pending);
  return [status = pending.status()] { return status; };
}

absl::StatusOr<Storage::Pending> DeviceStorage::Launch(const Operation& operation) {
  // All that can be done before touching the buffer.
  const Client& client = backend_.client();
  PreparedOperation prepared;
  SW_RETURN_IF_ERROR(PrepareOperation(dtype(), shape(), operation, prepared));
  SW_ASSIGN_OR_RETURN(Lowered lowered, Lower({dtype(), shape()}, prepared));
  Executable program;
  if (!lowered.program.empty()) {
    SW_ASSIGN_OR_RETURN(program, backend_.Compiled(lowered.program));
  }
  SW_ASSIGN_OR_RETURN(
      std::vector<Buffer> arguments,
      client.Upload(lowered.operands, std::vector<PJRT_Device*>(lowered.operands.size(), device_)));
  if (prepared.read_back) lowered.download = shape();
  std::shared_ptr<Download> download;
  if (lowered.download.has_value()) {
    SW_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(dtype(), *lowered.download));
    download = std::make_shared<Download>(client, std::move(out));
  }

  const std::lock_guard lock(mutex_);
  Buffer result = arguments.empty() ? buffer_ : arguments[0];
  Event done;
  if (program != nullptr) {
    arguments.insert(arguments.begin(), buffer_);
    SW_ASSIGN_OR_RETURN(const auto launched, client.Launch(program, {arguments}, 1, device_));
    result = launched[0].results[0];
    done = launched[0].done;
  }
  if (prepared.info->writes) buffer_ = result;
  if (download != nullptr) SW_RETURN_IF_ERROR(download->Start(result));

  return [&client, program, done, download, finish = std::move(lowered.finish)]() -> OpResult {
    SW_RETURN_IF_ERROR(client.Await(done));
    Tensor fetched;
    if (download != nullptr) {
      SW_ASSIGN_OR_RETURN(fetched, download->Wait());
    }
    if (finish) return finish(fetched);
    if (download == nullptr) return std::nullopt;
    return fetched;
  };
}

}  // namespace shardwise::pjrt
