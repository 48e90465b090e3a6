#include "cc/tpu/program/program.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "cc/base/status.h"
#include "cc/tpu/program/binding.h"
#include "cc/values/sharded_variable.h"

namespace shardwise {
namespace {

// The value of an integer attribute of a module in text form, or 1.
int64_t DeclaredCount(absl::string_view code, absl::string_view name) {
  const std::string label = absl::StrCat(name, " = ");
  const size_t at = code.find(label);
  if (at == absl::string_view::npos) return 1;
  code.remove_prefix(at + label.size());
  int64_t count = 0;
  return absl::SimpleAtoi(code.substr(0, code.find_first_not_of("0123456789")), &count) ? count : 1;
}

bool Contains(absl::Span<const int64_t> numbers, int64_t number) {
  return std::find(numbers.begin(), numbers.end(), number) != numbers.end();
}

struct Devices {
  pjrt::DeviceBackend* backend = nullptr;
  std::vector<PJRT_Device*> by_position;
};

absl::StatusOr<Devices> DevicesOf(const Mesh& mesh) {
  if (!mesh.is_fully_local()) return InvalidArgument("a program needs a mesh of local devices");
  SW_ASSIGN_OR_RETURN(Backend* const backend, FindBackend(mesh.device(0)));
  Devices devices{dynamic_cast<pjrt::DeviceBackend*>(backend), {}};
  if (devices.backend == nullptr) {
    return InvalidArgument("a StableHLO program needs a mesh of a PJRT plug-in's devices, not ",
                           mesh.device(0));
  }
  for (const int64_t position : mesh.local_positions()) {
    SW_ASSIGN_OR_RETURN(devices.by_position.emplace_back(),
                        devices.backend->FindDevice(mesh.device(position)));
  }
  return devices;
}

struct Arguments {
  std::vector<Binding> bindings;
  std::vector<int64_t> updated;  // For each of the leading results, the argument that it replaces.
  std::vector<int64_t> kept;     // The other arguments.
  std::set<ShardedVariable*> sharded;
};

absl::StatusOr<Arguments> BindAll(const Scope& scope, const Mesh& mesh, const Value& inputs,
                                  const ProgramOptions& options, const pjrt::Signature& signature) {
  const std::vector<Value> leaves = Flatten(inputs);
  const size_t wanted = signature.arguments.size() + options.unused_inputs.size();
  if (leaves.size() != wanted) {
    return InvalidArgument("the program takes ", wanted, " inputs, not ", leaves.size());
  }
  for (const auto* indices : {&options.updates, &options.unused_inputs}) {
    for (const int64_t index : *indices) {
      if (index >= static_cast<int64_t>(wanted))
        return InvalidArgument("there is no input ", index);
    }
  }
  if (options.updates.size() > signature.results.size()) {
    return InvalidArgument("the program has ", signature.results.size(), " results, too few for ",
                           options.updates.size(), " updates");
  }
  Arguments arguments;
  arguments.updated.resize(options.updates.size());
  for (int64_t i = 0; i < static_cast<int64_t>(wanted); ++i) {
    const auto update = std::find(options.updates.begin(), options.updates.end(), i);
    const bool updated = update != options.updates.end();
    if (Contains(options.unused_inputs, i)) continue;
    const auto number = static_cast<int64_t>(arguments.bindings.size());
    const TensorSpec& spec = signature.arguments[number];
    absl::StatusOr<Binding> binding = Bind(scope, mesh, leaves[i], spec, updated);
    SW_RETURN_IF_ERROR(Annotate(binding.status(), absl::StrCat("input ", i)));
    arguments.bindings.push_back(*std::move(binding));
    if (const auto sharded = leaves[i].object<ShardedVariable>()) {
      arguments.sharded.insert(sharded.get());
    }
    if (!updated) {
      arguments.kept.push_back(number);
      continue;
    }
    const auto result = update - options.updates.begin();
    if (signature.results[result] != spec) {
      return InvalidArgument("result ", result, " is ", signature.results[result].ToString(),
                             ", so it cannot update input ", i, ", which is ", spec.ToString());
    }
    arguments.updated[result] = number;
  }
  return arguments;
}

// Launches as one step on every storage, and gives the variables their new buffers.
absl::StatusOr<std::vector<pjrt::Launched>> Launch(const pjrt::Client& client,
                                                   const pjrt::Executable& executable,
                                                   const Arguments& arguments, size_t num_devices,
                                                   size_t num_results) {
  std::map<pjrt::DeviceStorage*, int> uses;
  for (const Binding& binding : arguments.bindings) {
    for (const auto& storage : binding) ++uses[storage.get()];
  }
  for (const int64_t number : arguments.updated) {
    for (const auto& storage : arguments.bindings[number]) {
      if (uses[storage.get()] > 1) return InvalidArgument("an updated variable is given twice");
    }
  }
  // Both kinds of lock are taken in the order of their addresses.
  std::vector<ShardedVariable::Exclusion> exclusions;
  exclusions.reserve(arguments.sharded.size());
  for (ShardedVariable* variable : arguments.sharded) exclusions.push_back(variable->Exclude());
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(uses.size());
  for (const auto& [storage, count] : uses) locks.emplace_back(storage->mutex());

  std::vector<std::vector<pjrt::Buffer>> buffers(num_devices);
  for (const Binding& binding : arguments.bindings) {
    for (size_t i = 0; i < num_devices; ++i) buffers[i].push_back(binding[i]->buffer());
  }
  SW_ASSIGN_OR_RETURN(std::vector<pjrt::Launched> launched,
                      client.Launch(executable, buffers, num_results, nullptr, arguments.kept));
  // Variables keep their old buffers unless every replica succeeds.
  absl::Status status;
  for (size_t i = 0; i < num_devices; ++i) {
    status.Update(Annotate(client.Await(launched[i].done), absl::StrCat("replica ", i)));
  }
  SW_RETURN_IF_ERROR(status);
  for (size_t result = 0; result < arguments.updated.size(); ++result) {
    const Binding& binding = arguments.bindings[arguments.updated[result]];
    for (size_t i = 0; i < num_devices; ++i) binding[i]->buffer() = launched[i].results[result];
  }
  return launched;
}

}  // namespace

Program::Program(std::string code, ProgramOptions options)
    : code_(std::move(code)), options_(std::move(options)) {}

absl::StatusOr<std::shared_ptr<Program>> Program::Create(std::string code, ProgramOptions options) {
  if (code.empty()) return InvalidArgument("the program is empty");
  if (options.num_partitions < 0) return InvalidArgument("num_partitions is negative");
  if (options.num_partitions == 0)
    options.num_partitions = DeclaredCount(code, "mhlo.num_partitions");
  std::set<int64_t> seen;
  for (const auto* indices : {&options.updates, &options.unused_inputs}) {
    for (const int64_t index : *indices) {
      if (index < 0) return InvalidArgument("there is no input ", index);
      if (!seen.insert(index).second) {
        return InvalidArgument("input ", index, " is updated twice, or both updated and unused");
      }
    }
  }
  return std::shared_ptr<Program>(new Program(std::move(code), std::move(options)));
}

absl::StatusOr<const Program::Compiled*> Program::CompiledFor(
    const pjrt::Client& client, const std::vector<PJRT_Device*>& devices) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = compiled_.find(devices); found != compiled_.end()) return &found->second;
  for (const int64_t count : {options_.num_partitions, DeclaredCount(code_, "mhlo.num_replicas")}) {
    if (count > 1 && count != static_cast<int64_t>(devices.size())) {
      return InvalidArgument("the program is for ", count, " devices, but the mesh has ",
                             devices.size());
    }
  }
  Compiled compiled;
  SW_ASSIGN_OR_RETURN(compiled.executable,
                      client.Compile(code_, devices, options_.num_partitions > 1));
  SW_ASSIGN_OR_RETURN(compiled.signature, client.SignatureOf(compiled.executable));
  return &compiled_.emplace(devices, std::move(compiled)).first->second;
}

