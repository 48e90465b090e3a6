#include "cc/cluster/launcher.h"

#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "cc/base/status.h"
#include "cc/cluster/child.h"
#include "cc/cluster/rendezvous.h"
#include "cc/cluster/tf_config.h"
#include "cc/rpc/grpc/transport.h"

namespace shardwise::cluster {
namespace {

constexpr int kMaxRanks = 1 << 20;

// The variables of a launcher that numbers its processes.
struct RankLauncher {
  const char* rank;
  const char* size;
  const char* job;
  const char* local_size;  // Either of these tells whether all ranks are on one machine.
  const char* machines;
};

// Slurm is last, since mpiexec inside an allocation inherits its variables. A batch script has
// SLURM_PROCID too, but only srun sets SLURM_STEP_NUM_TASKS.
constexpr RankLauncher kRankLaunchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE", "OMPI_COMM_WORLD_LOCAL_SIZE",
     ""},
    {"PMI_RANK", "PMI_SIZE", "SLURM_JOB_ID", "MPI_LOCALNRANKS", "SLURM_STEP_NUM_NODES"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_JOB_ID", "", "SLURM_STEP_NUM_NODES"},
};

std::string Env(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? fallback : value;
}

absl::StatusOr<int> EnvNumber(const char* name, int least, int most, const char* fallback = "") {
  const std::string text = Env(name, fallback);
  int number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  return InvalidArgument(name, " is '", text, "', and must be from ", least, " to ", most);
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = "";
  gethostname(name, HOST_NAME_MAX);
  return name;
}

absl::StatusOr<Launch> FromRanks(const RankLauncher& launcher) {
  SW_ASSIGN_OR_RETURN(const int size, EnvNumber(launcher.size, 1, kMaxRanks));
  SW_ASSIGN_OR_RETURN(const int rank, EnvNumber(launcher.rank, 0, size - 1));
  SW_ASSIGN_OR_RETURN(const int servers, EnvNumber("SHARDWISE_PS", 0, kMaxRanks, "1"));
  if (size < servers + 2) {
    return InvalidArgument("the launcher started ", size, " processes, but a coordinator, ",
                           servers, " parameter servers (SHARDWISE_PS) and a worker need ",
                           servers + 2);
  }
  Launch launch;
  for (int i = 0; i < size - 1; ++i) {
    const rpc::Role role = i < servers ? rpc::Role::kParameterServer : rpc::Role::kWorker;
    launch.members.push_back({role, MemberName(role, i < servers ? i : i - servers), ""});
  }
  const bool one_machine =
      Env(launcher.local_size) == Env(launcher.size) || Env(launcher.machines) == "1";
  launch.host = Env("SHARDWISE_HOST", one_machine ? "127.0.0.1" : HostName());
  std::string folder = ".shardwise-" + Env(launcher.job, "job");
  // Each srun of an allocation is a cluster. The ranks of an mpiexec need not share a step.
  if (const std::string step = Env("SLURM_STEP_ID");
      !step.empty() && Env(launcher.local_size).empty()) {
    folder += "." + step;
  }
  launch.rendezvous = Env("SHARDWISE_RENDEZVOUS", folder);
  if (rank > 0) {
    launch.self = launch.members[rank - 1];
    launch.self->address = Env("SHARDWISE_HOST", one_machine ? "127.0.0.1" : "0.0.0.0") + ":0";
  }
  return launch;
}

}  // namespace

absl::StatusOr<std::optional<Launch>> LaunchFromEnv() {
  if (HasParentCluster()) {
    const bool is_worker = Env(kRoleVariable) == RoleName(rpc::Role::kWorker);
    Launch launch;
    launch.self = {is_worker ? rpc::Role::kWorker : rpc::Role::kParameterServer, "", "127.0.0.1:0"};
    return launch;
  }
  if (const std::string text = Env("TF_CONFIG", "{}"); text != "{}") {
    absl::StatusOr<Launch> launch = ParseTfConfig(text);
    if (!launch.ok()) return Annotate(launch.status(), "TF_CONFIG");
    return launch;
  }
  for (const RankLauncher& launcher : kRankLaunchers) {
    // A lone process is no cluster, whatever started it.
    if (Env(launcher.size, "1") != "1" && !Env(launcher.rank).empty()) return FromRanks(launcher);
  }
  return std::nullopt;
}

absl::StatusOr<std::shared_ptr<void>> Announce(const Launch& launch, const std::string& bound) {
  if (HasParentCluster()) SW_RETURN_IF_ERROR(ReportToParent(bound));
  if (launch.rendezvous.empty()) return nullptr;
  SW_ASSIGN_OR_RETURN(const rpc::Address address, rpc::Address::Parse(bound));
  SW_ASSIGN_OR_RETURN(const int patience,
                      EnvNumber("SHARDWISE_COORDINATOR_TIMEOUT", 1, INT_MAX, "600"));
  return PostAddress(launch.rendezvous, launch.self->name,
                     rpc::Address{launch.host, address.port}.ToString(),
                     std::chrono::seconds(patience));
}

absl::StatusOr<std::shared_ptr<Cluster>> ClusterFromEnv(
    const absl::StatusOr<rpc::Credentials>& loaded) {
  SW_ASSIGN_OR_RETURN(const std::optional<Launch> launch, LaunchFromEnv());
  if (!launch) {
    return FailedPrecondition(
        "no launcher describes a cluster: set TF_CONFIG, or run under srun or ",
        "mpiexec; on one machine, start a local cluster");
  }
  if (launch->is_evaluator) return FailedPrecondition(kEvaluatorAdvice);
  if (launch->self) {
    return FailedPrecondition("the launcher made this process a ", RoleName(launch->self->role),
                              ", so it should serve; the coordinator is the chief, or rank 0");
  }
  SW_ASSIGN_OR_RETURN(const rpc::Credentials credentials, loaded);
  SW_ASSIGN_OR_RETURN(auto transport, rpc::NewGrpcTransport(credentials));
  if (!launch->rendezvous.empty()) {
    SW_RETURN_IF_ERROR(rpc::CheckAllowed(credentials, {launch->host, 0}));
    return WatchRendezvous(transport, credentials, launch->rendezvous, launch->members);
  }
  auto cluster = std::make_shared<Cluster>(transport, credentials);
  for (const rpc::Member& member : launch->members) SW_RETURN_IF_ERROR(cluster->SetChecked(member));
  return cluster;
}

}  // namespace shardwise::cluster
