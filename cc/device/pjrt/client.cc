// Opening a client, and moving buffers. Compiling and launching are in client_launch.cc.

#include "cc/device/pjrt/client.h"

#include <cstddef>
#include <numeric>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "cc/device/pjrt/call.h"
#include "cc/device/pjrt/types.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise::pjrt {
namespace {

// The option borrows from `name`, `value` and `list`.
absl::StatusOr<PJRT_NamedValue> OptionOf(const std::string& name, const Value& value,
                                         std::vector<int64_t>& list) {
  // XLA's CPU plug-in reads this one without checking its type, and would abort.
  if (name == "cpu_device_count" && value.kind() != Value::Kind::kInt) {
    return InvalidArgument("option 'cpu_device_count' must be an integer, not ", value.ToString());
  }
  SW_PJRT_STRUCT(PJRT_NamedValue, option);
  option.name = name.data();
  option.name_size = name.size();
  option.value_size = 1;
  if (value.kind() == Value::Kind::kBool) {
    option.type = PJRT_NamedValue_kBool;
    option.bool_value = value.bool_value();
  } else if (value.kind() == Value::Kind::kInt) {
    option.type = PJRT_NamedValue_kInt64;
    option.int64_value = value.int_value();
  } else if (value.kind() == Value::Kind::kFloat) {
    option.type = PJRT_NamedValue_kFloat;
    option.float_value = static_cast<float>(value.float_value());
  } else if (value.kind() == Value::Kind::kString) {
    option.type = PJRT_NamedValue_kString;
    option.string_value = value.data().data();
    option.value_size = value.data().size();
  } else {
    for (const Value& item : value.items()) {
      if (item.kind() == Value::Kind::kInt) list.push_back(item.int_value());
    }
    if (value.is_leaf() || !value.keys().empty() || list.size() != value.items().size()) {
      return InvalidArgument("option '", name, "' must be a string, a number, a bool or a list of ",
                             "integers, not ", value.ToString());
    }
    option.type = PJRT_NamedValue_kInt64List;
    option.int64_array_value = list.data();
    option.value_size = list.size();
  }
  return option;
}

}  // namespace

