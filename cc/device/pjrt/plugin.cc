#include "cc/device/pjrt/plugin.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/device/pjrt/device_storage.h"

namespace shardwise::pjrt {
namespace {

std::string DeviceTypeOf(absl::string_view platform) {
  std::string type = absl::AsciiStrToUpper(platform);
  if (type == "CUDA" || type == "ROCM") return "GPU";
  for (char& c : type) {
    if (!absl::ascii_isalnum(c)) c = '_';
  }
  return type == "CPU" || !absl::ascii_isupper(type[0]) ? "XLA_" + type : type;
}

// Equal exactly for equal options. ToString would shorten long ones.
std::string KeyOf(const Value& options) {
  std::string key;
  for (size_t i = 0; i < options.items().size(); ++i) {
    absl::StrAppend(&key, options.keys().empty() ? "" : options.keys()[i], "=(",
                    KeyOf(options.items()[i]), ")");
  }
  if (options.kind() == Value::Kind::kString) return '"' + options.data();
  return options.is_leaf() && !options.is_none() ? options.ToString() : key;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> AddPlugin(const PJRT_Api* api, const Value& options) {
  using Key = std::pair<const PJRT_Api*, std::string>;
  static std::mutex mutex;
  static auto* const loaded = new std::map<Key, std::vector<std::string>>;
  const std::lock_guard lock(mutex);
  const Key key = {api, KeyOf(options)};
  if (const auto found = loaded->find(key); found != loaded->end()) return found->second;

  SW_ASSIGN_OR_RETURN(std::unique_ptr<Client> client, Client::Create(api, options));
  const std::string first_choice = DeviceTypeOf(client->platform());
  std::string type = first_choice;
  for (int n = 2; FindBackend(absl::StrCat("device:", type, ":0")).ok(); ++n) {
    type = absl::StrCat(first_choice, "_", n);
  }
  const auto backend = std::make_shared<DeviceBackend>(std::move(client), type);
  SW_RETURN_IF_ERROR(RegisterBackend(type, backend));
  return (*loaded)[key] = backend->device_names();
}

absl::StatusOr<std::vector<std::string>> LoadPlugin(const std::string& path, const Value& options) {
  if (absl::StrContains(path, '\0')) return InvalidArgument("the path contains a NUL character");
  if (access(path.c_str(), R_OK) != 0) return ErrnoError(errno, "PJRT plug-in '" + path + "'");
  // A bare name would be searched for. The library is never closed: plug-ins leave threads behind.
  const std::string file = absl::StrContains(path, '/') ? path : "./" + path;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message per thread.
    return FailedPrecondition("cannot load the PJRT plug-in: ", dlerror());
  }
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"));
  if (get_api == nullptr) {
    return FailedPrecondition("'", path, "' is no PJRT plug-in: it does not export GetPjrtApi");
  }
  absl::StatusOr<std::vector<std::string>> devices = AddPlugin(get_api(), options);
  return devices.ok() ? devices : Annotate(devices.status(), path);
}

}  // namespace shardwise::pjrt