absl::StatusOr<std::vector<Value>> Program::Replicate(const Scope& scope, const Mesh& mesh,
                                                      const Value& inputs) const {
  SW_ASSIGN_OR_RETURN(const Devices devices, DevicesOf(mesh));
  const pjrt::Client& client = devices.backend->client();
  SW_ASSIGN_OR_RETURN(const Compiled* const compiled, CompiledFor(client, devices.by_position));
  const std::vector<TensorSpec>& results = compiled->signature.results;
  SW_ASSIGN_OR_RETURN(const Arguments arguments,
                      BindAll(scope, mesh, inputs, options_, compiled->signature));
  SW_ASSIGN_OR_RETURN(
      const std::vector<pjrt::Launched> launched,
      Launch(client, compiled->executable, arguments, devices.by_position.size(), results.size()));

  std::vector<std::shared_ptr<Storage>> outputs;
  for (size_t i = 0; i < launched.size(); ++i) {
    for (size_t result = options_.updates.size(); result < results.size(); ++result) {
      outputs.push_back(std::make_shared<pjrt::DeviceStorage>(
          *devices.backend, results[result], mesh.device(static_cast<int64_t>(i)),
          devices.by_position[i], launched[i].results[result]));
    }
  }
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> fetched, ViewOnHost(scope, outputs));
  std::vector<Value> by_replica;
  const size_t each = fetched.size() / launched.size();
  for (size_t i = 0; i < launched.size(); ++i) {
    const absl::Span<const Tensor> own = absl::MakeConstSpan(fetched).subspan(i * each, each);
    by_replica.push_back(Value::Tuple(std::vector<Value>(own.begin(), own.end())));
  }
  return by_replica;
}

}  // namespace shardwise
