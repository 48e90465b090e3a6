// Runs a StableHLO program at every position of a mesh of PJRT devices.
//
//   // (weights, batch) -> (new weights, loss)
//   SW_ASSIGN_OR_RETURN(auto step, Program::Create(code, {/*updates=*/{0}}));
//   SW_ASSIGN_OR_RETURN(std::vector<Value> losses,
//                       step->Replicate(scope, mesh, Value::Tuple({Value(weights),
//                       Value(batch)})));

#ifndef SHARDWISE_CC_TPU_PROGRAM_PROGRAM_H_
#define SHARDWISE_CC_TPU_PROGRAM_PROGRAM_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/context/scope.h"
#include "cc/device/pjrt/client.h"
#include "cc/layout/mesh/mesh.h"

namespace shardwise {

struct ProgramOptions {
  // The program's first results are the new values of the variables among the inputs' leaves at
  // these indices. They stay on the devices.
  std::vector<int64_t> updates = {};
  // The indices of leaves that the program has no argument for.
  std::vector<int64_t> unused_inputs = {};
  // More than 1 for a program over whole arrays, which the compiler splits among that many devices;
  // 1 for one that each replica runs. 0 means what a text's mhlo.num_partitions says, or else 1.
  int64_t num_partitions = 0;
};

// Thread-safe. It is compiled when it first meets each list of devices.
class Program {
 public:
  // `code` is a module with a function `main`, as text or bytecode.
  static absl::StatusOr<std::shared_ptr<Program>> Create(std::string code, ProgramOptions options);

  // The leaves of `inputs` are the arguments. Each replica gets its own component of a distributed
  // tensor and of a distributed or sharded variable, which stay on their devices, and a copy of
  // anything else. Returns a tuple for each replica, in mesh order, with the results that are no
  // updates. Blocks. Arguments that do not match the program's are INVALID_ARGUMENT.
  absl::StatusOr<std::vector<Value>> Replicate(const Scope& scope, const Mesh& mesh,
                                               const Value& inputs) const;

 private:
  struct Compiled {
    pjrt::Executable executable;
    pjrt::Signature signature;
  };

  Program(std::string code, ProgramOptions options);

  absl::StatusOr<const Compiled*> CompiledFor(const pjrt::Client& client,
                                              const std::vector<PJRT_Device*>& devices) const;

  const std::string code_;
  const ProgramOptions options_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<PJRT_Device*>, Compiled> compiled_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TPU_PROGRAM_PROGRAM_H_