absl::Status Client::CheckApi(const PJRT_Api* api) {
  if (api == nullptr || api->struct_size < PJRT_STRUCT_SIZE(PJRT_Api, pjrt_api_version)) {
    return FailedPrecondition("the plug-in has no PJRT function table");
  }
  const std::string versions =
      absl::StrCat("the plug-in speaks PJRT ", api->pjrt_api_version.major_version, ".",
                   api->pjrt_api_version.minor_version, " and this library ", PJRT_API_MAJOR, ".",
                   PJRT_API_MINOR);
  if (api->pjrt_api_version.major_version != PJRT_API_MAJOR) {
    return FailedPrecondition(versions, "; use a plug-in of the same major version");
  }
#define SW_NEED(name)                                                                     \
  if (api->struct_size < PJRT_STRUCT_SIZE(PJRT_Api, name) || api->name == nullptr) {      \
    return FailedPrecondition(versions, ", and it lacks " #name "; use a newer plug-in"); \
  }
  SW_NEED(PJRT_Error_Destroy)
  SW_NEED(PJRT_Error_Message)
  SW_NEED(PJRT_Error_GetCode)
  SW_NEED(PJRT_Plugin_Initialize)
  SW_NEED(PJRT_Event_Destroy)
  SW_NEED(PJRT_Event_Await)
  SW_NEED(PJRT_Client_Create)
  SW_NEED(PJRT_Client_Destroy)
  SW_NEED(PJRT_Client_PlatformName)
  SW_NEED(PJRT_Client_AddressableDevices)
  SW_NEED(PJRT_Client_Compile)
  SW_NEED(PJRT_Client_BufferFromHostBuffer)
  SW_NEED(PJRT_DeviceDescription_Id)
  SW_NEED(PJRT_Device_GetDescription)
  SW_NEED(PJRT_Executable_Destroy)
  SW_NEED(PJRT_Executable_OptimizedProgram)
  SW_NEED(PJRT_LoadedExecutable_Destroy)
  SW_NEED(PJRT_LoadedExecutable_GetExecutable)
  SW_NEED(PJRT_LoadedExecutable_Execute)
  SW_NEED(PJRT_Buffer_Destroy)
  SW_NEED(PJRT_Buffer_CopyToDevice)
  SW_NEED(PJRT_Buffer_ToHostBuffer)
  SW_NEED(PJRT_Buffer_ReadyEvent)
#undef SW_NEED
  return absl::OkStatus();
}

Client::Client(const PJRT_Api* api) : api_(api) {}

absl::StatusOr<std::unique_ptr<Client>> Client::Create(const PJRT_Api* api, const Value& options) {
  SW_RETURN_IF_ERROR(CheckApi(api));
  if (!options.is_none() && options.kind() != Value::Kind::kDict) {
    return InvalidArgument("a plug-in's options are a dict, not ", options.ToString());
  }
  std::unique_ptr<Client> client(new Client(api));
  {
    static std::mutex mutex;
    static auto* const initialized = new std::set<const PJRT_Api*>;
    const std::lock_guard lock(mutex);
    if (initialized->count(api) == 0) {
      SW_PJRT_STRUCT(PJRT_Plugin_Initialize_Args, initialize);
      SW_RETURN_IF_ERROR(client->Call(api->PJRT_Plugin_Initialize, initialize));
      initialized->insert(api);
    }
  }
  SW_RETURN_IF_ERROR(client->Open(options));
  return client;
}

absl::Status Client::Open(const Value& options) {
  std::vector<PJRT_NamedValue> named(options.items().size());
  std::vector<std::vector<int64_t>> lists(named.size());
  for (size_t i = 0; i < named.size(); ++i) {
    SW_ASSIGN_OR_RETURN(named[i], OptionOf(options.keys()[i], options.items()[i], lists[i]));
  }
  SW_PJRT_STRUCT(PJRT_Client_Create_Args, create);
  create.create_options = named.data();
  create.num_options = named.size();
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Client_Create, create));
  client_ = create.client;

  SW_PJRT_STRUCT(PJRT_Client_PlatformName_Args, name);
  name.client = client_;
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Client_PlatformName, name));
  platform_.assign(name.platform_name, name.platform_name_size);

  SW_PJRT_STRUCT(PJRT_Client_AddressableDevices_Args, list);
  list.client = client_;
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Client_AddressableDevices, list));
  devices_.assign(list.addressable_devices,
                  list.addressable_devices + list.num_addressable_devices);
  return devices_.empty() ? absl::NotFoundError("the plug-in found no devices") : absl::OkStatus();
}

Client::~Client() {
  SW_PJRT_STRUCT(PJRT_Client_Destroy_Args, destroy);
  destroy.client = client_;
  if (client_ != nullptr) Call(api_->PJRT_Client_Destroy, destroy).IgnoreError();
}

absl::Status Client::TakeError(PJRT_Error* error) const {
  if (error == nullptr) return absl::OkStatus();
  const auto destroy = [this](PJRT_Error* done) {
    SW_PJRT_STRUCT(PJRT_Error_Destroy_Args, args);
    args.error = done;
    api_->PJRT_Error_Destroy(&args);
  };
  const absl::Cleanup cleanup = [&] { destroy(error); };
  SW_PJRT_STRUCT(PJRT_Error_Message_Args, message);
  message.error = error;
  api_->PJRT_Error_Message(&message);
  SW_PJRT_STRUCT(PJRT_Error_GetCode_Args, code);
  code.error = error;
  if (PJRT_Error* another = api_->PJRT_Error_GetCode(&code)) destroy(another);
  // PJRT numbers its codes as Abseil does.
  return Error(code.code == PJRT_Error_Code_OK ? absl::StatusCode::kUnknown
                                               : static_cast<absl::StatusCode>(code.code),
               "PJRT: ", absl::string_view(message.message, message.message_size));
}

