// The failures that a real plug-in will not produce on demand. All else is tested on a real one.

#include <cstring>
#include <string>

#include "cc/base/testing.h"
#include "cc/device/backend.h"
#include "cc/device/pjrt/plugin.h"
#include "pjrt_c_api.h"

struct PJRT_Error {
  std::string message;
};
struct PJRT_Device {};

namespace shardwise::pjrt {
namespace {

// It stands in for functions of every type.
__attribute__((no_sanitize("function"))) PJRT_Error* Succeed(void* /*args*/) { return nullptr; }

// A plug-in with one device, whose memory is full.
PJRT_Api FullDevice() {
  PJRT_Api api{};
  for (size_t at = offsetof(PJRT_Api, PJRT_Error_Destroy); at < sizeof api; at += sizeof(void*)) {
    const auto succeed = &Succeed;
    std::memcpy(reinterpret_cast<char*>(&api) + at, &succeed, sizeof succeed);
  }
  api.struct_size = PJRT_Api_STRUCT_SIZE;
  api.pjrt_api_version.minor_version = PJRT_API_MINOR;
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) { delete args->error; };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    args->message = args->error->message.data();
    args->message_size = args->error->message.size();
  };
  api.PJRT_Error_GetCode = [](PJRT_Error_GetCode_Args* args) -> PJRT_Error* {
    args->code = PJRT_Error_Code_RESOURCE_EXHAUSTED;
    return nullptr;
  };
  api.PJRT_Client_PlatformName = [](PJRT_Client_PlatformName_Args* args) -> PJRT_Error* {
    args->platform_name = "full";
    args->platform_name_size = 4;
    return nullptr;
  };
  api.PJRT_Client_AddressableDevices =
      [](PJRT_Client_AddressableDevices_Args* args) -> PJRT_Error* {
    static PJRT_Device device;
    static PJRT_Device* const devices = &device;
    args->addressable_devices = &devices;
    args->num_addressable_devices = 1;
    return nullptr;
  };
  api.PJRT_Client_BufferFromHostBuffer = [](PJRT_Client_BufferFromHostBuffer_Args* /*args*/) {
    return new PJRT_Error{"out of memory"};
  };
  return api;
}

TEST(Plugin, RefusesIncompatibleOnes) {
  SW_EXPECT_ERROR(AddPlugin(nullptr, Value()), kFailedPrecondition, "no PJRT function table");
  PJRT_Api api = FullDevice();
  api.pjrt_api_version.major_version = 1;
  SW_EXPECT_ERROR(AddPlugin(&api, Value()), kFailedPrecondition, "same major version");
  api = FullDevice();
  api.struct_size = offsetof(PJRT_Api, PJRT_Buffer_ReadyEvent);
  SW_EXPECT_ERROR(AddPlugin(&api, Value()), kFailedPrecondition, "lacks PJRT_Buffer_ReadyEvent");
  api = FullDevice();
  api.PJRT_Client_Compile = nullptr;
  SW_EXPECT_ERROR(AddPlugin(&api, Value()), kFailedPrecondition, "lacks PJRT_Client_Compile");
}

TEST(Plugin, ReportsADeviceOutOfMemory) {
  static const PJRT_Api api = FullDevice();
  SW_ASSERT_OK_AND_ASSIGN(const std::vector<std::string> devices, AddPlugin(&api, Value()));
  EXPECT_EQ(devices, std::vector<std::string>{"/job:localhost/replica:0/task:0/device:FULL:0"});
  SW_EXPECT_ERROR(Place(devices[0], MakeTensor<float>({1}, {0})), kResourceExhausted,
                  "copying float32[1] to a device: PJRT: out of memory");
}

}  // namespace
}  // namespace shardwise::pjrt
