// A PJRT client in C++ terms: owned objects, statuses, and no argument structs.

#ifndef SHARDWISE_CC_DEVICE_PJRT_CLIENT_H_
#define SHARDWISE_CC_DEVICE_PJRT_CLIENT_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/fork.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"

struct PJRT_Api;
struct PJRT_Buffer;
struct PJRT_Client;
struct PJRT_Device;
struct PJRT_Error;
struct PJRT_Event;
struct PJRT_LoadedExecutable;

namespace shardwise::pjrt {

// Each is destroyed with its last copy. Work that has been launched keeps what it needs.
using Buffer = std::shared_ptr<PJRT_Buffer>;
using Event = std::shared_ptr<PJRT_Event>;
using Executable = std::shared_ptr<PJRT_LoadedExecutable>;

// A program's arguments and results, as one device sees them.
struct Signature {
  std::vector<TensorSpec> arguments;
  std::vector<TensorSpec> results;
};

// A launch's results on one device. They can be used at once, and fail later if `done` does.
struct Launched {
  std::vector<Buffer> results;
  Event done;
};

// Thread-safe. It must outlive all that it makes. In a forked child, which lacks the plug-in's
// threads, every call is FAILED_PRECONDITION.
class Client {
 public:
  // FAILED_PRECONDITION if the plug-in speaks another major version, or lacks a function used here.
  static absl::Status CheckApi(const PJRT_Api* api);

  // `options` is none, or a dict of strings, numbers, bools and lists of integers. The first client
  // of a plug-in initializes it.
  static absl::StatusOr<std::unique_ptr<Client>> Create(const PJRT_Api* api, const Value& options);

  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  const std::string& platform() const { return platform_; }
  absl::Span<PJRT_Device* const> devices() const { return devices_; }  // Those of this process.

  // Copies each tensor to its device, all at once, and returns when they have arrived.
  absl::StatusOr<std::vector<Buffer>> Upload(absl::Span<const Tensor> tensors,
                                             absl::Span<PJRT_Device* const> devices) const;
  // Starts a copy into `out`, which is contiguous, and must live until the event has been awaited.
  absl::StatusOr<Event> StartDownload(const Buffer& buffer, const Tensor& out) const;
  // Starts a copy to another device than the buffer's.
  absl::StatusOr<Buffer> StartCopy(const Buffer& buffer, PJRT_Device* device) const;

  absl::Status Await(const Event& event) const;
  absl::Status Await(const Buffer& buffer) const;

  // Compiles StableHLO, as text or bytecode, for `devices`: a replica on each, or if `partitioned`
  // one program over all of them. With no devices it can run on any single one.
  absl::StatusOr<Executable> Compile(absl::string_view code, absl::Span<PJRT_Device* const> devices,
                                     bool partitioned) const;
  absl::StatusOr<Signature> SignatureOf(const Executable& executable) const;

  // Launches with a list of arguments for each of the executable's devices, or for `only_device`.
  // An argument that the program aliases to a result is consumed, unless its index is in `kept`.
  absl::StatusOr<std::vector<Launched>> Launch(const Executable& executable,
                                               absl::Span<const std::vector<Buffer>> arguments,
                                               size_t num_results, PJRT_Device* only_device,
                                               absl::Span<const int64_t> kept = {}) const;

 private:
  explicit Client(const PJRT_Api* api);

  absl::Status Open(const Value& options);
  absl::Status TakeError(PJRT_Error* error) const;
  template <typename Args>
  absl::Status Call(PJRT_Error* (*function)(Args*), Args& args) const;
  Buffer Own(PJRT_Buffer* buffer) const;
  Event Own(PJRT_Event* event) const;

  const PJRT_Api* const api_;
  const ForkWatch fork_watch_;
  PJRT_Client* client_ = nullptr;
  std::string platform_;
  std::vector<PJRT_Device*> devices_;
  // Programs that meet in collectives must reach all their devices in the same order.
  mutable std::mutex launch_order_;
};

}  // namespace shardwise::pjrt

#endif  // SHARDWISE_CC_DEVICE_PJRT_CLIENT_H_
