// Compiling and launching programs.

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "cc/device/pjrt/call.h"
#include "cc/device/pjrt/client.h"
#include "cc/device/pjrt/types.h"
#include "proto/pjrt/pjrt.pb.h"

namespace shardwise::pjrt {
namespace {

std::string CompileOptionsOf(absl::Span<const int> device_ids, bool partitioned) {
  const int count = std::max(static_cast<int>(device_ids.size()), 1);
  wire::CompileOptions options;
  wire::CompileOptions::Build& build = *options.mutable_build();
  options.set_portable(device_ids.empty());
  build.set_device_ordinal(-1);
  build.set_num_replicas(partitioned ? 1 : count);
  build.set_num_partitions(partitioned ? count : 1);
  build.set_partition(partitioned);
  build.set_use_shardy(partitioned);
  for (const int id : device_ids) {
    wire::CompileOptions::Assignment& assignment = *build.mutable_assignment();
    assignment.set_num_replicas(static_cast<int>(build.num_replicas()));
    assignment.set_num_partitions(static_cast<int>(build.num_partitions()));
    if (partitioned || assignment.partitions().empty()) assignment.add_partitions();
    assignment.mutable_partitions()->rbegin()->add_device_of_replica(id);
  }
  return options.SerializeAsString();
}

absl::Status AppendSpec(const wire::Type& type, std::vector<TensorSpec>& specs) {
  if (std::find(type.dynamic().begin(), type.dynamic().end(), true) != type.dynamic().end()) {
    return InvalidArgument("the program takes or gives an array of dynamic shape; pad it to a ",
                           "static one");
  }
  for (const DTypeInfo& info : kDTypes) {
    if (ElementTypeOf(info.dtype).xla != type.element()) continue;
    specs.push_back({info.dtype, {type.extents().begin(), type.extents().end()}});
    return absl::OkStatus();
  }
  return InvalidArgument("the program takes or gives something that is no array of a supported ",
                         "dtype (XLA's type number ", type.element(), ")");
}

absl::StatusOr<Signature> ParseSignature(absl::string_view format, const std::string& code) {
  wire::ConfiguredModule configured;
  const bool parsed = format == "hlo"
                          ? configured.mutable_module()->ParseFromString(code)
                          : format == "hlo_with_config" && configured.ParseFromString(code);
  if (!parsed || !configured.module().has_signature()) {
    return absl::UnimplementedError("the plug-in does not say what a compiled program takes");
  }
  const wire::Module::Signature& declared = configured.module().signature();
  Signature signature;
  for (const wire::Type& type : declared.arguments()) {
    SW_RETURN_IF_ERROR(AppendSpec(type, signature.arguments));
  }
  if (declared.result().element() != kXlaTuple) {
    SW_RETURN_IF_ERROR(AppendSpec(declared.result(), signature.results));
  }
  for (const wire::Type& type : declared.result().items()) {
    SW_RETURN_IF_ERROR(AppendSpec(type, signature.results));
  }
  return signature;
}

}  // namespace

absl::StatusOr<Executable> Client::Compile(absl::string_view code,
                                           absl::Span<PJRT_Device* const> devices,
                                           bool partitioned) const {
  std::vector<int> device_ids;
  for (PJRT_Device* device : devices) {
    SW_PJRT_STRUCT(PJRT_Device_GetDescription_Args, describe);
    describe.device = device;
    SW_RETURN_IF_ERROR(Call(api_->PJRT_Device_GetDescription, describe));
    SW_PJRT_STRUCT(PJRT_DeviceDescription_Id_Args, identify);
    identify.device_description = describe.device_description;
    SW_RETURN_IF_ERROR(Call(api_->PJRT_DeviceDescription_Id, identify));
    device_ids.push_back(identify.id);
  }
  const std::string options = CompileOptionsOf(device_ids, partitioned);
  constexpr absl::string_view kFormat = "mlir";
  std::string own_code(code);  // The field is not const.
  SW_PJRT_STRUCT(PJRT_Program, program);
  program.code = own_code.data();
  program.code_size = own_code.size();
  program.format = kFormat.data();
  program.format_size = kFormat.size();
  SW_PJRT_STRUCT(PJRT_Client_Compile_Args, compile);
  compile.client = client_;
  compile.program = &program;
  compile.compile_options = options.data();
  compile.compile_options_size = options.size();
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Client_Compile, compile));
  return Executable(compile.executable, [this](PJRT_LoadedExecutable* done) {
    SW_PJRT_STRUCT(PJRT_LoadedExecutable_Destroy_Args, destroy);
    destroy.executable = done;
    Call(api_->PJRT_LoadedExecutable_Destroy, destroy).IgnoreError();
  });
}

