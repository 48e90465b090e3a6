#include "shardwise/pjrt.h"

#include "c_api/layout/handles.h"
#include "cc/device/pjrt/plugin.h"
#include "cc/tpu/program/program.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_program, std::shared_ptr<Program>);

extern "C" {

sw_error* sw_load_pjrt_plugin(const char* path, size_t path_size, const sw_value* options,
                              sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view file, StringArg(path, path_size, "path"));
    SW_ASSIGN_OR_RETURN(
        const std::vector<std::string> devices,
        pjrt::LoadPlugin(std::string(file), options == nullptr ? Value() : Unwrap(options)));
    std::vector<Value> names;
    names.reserve(devices.size());
    for (const std::string& device : devices) names.push_back(Value::String(device));
    return Give(Value::List(std::move(names)), out);
  });
}

sw_error* sw_program_create(const void* code, size_t code_size, const sw_program_options* options,
                            sw_program** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(code, code_size, "code"));
    SW_ASSIGN_OR_RETURN(const sw_program_options given, ReadOptions(options));
    SW_ASSIGN_OR_RETURN(const auto updates, ArrayArg(given.updates, given.num_updates, "updates"));
    SW_ASSIGN_OR_RETURN(const auto unused,
                        ArrayArg(given.unused_inputs, given.num_unused_inputs, "unused_inputs"));
    return Give(Program::Create(std::string(text), {{updates.begin(), updates.end()},
                                                    {unused.begin(), unused.end()},
                                                    given.num_partitions}),
                out);
  });
}

sw_error* sw_program_replicate(const sw_program* program, const sw_scope* scope,
                               const sw_mesh* mesh, const sw_value* inputs, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(program, mesh, out);
    const Value given = inputs == nullptr ? Value::Tuple({}) : Unwrap(inputs);
    SW_ASSIGN_OR_RETURN(std::vector<Value> results,
                        Unwrap(program)->Replicate(ScopeArg(scope), Unwrap(mesh), given));
    return Give(Value::List(std::move(results)), out);
  });
}

void sw_program_release(sw_program* program) { Release(program); }

}  // extern "C"
}  // namespace shardwise::c_api
