#include "cc/server/server.h"

#include <dlfcn.h>

#include <memory>
#include <optional>
#include <string>

#include "c_api/coordinator/handles.h"
#include "cc/cluster/launcher.h"
#include "cc/status/status.h"

namespace shardwise::c_api {

struct AnnouncedServer {
  std::shared_ptr<Server> server;
  std::shared_ptr<void> announcement;
};

SW_DEFINE_HANDLE(sw_server, AnnouncedServer);
SW_DEFINE_HANDLE(sw_task, std::unique_ptr<Task>);

namespace {

absl::StatusOr<AnnouncedServer> StartServer(sw_role role, std::string address,
                                            const sw_credentials* credentials,
                                            const ServerOptions& options) {
  std::optional<cluster::Launch> launch;
  rpc::Member self;
  if (role == SW_ROLE_FROM_ENV) {
    SW_ASSIGN_OR_RETURN(launch, cluster::LaunchFromEnv());
    if (!launch) return FailedPrecondition("no launcher gave this process a role; name one");
    if (launch->is_evaluator) return FailedPrecondition(cluster::kEvaluatorAdvice);
    if (!launch->self) return FailedPrecondition("the launcher made this process the coordinator");
    self = *launch->self;
  } else {
    SW_ASSIGN_OR_RETURN(self.role, ServerRoleArg(role));
  }
  if (!address.empty()) self.address = std::move(address);
  SW_ASSIGN_OR_RETURN(auto transport, TransportArg(credentials));
  AnnouncedServer started;
  SW_ASSIGN_OR_RETURN(started.server,
                      Server::Start(self.role, self.address, std::move(transport), options));
  if (launch) {
    SW_ASSIGN_OR_RETURN(started.announcement,
                        cluster::Announce(*launch, started.server->address()));
  }
  return started;
}

}  // namespace

extern "C" {

sw_error* sw_server_create(sw_role role, const char* address, size_t address_size,
                           const sw_credentials* credentials, sw_server** out) {
  return sw_server_create_with_options(role, address, address_size, credentials, nullptr, out);
}

sw_error* sw_server_create_with_options(sw_role role, const char* address, size_t address_size,
                                        const sw_credentials* credentials,
                                        const sw_server_options* options, sw_server** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view where, StringArg(address, address_size, "address"));
    SW_ASSIGN_OR_RETURN(const sw_server_options in, ReadOptions(options));
    return Give(StartServer(role, std::string(where), credentials, {in.memory}), out);
  });
}

sw_role sw_server_role(const sw_server* server) {
  if (server == nullptr) return 0;
  const bool worker = Unwrap(server).server->role() == rpc::Role::kWorker;
  return worker ? SW_ROLE_WORKER : SW_ROLE_PARAMETER_SERVER;
}

const char* sw_server_address(const sw_server* server) {
  return server == nullptr ? nullptr : Unwrap(server).server->address().c_str();
}

sw_error* sw_server_run(sw_server* server, double timeout, uint8_t* out_stopped) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(server, out_stopped);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    return GiveFlag(Unwrap(server).server->Run(limit), out_stopped);
  });
}

void sw_server_drain(sw_server* server) {
  if (server != nullptr) Quietly([&] { Unwrap(server).server->Drain(); });
}

uint8_t sw_server_is_stopped(const sw_server* server) {
  return static_cast<uint8_t>(server != nullptr && Unwrap(server).server->stopped());
}

void sw_server_stop(sw_server* server) {
  if (server != nullptr) Quietly([&] { Unwrap(server).server->Stop(); });
}

void sw_server_release(sw_server* server) { Release(server); }

sw_error* sw_query_status(const char* address, size_t address_size,
                          const sw_credentials* credentials, double timeout, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view where, StringArg(address, address_size, "address"));
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    SW_ASSIGN_OR_RETURN(const sw_credentials given, ReadOptions(credentials));
    const bool is_default = given.token_size == 0 && given.folder_size == 0 && given.insecure == 0;
    return Give(FindStatus({std::string(where), CredentialsArg(credentials), is_default, limit}),
                out);
  });
}

sw_error* sw_load_plugin(const char* path, size_t path_size) {
  return Guard([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const absl::string_view given, StringArg(path, path_size, "path"));
    // Without a slash, dlopen would search the system's folders.
    const std::string file =
        absl::StrCat(given.find('/') == absl::string_view::npos ? "./" : "", given);
    // A plug-in need not be linked to this library, even if a binding loaded that privately.
    if (Dl_info self; dladdr(reinterpret_cast<void*>(&StartServer), &self) != 0) {
      dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    }
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* init = library == nullptr ? nullptr : dlsym(library, "sw_plugin_init");
    if (init == nullptr) {
      const char* why = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread.
      return Error(absl::StatusCode::kNotFound,
                   "cannot load the plug-in: ", why != nullptr ? why : file);
    }
    return Annotate(TakeError(reinterpret_cast<sw_plugin_init_fn>(init)()), file);
  });
}

sw_error* sw_server_take_task(sw_server* server, double timeout, sw_task** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(server, out);
    SW_ASSIGN_OR_RETURN(const absl::Duration limit, TimeoutArg(timeout));
    SW_ASSIGN_OR_RETURN(std::unique_ptr<Task> task, Unwrap(server).server->TakeTask(limit));
    *out = nullptr;
    return task != nullptr ? Give(std::move(task), out) : absl::OkStatus();
  });
}

const sw_function* sw_task_function(const sw_task* task) {
  return task == nullptr ? nullptr : Lend<sw_function>(Unwrap(task)->function());
}

const sw_value* sw_task_args(const sw_task* task) {
  return task == nullptr ? nullptr : Lend<sw_value>(Unwrap(task)->args());
}

const sw_scope* sw_task_scope(const sw_task* task) {
  return task == nullptr ? nullptr : Lend<sw_scope>(Unwrap(task)->scope());
}

sw_error* sw_task_finish(sw_task* task, const sw_value* result) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(task);
    return Unwrap(task)->Finish(result != nullptr ? Unwrap(result) : Value());
  });
}

sw_error* sw_task_fail(sw_task* task, sw_code code, const char* message, size_t message_size) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(task);
    SW_RETURN_IF_ERROR(StringArg(message, message_size, "message").status());
    return Unwrap(task)->Finish(TakeError(sw_error_create(code, message, message_size)));
  });
}

void sw_task_release(sw_task* task) { Release(task); }

sw_error* sw_current_task(const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    return Give(DescribeCurrentTask(ScopeArg(scope)), out);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
