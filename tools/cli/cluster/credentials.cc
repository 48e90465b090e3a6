#include <iostream>
#include <string>

#include "shardwise/cluster.h"
#include "tools/cli/frame/abi.h"
#include "tools/cli/frame/command.h"

namespace shardwise::cli {
namespace {

class Credentials : public Command {
  void Declare(Flags& flags) override { flags.Required("FOLDER", &folder_, "A new folder"); }

  void Run() override {
    Check(sw_credentials_generate(folder_.data(), folder_.size()));
    std::cout << "Wrote a token and certificates to " << folder_ << ".\n"
              << "Whoever can read them can run code on the cluster. Give every process a copy, "
              << "and set\nSHARDWISE_CREDENTIALS to it.\n";
  }

  std::string folder_;
};

const Registration<Credentials> kCredentials("credentials",
                                             "Make a cluster's token and TLS certificates");

}  // namespace
}  // namespace shardwise::cli
