#include "cc/cluster/tf_config.h"

#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "cc/base/status.h"
#include "cc/rpc/grpc/address.h"

namespace shardwise::cluster {
namespace {

// TensorFlow takes an index as a number, or as text.
absl::StatusOr<int> IndexOf(const nlohmann::json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  int index = 0;
  if (absl::SimpleAtoi(text, &index) && index >= 0) return index;
  return InvalidArgument("'", text, "' is not a task's index; they count from 0");
}

// A job is a list of addresses, or a map from indices to them.
absl::StatusOr<std::map<int, std::string>> TasksOf(const nlohmann::json& job) {
  std::map<int, std::string> tasks;
  for (const auto& task : job.items()) {
    if (!job.is_structured()) return InvalidArgument("a job is ", job.dump(), ", and not a list");
    SW_ASSIGN_OR_RETURN(const int index, IndexOf(task.key()));
    if (!tasks.emplace(index, task.value().get<std::string>()).second) {
      return InvalidArgument("a job has two tasks with the index ", index);
    }
  }
  return tasks;
}

}  // namespace

absl::StatusOr<Launch> ParseTfConfig(const std::string& text) try {
  const nlohmann::json config = nlohmann::json::parse(text);
  const auto type = config.at("task").at("type").get<std::string>();
  SW_ASSIGN_OR_RETURN(const int index,
                      IndexOf(config.at("task").value("index", nlohmann::json(0))));
  Launch launch;
  launch.is_evaluator = type == "evaluator";
  if (launch.is_evaluator) return launch;
  for (const rpc::Role role : {rpc::Role::kParameterServer, rpc::Role::kWorker}) {
    SW_ASSIGN_OR_RETURN(const auto tasks,
                        TasksOf(config.at("cluster").value(RoleName(role), nlohmann::json())));
    for (const auto& [i, given] : tasks) {
      SW_ASSIGN_OR_RETURN(rpc::Address address, rpc::Address::Parse(given));
      launch.members.push_back({role, MemberName(role, i), given});
      if (type != RoleName(role) || index != i) continue;
      if (!address.IsLoopback()) address.host = "0.0.0.0";  // A service's name is not the pod's.
      launch.self = {role, MemberName(role, i), address.ToString()};
    }
  }
  if (!launch.self && type != "chief" && type != "master") {
    return InvalidArgument("the task is ", type, " ", index, ", which is not the chief, an ",
                           "evaluator, or a worker or ps that the cluster lists");
  }
  return launch;
} catch (const nlohmann::json::exception& error) {
  return InvalidArgument(R"(expected {"cluster": {"worker": ["HOST:PORT"]}, "task": {"type": )",
                         R"("worker", "index": 0}}: )", error.what());
}

}  // namespace shardwise::cluster