absl::StatusOr<Signature> Client::SignatureOf(const Executable& executable) const {
  SW_PJRT_STRUCT(PJRT_LoadedExecutable_GetExecutable_Args, get);
  get.loaded_executable = executable.get();
  SW_RETURN_IF_ERROR(Call(api_->PJRT_LoadedExecutable_GetExecutable, get));
  const absl::Cleanup cleanup = [&] {
    SW_PJRT_STRUCT(PJRT_Executable_Destroy_Args, destroy);
    destroy.executable = get.executable;
    Call(api_->PJRT_Executable_Destroy, destroy).IgnoreError();
  };
  SW_PJRT_STRUCT(PJRT_Program, program);
  SW_PJRT_STRUCT(PJRT_Executable_OptimizedProgram_Args, fetch);
  fetch.executable = get.executable;
  fetch.program = &program;
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Executable_OptimizedProgram, fetch));  // Gives the size.
  std::string code(program.code_size, '\0');
  program.code = code.data();
  SW_RETURN_IF_ERROR(Call(api_->PJRT_Executable_OptimizedProgram, fetch));
  return ParseSignature({program.format, program.format_size}, code);
}

absl::StatusOr<std::vector<Launched>> Client::Launch(
    const Executable& executable, absl::Span<const std::vector<Buffer>> arguments,
    size_t num_results, PJRT_Device* only_device, absl::Span<const int64_t> kept) const {
  const size_t count = arguments.size();
  std::vector<std::vector<PJRT_Buffer*>> inputs(count);
  std::vector<std::vector<PJRT_Buffer*>> outputs(count, std::vector<PJRT_Buffer*>(num_results));
  std::vector<PJRT_Buffer* const*> input_lists;
  std::vector<PJRT_Buffer**> output_lists;
  std::vector<PJRT_Event*> events(count);
  for (size_t i = 0; i < count; ++i) {
    for (const Buffer& argument : arguments[i]) inputs[i].push_back(argument.get());
    input_lists.push_back(inputs[i].data());
    output_lists.push_back(outputs[i].data());
  }
  SW_PJRT_STRUCT(PJRT_ExecuteOptions, options);
  options.non_donatable_input_indices = kept.data();
  options.num_non_donatable_input_indices = kept.size();
  SW_PJRT_STRUCT(PJRT_LoadedExecutable_Execute_Args, execute);
  execute.executable = executable.get();
  execute.options = &options;
  execute.argument_lists = input_lists.data();
  execute.num_devices = count;
  execute.num_args = arguments[0].size();
  execute.output_lists = output_lists.data();
  execute.device_complete_events = events.data();
  execute.execute_device = only_device;
  {
    std::unique_lock lock(launch_order_, std::defer_lock);
    if (count > 1) lock.lock();
    SW_RETURN_IF_ERROR(Call(api_->PJRT_LoadedExecutable_Execute, execute));
  }
  std::vector<Launched> launched(count);
  for (size_t i = 0; i < count; ++i) {
    launched[i].done = Own(events[i]);
    for (PJRT_Buffer* output : outputs[i]) launched[i].results.push_back(Own(output));
  }
  return launched;
}

}  // namespace shardwise::pjrt
