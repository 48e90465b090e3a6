#include "c_api/cluster/handles.h"
#include "cc/cluster/launcher.h"
#include "cc/cluster/local_cluster.h"
#include "cc/rpc/grpc/transport.h"

namespace shardwise::c_api {

absl::StatusOr<rpc::Credentials> CredentialsArg(const sw_credentials* credentials) {
  SW_ASSIGN_OR_RETURN(const sw_credentials given, ReadOptions(credentials));
  SW_ASSIGN_OR_RETURN(const auto token, StringArg(given.token, given.token_size, "token"));
  SW_ASSIGN_OR_RETURN(const auto folder, StringArg(given.folder, given.folder_size, "folder"));
  return rpc::LoadCredentials(std::string(token), std::string(folder), given.insecure != 0);
}

absl::StatusOr<rpc::Role> ServerRoleArg(sw_role role) {
  if (role == SW_ROLE_WORKER) return rpc::Role::kWorker;
  if (role == SW_ROLE_PARAMETER_SERVER) return rpc::Role::kParameterServer;
  return InvalidArgument("role ", role, " is neither a worker nor a parameter server");
}

absl::StatusOr<std::shared_ptr<rpc::Transport>> TransportArg(const sw_credentials* credentials) {
  SW_ASSIGN_OR_RETURN(rpc::Credentials loaded, CredentialsArg(credentials));
  return rpc::NewGrpcTransport(std::move(loaded));
}

extern "C" {

sw_error* sw_credentials_generate(const char* path, size_t path_size) {
  return Guard([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const absl::string_view folder, StringArg(path, path_size, "path"));
    return rpc::GenerateCredentials(std::string(folder));
  });
}

sw_error* sw_cluster_create(const sw_credentials* credentials, sw_cluster** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const rpc::Credentials loaded, CredentialsArg(credentials));
    SW_ASSIGN_OR_RETURN(auto transport, rpc::NewGrpcTransport(loaded));
    return Give(std::make_shared<cluster::Cluster>(std::move(transport), loaded), out);
  });
}

sw_error* sw_cluster_from_env(const sw_credentials* credentials, sw_cluster** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(cluster::ClusterFromEnv(CredentialsArg(credentials)), out);
  });
}

sw_error* sw_role_from_env(sw_role* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const std::optional<cluster::Launch> launch, cluster::LaunchFromEnv());
    *out = launch ? SW_ROLE_COORDINATOR : SW_ROLE_FROM_ENV;
    if (launch && launch->is_evaluator) *out = SW_ROLE_EVALUATOR;
    if (launch && launch->self) {
      *out = launch->self->role == rpc::Role::kWorker ? SW_ROLE_WORKER : SW_ROLE_PARAMETER_SERVER;
    }
    return absl::OkStatus();
  });
}

sw_error* sw_cluster_start_local(const sw_local_cluster_options* options, sw_cluster** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const sw_local_cluster_options given, ReadOptions(options));
    cluster::LocalOptions local;
    local.workers = given.workers;
    local.parameter_servers = given.parameter_servers;
    local.restart = given.no_restart == 0;
    SW_ASSIGN_OR_RETURN(local.worker_command, StringsArg(given.worker_command, nullptr,
                                                         given.worker_command_count, "command"));
    SW_ASSIGN_OR_RETURN(local.parameter_server_command,
                        StringsArg(given.parameter_server_command, nullptr,
                                   given.parameter_server_command_count, "command"));
    SW_ASSIGN_OR_RETURN(local.environment, StringsArg(given.environment, nullptr,
                                                      given.environment_count, "environment"));
    return Give(cluster::StartLocalCluster(std::move(local)), out);
  });
}

sw_error* sw_cluster_wait_ready(sw_cluster* cluster, double timeout, uint8_t* out_ready) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster, out_ready);
    SW_ASSIGN_OR_RETURN(const absl::Duration duration, TimeoutArg(timeout));
    SW_ASSIGN_OR_RETURN(*out_ready, Unwrap(cluster)->WaitReady(duration));
    return absl::OkStatus();
  });
}

sw_error* sw_cluster_members(const sw_cluster* cluster, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster, out);
    std::vector<Value> members;
    for (const rpc::Member& member : Unwrap(cluster)->members()) {
      const std::optional<int> pid = Unwrap(cluster)->Pid(member.name);
      members.push_back(Value::Dict({{"name", Value::String(member.name)},
                                     {"role", Value::String(cluster::RoleName(member.role))},
                                     {"address", Value::String(member.address)},
                                     {"pid", pid ? Value::Int(*pid) : Value()}}));
    }
    return Give(Value::List(std::move(members)), out);
  });
}

sw_error* sw_cluster_set_member(sw_cluster* cluster, sw_role role, const char* name,
                                size_t name_size, const char* address, size_t address_size) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster);
    SW_ASSIGN_OR_RETURN(const rpc::Role its_role, ServerRoleArg(role));
    SW_ASSIGN_OR_RETURN(const auto its_name, StringArg(name, name_size, "name"));
    SW_ASSIGN_OR_RETURN(const auto its_address, StringArg(address, address_size, "address"));
    return Unwrap(cluster)->SetChecked({its_role, std::string(its_name), std::string(its_address)});
  });
}

sw_error* sw_cluster_add_worker(sw_cluster* cluster, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster, out);
    SW_ASSIGN_OR_RETURN(std::string name, Unwrap(cluster)->AddMember(rpc::Role::kWorker));
    return Give(Value::String(std::move(name)), out);
  });
}

sw_error* sw_cluster_add_parameter_server(sw_cluster* cluster, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster, out);
    SW_ASSIGN_OR_RETURN(std::string name, Unwrap(cluster)->AddMember(rpc::Role::kParameterServer));
    return Give(Value::String(std::move(name)), out);
  });
}

sw_error* sw_cluster_remove_member(sw_cluster* cluster, const char* name, size_t name_size) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(cluster);
    SW_ASSIGN_OR_RETURN(const absl::string_view text, StringArg(name, name_size, "name"));
    return Unwrap(cluster)->RemoveMember(std::string(text));
  });
}

void sw_cluster_close(sw_cluster* cluster) {
  sw_error_release(Guard([&] {
    if (cluster == nullptr) return absl::OkStatus();
    Unwrap(cluster)->End();
    Unwrap(cluster)->Close();
    return absl::OkStatus();
  }));
}

void sw_cluster_release(sw_cluster* cluster) { Release(cluster); }

}  // extern "C"
}  // namespace shardwise::c_api
