// The back end of one PJRT client, and arrays in its devices' memory.

#ifndef SHARDWISE_CC_DEVICE_PJRT_DEVICE_STORAGE_H_
#define SHARDWISE_CC_DEVICE_PJRT_DEVICE_STORAGE_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cc/device/backend.h"
#include "cc/device/pjrt/client.h"
#include "cc/device/storage.h"

namespace shardwise::pjrt {

// Must outlive its storages, as a registered back end does.
class DeviceBackend final : public Backend {
 public:
  DeviceBackend(std::unique_ptr<Client> client, const std::string& device_type);

  const Client& client() const { return *client_; }
  const std::vector<std::string>& device_names() const { return names_; }  // Canonical.

  // NOT_FOUND for a canonical name that is not one of those.
  absl::StatusOr<PJRT_Device*> FindDevice(const std::string& name) const;

  // A program that can run on any one device. Recent ones are kept.
  absl::StatusOr<Executable> Compiled(const std::string& code);

  absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Place(
      absl::Span<const Placement> placements) override;
  absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Assemble(
      absl::Span<const Assembly> assemblies) override;  // In assemble.cc.

 private:
  const std::unique_ptr<Client> client_;
  std::vector<std::string> names_;

  std::mutex cache_mutex_;
  std::map<std::string, Executable> recent_;
  std::map<std::string, Executable> older_;
};

// A write launches a program that consumes the buffer, and puts its result in the buffer's place.
// So operations take effect in the order of their launches, and the lock is held only for those.
class DeviceStorage final : public Storage {
 public:
  DeviceStorage(DeviceBackend& backend, const TensorSpec& spec, std::string device_name,
                PJRT_Device* device, Buffer buffer);

  OpResult Run(const Scope& scope, const Operation& operation) override;
  Pending Start(const Scope& scope, const Operation& operation) override;

  const DeviceBackend& backend() const { return backend_; }
  PJRT_Device* pjrt_device() const { return device_; }

  // Hold the mutex from reading the buffer until what uses it has been launched.
  std::mutex& mutex() { return mutex_; }
  Buffer& buffer() { return buffer_; }

 private:
  absl::StatusOr<Pending> Launch(const Operation& operation);

  DeviceBackend& backend_;
  PJRT_Device* const device_;
  std::mutex mutex_;
  Buffer buffer_;
};

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_DEVICE_STORAGE_H_