Buffer Client::Own(PJRT_Buffer* buffer) const {
  return {buffer, [this](PJRT_Buffer* done) {
            SW_PJRT_STRUCT(PJRT_Buffer_Destroy_Args, destroy);
            destroy.buffer = done;
            Call(api_->PJRT_Buffer_Destroy, destroy).IgnoreError();
          }};
}

Event Client::Own(PJRT_Event* event) const {
  return {event, [this](PJRT_Event* done) {
            SW_PJRT_STRUCT(PJRT_Event_Destroy_Args, destroy);
            destroy.event = done;
            Call(api_->PJRT_Event_Destroy, destroy).IgnoreError();
          }};
}

absl::Status Client::Await(const Event& event) const {
  if (event == nullptr) return absl::OkStatus();
  SW_PJRT_STRUCT(PJRT_Event_Await_Args, await);
  await.event = event.get();
  return Call(api_->PJRT_Event_Await, await);
}

absl::Status Client::Await(const Buffer& buffer) const {
  SW_PJRT_STRUCT(PJRT_Buffer_ReadyEvent_Args, ready);
  ready.buffer = buffer.get();
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Buffer_ReadyEvent, ready));
  return Await(Own(ready.event));
}

absl::StatusOr<std::vector<Buffer>> Client::Upload(absl::Span<const Tensor> tensors,
                                                   absl::Span<PJRT_Device* const> devices) const {
  std::vector<Tensor> sources(tensors.size());
  std::vector<Event> read(tensors.size());
  std::vector<Buffer> buffers(tensors.size());
  // However this ends, the plug-in must first be done with the host's memory.
  const absl::Cleanup wait = [&] {
    for (const Event& event : read) Await(event).IgnoreError();
  };
  for (size_t i = 0; i < tensors.size(); ++i) {
    SW_ASSIGN_OR_RETURN(sources[i], MakeContiguous(tensors[i]));
    SW_PJRT_STRUCT(PJRT_Client_BufferFromHostBuffer_Args, upload);
    upload.client = client_;
    upload.data = sources[i].data();
    upload.type = ElementTypeOf(sources[i].dtype()).pjrt;
    upload.dims = sources[i].shape().data();
    upload.num_dims = sources[i].shape().size();
    upload.host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes;
    upload.device = devices[i];
    SW_RETURN_IF_ERROR(Annotate(Call(api_->PJRT_Client_BufferFromHostBuffer, upload),
                                "copying " + sources[i].spec().ToString() + " to a device"));
    read[i] = Own(upload.done_with_host_buffer);
    buffers[i] = Own(upload.buffer);
  }
  for (const Buffer& buffer : buffers) SW_RETURN_IF_ERROR(Await(buffer));
  return buffers;
}

absl::StatusOr<Event> Client::StartDownload(const Buffer& buffer, const Tensor& out) const {
  Shape minor_to_major(out.rank());
  std::iota(minor_to_major.rbegin(), minor_to_major.rend(), 0);
  SW_PJRT_STRUCT(PJRT_Buffer_MemoryLayout, c_order);  // The device's own layout may be another.
  c_order.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  c_order.tiled.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE;
  c_order.tiled.minor_to_major = minor_to_major.data();
  c_order.tiled.minor_to_major_size = minor_to_major.size();
  SW_PJRT_STRUCT(PJRT_Buffer_ToHostBuffer_Args, download);
  download.src = buffer.get();
  download.host_layout = &c_order;
  download.dst = out.data();
  download.dst_size = static_cast<size_t>(out.num_bytes());
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Buffer_ToHostBuffer, download));
  return Own(download.event);
}

absl::StatusOr<Buffer> Client::StartCopy(const Buffer& buffer, PJRT_Device* device) const {
  SW_PJRT_STRUCT(PJRT_Buffer_CopyToDevice_Args, copy);
  copy.buffer = buffer.get();
  copy.dst_device = device;
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Buffer_CopyToDevice, copy));
  return Own(copy.dst_buffer);
}

}  // namespace shardwise::pjrt
