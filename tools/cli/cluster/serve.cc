#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "shardwise/server.h"
#include "tools/cli/cluster/stop_signals.h"
#include "tools/cli/frame/abi.h"
#include "tools/cli/frame/command.h"
#include "tools/cli/frame/credential_flags.h"
#include "tools/cli/frame/size.h"

namespace shardwise::cli {
namespace {

// glibc gives each thread an arena of 64 MiB of address space, which `ulimit -v` counts.
void SaveAddressSpace() {
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    mallopt(M_ARENA_MAX, 1);
  }
}

void DrainOnSignal(sw_server* server) {
  AwaitStopSignal();
  sw_server_drain(server);
  AwaitStopSignal();
  _exit(EXIT_FAILURE);
}

class Serve : public Command {
  void Declare(Flags& flags) override {
    flags.Optional("--role worker|ps", &role_, "Default: what the launcher says");
    flags.Optional("--address HOST:PORT", &address_,
                   "Default: the launcher's, or else a free port on loopback");
    flags.Optional("--plugin FILE", &plugins_, "A shared library that registers functions");
    flags.Optional("--memory SIZE", &memory_,
                   "For variables, updates and results. Default: most of what the system allows");
    credentials_.Declare(flags);
    flags.Footer(
        "A launcher is TF_CONFIG, srun or mpiexec. SIGTERM or Ctrl-C drains the server, and a "
        "second\none ends it at once. For Python functions, run `python -m shardwise.worker`.");
  }

  void Run() override {
    const sw_role role = Role();
    sw_server_options options{};
    options.struct_size = sizeof options;
    if (!memory_.empty()) options.memory = ParseSize("--memory", memory_);
    SaveAddressSpace();
    CatchStopSignals();
    for (const std::string& path : plugins_) Check(sw_load_plugin(path.data(), path.size()));
    const sw_credentials credentials = credentials_.Get();
    sw_server* server = nullptr;  // Never released: the signal thread has it to the end.
    CheckUsage(sw_server_create_with_options(role, address_.data(), address_.size(), &credentials,
                                             &options, &server));
    if (role != SW_ROLE_FROM_ENV) {
      std::cout << role_ << " listening on " << sw_server_address(server) << std::endl;
    }
    std::thread(DrainOnSignal, server).detach();
    for (uint8_t stopped = 0; stopped == 0;) Check(sw_server_run(server, -1, &stopped));
  }

  sw_role Role() const {
    if (role_ == "worker") return SW_ROLE_WORKER;
    if (role_ == "ps") return SW_ROLE_PARAMETER_SERVER;
    if (!role_.empty()) throw UsageError("--role is worker or ps, not '" + role_ + "'");
    sw_role launched = SW_ROLE_FROM_ENV;
    Check(sw_role_from_env(&launched));
    if (launched == SW_ROLE_FROM_ENV) throw UsageError("without a launcher, give --role");
    return SW_ROLE_FROM_ENV;
  }

  std::string role_;
  std::string address_;
  std::string memory_;
  std::vector<std::string> plugins_;
  CredentialFlags credentials_;
};

const Registration<Serve> kServe("serve", "Run a worker or a parameter server");

}  // namespace
}  // namespace shardwise::cli
