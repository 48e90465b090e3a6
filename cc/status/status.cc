#include "cc/status/status.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "cc/base/status.h"
#include "cc/cluster/listing.h"
#include "cc/formats/job_folder.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"
#include "cc/fs/path.h"
#include "cc/rpc/grpc/transport.h"
#include "cc/server/server.h"
#include "cc/status/stored_job.h"

namespace shardwise {
namespace {

using cluster::ListedCluster;

// Where any of several servers will do, this many are tried, each with its share of the time.
constexpr size_t kMostTried = 4;

// A query, and this user's local clusters, which are looked for once.
struct Search {
  const StatusQuery& query;
  std::vector<ListedCluster> local_clusters;
};

absl::StatusOr<rpc::Credentials> CredentialsFor(const Search& search, const rpc::Address& address) {
  if (!search.query.prefers_local_token || !address.IsLoopback()) return search.query.credentials;
  for (const ListedCluster& local : search.local_clusters) {
    if (std::count(local.addresses.begin(), local.addresses.end(), address.ToString()) == 0)
      continue;
    rpc::Credentials credentials;
    credentials.token = local.token;
    return credentials;
  }
  return search.query.credentials;
}

absl::StatusOr<Value> AskWith(rpc::Credentials credentials, const std::string& address,
                              absl::Duration timeout) {
  SW_ASSIGN_OR_RETURN(const auto transport, rpc::NewGrpcTransport(std::move(credentials)));
  return QueryStatus(*transport, address, timeout);
}

bool IsAbsent(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

// A local cluster's token ends with it, so a lack of credentials matters only if a server is there.
absl::StatusOr<Value> AskIfThere(const Search& search, const std::string& address,
                                 absl::Duration timeout) {
  SW_ASSIGN_OR_RETURN(const rpc::Address parsed, rpc::Address::Parse(address));
  absl::StatusOr<rpc::Credentials> credentials = CredentialsFor(search, parsed);
  if (credentials.ok()) return AskWith(*std::move(credentials), address, timeout);
  if (!parsed.IsLoopback()) return credentials.status();
  rpc::Credentials none;
  none.insecure = true;
  absl::StatusOr<Value> answer = AskWith(std::move(none), address, timeout);
  return answer.ok() || IsAbsent(answer.status()) ? answer : credentials.status();
}

// The first answer that names a coordinator; else any answer; else a refusal; else any error.
absl::StatusOr<Value> AskAny(const Search& search, absl::Span<const std::string> addresses) {
  absl::StatusOr<Value> best = absl::UnavailableError("it has recorded no server");
  addresses = addresses.subspan(0, kMostTried);
  for (const std::string& address : addresses) {
    absl::StatusOr<Value> answer =
        AskIfThere(search, address, search.query.timeout / addresses.size());
    if (answer.ok() && !FieldOf(*answer, "coordinator").is_none()) return answer;
    if (IsAbsent(best.status()) || answer.ok()) best = std::move(answer);
  }
  return best;
}

absl::StatusOr<Value> StatusOfLocalCluster(const Search& search) {
  const std::vector<ListedCluster>& found = search.local_clusters;
  if (found.size() == 1) return AskAny(search, found[0].addresses);
  if (found.empty()) {
    return InvalidArgument(
        "this user runs no local cluster here; give a server's address, or a job's folder");
  }
  return InvalidArgument(
      "this user runs ", found.size(),
      " local clusters; give the address of one: ", ListSome(found.size(), [&](size_t i) {
        return absl::StrCat(found[i].addresses[0], " (of process ", found[i].pid, ")");
      }));
}

absl::StatusOr<Value> CoordinatorOf(const Search& search, const StoredJob& job) {
  SW_ASSIGN_OR_RETURN(const Value server, AskAny(search, job.addresses));
  const Value& coordinator = FieldOf(server, "coordinator");
  const std::string* const id = AsText(FieldOf(FieldOf(coordinator, "job"), "id"));
  if (id != nullptr && *id == JobIdText(job.id)) return coordinator;
  return absl::UnavailableError("its servers have no coordinator of this job");
}

absl::StatusOr<Value> StatusOfJob(const Search& search) {
  SW_ASSIGN_OR_RETURN(const StoredJob job, ReadStoredJob(search.query.target));
  const absl::StatusOr<Value> coordinator = CoordinatorOf(search, job);
  const bool is_known = coordinator.ok() || IsAbsent(coordinator.status());
  return Value::Dict({{"job", job.status},
                      {"running", is_known ? Value::Bool(coordinator.ok()) : Value()},
                      {"coordinator", coordinator.value_or(Value())},
                      {"error", Value::String(std::string(coordinator.status().message()))}});
}

}  // namespace

absl::StatusOr<Value> FindStatus(const StatusQuery& query) {
  const std::string& target = query.target;
  Search search{query, {}};
  if (target.empty() || query.prefers_local_token)
    search.local_clusters = cluster::FindLocalClusters();
  if (target.empty()) return StatusOfLocalCluster(search);
  const bool is_path = target.find('/') != std::string::npos;
  if (const auto address = rpc::Address::Parse(target); !is_path && address.ok()) {
    SW_ASSIGN_OR_RETURN(rpc::Credentials credentials, CredentialsFor(search, *address));
    return AskWith(std::move(credentials), target, query.timeout);
  }
  if (is_path || KindOfPath(target) == PathKind::kFolder) return StatusOfJob(search);
  return InvalidArgument(QuoteName(target), " is neither a job's folder nor an address, HOST:PORT");
}

}  // namespace shardwise
