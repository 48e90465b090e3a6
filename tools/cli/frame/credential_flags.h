#ifndef SHARDWISE_TOOLS_CLI_FRAME_CREDENTIAL_FLAGS_H_
#define SHARDWISE_TOOLS_CLI_FRAME_CREDENTIAL_FLAGS_H_

#include <string>

#include "shardwise/cluster.h"
#include "tools/cli/frame/command.h"

namespace shardwise::cli {

// The flags of every command that talks to a cluster. A token is never one: others can read a
// command line.
class CredentialFlags {
 public:
  void Declare(Flags& flags) {
    flags.Optional("--credentials FOLDER", &folder_,
                   "A token and certificates (default: $SHARDWISE_CREDENTIALS, $SHARDWISE_TOKEN)");
    flags.Optional("--insecure", &insecure_, "Allow any address without TLS, and no token");
  }

  // It borrows from this.
  sw_credentials Get() const {
    return {sizeof(sw_credentials), nullptr, 0, folder_.data(), folder_.size(), insecure_, {}};
  }

 private:
  std::string folder_;
  bool insecure_ = false;
};

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_FRAME_CREDENTIAL_FLAGS_H_
