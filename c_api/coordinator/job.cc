#include "shardwise/job.h"

#include <string>

#include "c_api/coordinator/handles.h"
#include "cc/checkpoint/follow.h"
#include "cc/formats/job_folder.h"
#include "cc/fs/path.h"

namespace shardwise::c_api {
namespace {

absl::StatusOr<std::string> FolderArg(const char* path, size_t size) {
  SW_ASSIGN_OR_RETURN(const std::string given, TextArg(path, size, "path"));
  if (given.empty()) return InvalidArgument("the path of the job's folder is empty");
  return ResolvePath(given);
}

}  // namespace

extern "C" {

sw_resumed sw_coordinator_resumed(const sw_coordinator* coordinator) {
  return coordinator != nullptr ? static_cast<sw_resumed>(Unwrap(coordinator)->resumed())
                                : SW_RESUMED_NO;
}

sw_error* sw_coordinator_once(sw_coordinator* coordinator, const sw_scope* scope, const char* name,
                              size_t name_size, const sw_function* function, const sw_value* args,
                              uint8_t* out_ran) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, function);
    SW_ASSIGN_OR_RETURN(const std::string called, TextArg(name, name_size, "name"));
    SW_ASSIGN_OR_RETURN(
        const bool ran,
        Unwrap(coordinator)->Once(ScopeArg(scope), called, *Unwrap(function), ArgumentsArg(args)));
    if (out_ran != nullptr) *out_ran = static_cast<uint8_t>(ran);
    return absl::OkStatus();
  });
}

sw_error* sw_coordinator_checkpoint(sw_coordinator* coordinator, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(coordinator, out);
    SW_ASSIGN_OR_RETURN(std::string folder, Unwrap(coordinator)->Checkpoint());
    return Give(Value::String(std::move(folder)), out);
  });
}

sw_error* sw_follow_job(const sw_scope* scope, const char* path, size_t path_size,
                        const sw_value* state, const char* since, size_t since_size,
                        sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(state, out);
    SW_ASSIGN_OR_RETURN(const std::string job, FolderArg(path, path_size));
    SW_ASSIGN_OR_RETURN(const std::string digest, TextArg(since, since_size, "since"));
    SW_ASSIGN_OR_RETURN(const Followed followed,
                        FollowJob(ScopeArg(scope), job, Unwrap(state), digest));
    return Give(Value::Dict({{"checkpoint", Value::String(followed.checkpoint)},
                             {"digest", Value::String(followed.digest)},
                             {"increments", Value::Int(followed.increments)},
                             {"gap", Value::Bool(followed.gap)}}),
                out);
  });
}

sw_error* sw_remove_job(const char* path, size_t path_size) {
  return Guard([&]() -> absl::Status {
    SW_ASSIGN_OR_RETURN(const std::string job, FolderArg(path, path_size));
    return RemoveJob(job);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
