#include "tools/cli/train/cluster.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <iterator>
#include <string>
#include <system_error>
#include <vector>

namespace shardwise::cli {
namespace {

constexpr double kLaunchSeconds = 60;

std::string ThisProgram() { return std::filesystem::read_symlink("/proc/self/exe"); }

OwnedCluster StartLocal(int64_t workers, int64_t servers) {
  const std::string program = ThisProgram();
  const char* const command[] = {program.c_str(), "serve"};
  sw_local_cluster_options options{};
  options.struct_size = sizeof options;
  options.workers = static_cast<int32_t>(workers);
  options.parameter_servers = static_cast<int32_t>(servers);
  options.worker_command = command;
  options.worker_command_count = std::size(command);
  OwnedCluster cluster;
  Check(sw_cluster_start_local(&options, cluster.out()));
  return cluster;
}

// Waits for the others first, because only a server that has reported in can be told to stop. One
// that never does is the coordinator's to report.
OwnedCluster JoinLaunched(const sw_credentials& credentials) {
  OwnedCluster cluster;
  uint8_t ready = 0;
  Check(sw_cluster_from_env(&credentials, cluster.out()));
  Check(sw_cluster_wait_ready(cluster, kLaunchSeconds, &ready));
  return cluster;
}

[[noreturn]] void BecomeServer(const sw_credentials& credentials) {
  const std::string program = ThisProgram();
  const std::string folder(credentials.folder, credentials.folder_size);
  std::vector<const char*> command = {program.c_str(), "serve"};
  if (!folder.empty()) command.insert(command.end(), {"--credentials", folder.c_str()});
  if (credentials.insecure != 0) command.push_back("--insecure");
  command.push_back(nullptr);
  execv(program.c_str(), const_cast<char* const*>(command.data()));
  throw std::system_error(errno, std::generic_category(), "cannot run " + program);
}

}  // namespace

OwnedCluster FindOrStartCluster(int64_t workers, int64_t servers,
                                const sw_credentials& credentials) {
  sw_role role = SW_ROLE_FROM_ENV;
  Check(sw_role_from_env(&role));
  if (role == SW_ROLE_WORKER || role == SW_ROLE_PARAMETER_SERVER) BecomeServer(credentials);
  return role == SW_ROLE_FROM_ENV ? StartLocal(workers, servers) : JoinLaunched(credentials);
}

int64_t CountMembers(const sw_cluster* cluster, std::string_view role) {
  OwnedValue members;
  Check(sw_cluster_members(cluster, members.out()));
  int64_t count = 0;
  for (size_t i = 0; i < sw_value_count(members); ++i) {
    if (TextOf(Entry(sw_value_item(members, i), "role")) == role) ++count;
  }
  return count;
}

}  // namespace shardwise::cli
