#include "cc/cluster/tf_config.h"

#include <nlohmann/json.hpp>

#include "cc/base/status.h"
#include "cc/rpc/grpc/address.h"

namespace shardwise::cluster {

absl::StatusOr<Launch> ParseTfConfig(const std::string& text) try {
  const nlohmann::json config = nlohmann::json::parse(text);
  const auto type = config.at("task").at("type").get<std::string>();
  const int index = config.at("task").value("index", 0);
  Launch launch;
  for (const rpc::Role role : {rpc::Role::kParameterServer, rpc::Role::kWorker}) {
    const auto addresses = config.at("cluster").value(RoleName(role), std::vector<std::string>());
    for (int i = 0; i < static_cast<int>(addresses.size()); ++i) {
      SW_ASSIGN_OR_RETURN(rpc::Address address, rpc::Address::Parse(addresses[i]));
      launch.members.push_back({role, MemberName(role, i), addresses[i]});
      if (type != RoleName(role) || index != i) continue;
      if (!address.IsLoopback()) address.host = "0.0.0.0";  // A service's name is not the pod's.
      launch.self = {role, MemberName(role, i), address.ToString()};
    }
  }
  if (!launch.self && type != "chief" && type != "master") {
    return InvalidArgument("the task is ", type, " ", index, ", which is neither the chief nor a ",
                           "worker or ps that the cluster lists");
  }
  return launch;
} catch (const nlohmann::json::exception& error) {
  return InvalidArgument(R"(expected {"cluster": {"worker": ["HOST:PORT"]}, "task": {"type": )",
                         R"("worker", "index": 0}}: )", error.what());
}

}  // namespace shardwise::cluster
