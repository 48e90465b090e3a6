#include "tests/simulation/transcript.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cc/coordinator/common/ids.h"

namespace shardwise {
namespace {

using Phrases = std::vector<std::string>;

// A host's name, without the number of its start.
std::string Member(const std::string& host) { return host.substr(0, host.find('#')); }

// Coordinators call workers and parameter servers, and workers call parameter servers.
bool IsToServer(const std::string& from, const std::string& to) {
  const bool to_ps = absl::StartsWith(to, "ps:");
  return to_ps || (absl::StartsWith(to, "worker:") && !absl::StartsWith(from, "ps:"));
}

std::string Code(const wire::Status& status) {
  return absl::StatusCodeToString(static_cast<absl::StatusCode>(status.code()));
}

std::string Action(const wire::Request& request) {
  const std::string entries = absl::StrJoin(request.entries(), ",");
  switch (request.kind()) {
    case wire::Request::CREATE:
      return absl::StrCat("entry ", entries, " creates shard ", request.variable());
    case wire::Request::DELETE:
      return absl::StrCat("entry ", entries, " deletes shard ", request.variable());
    case wire::Request::REWIND:
      return absl::StrCat("entry ", entries, " rewinds");
    case wire::Request::SNAPSHOT:
      return absl::StrCat("entry ", entries, " snapshots shard ",
                          absl::StrJoin(request.shards(), ","));
    case wire::Request::READ_SNAPSHOT:
      return "read the snapshot";
    case wire::Request::START_TRANSFER:
      return "start a transfer";
    case wire::Request::POLL_TRANSFER:
      return "poll it";
    case wire::Request::RELEASE:
      return "release";
    case wire::Request::SETTLE:
      if (!request.commit().empty()) {
        return absl::StrCat("entry ", entries, " commits attempt ",
                            absl::StrJoin(request.commit(), ","));
      }
      if (request.drop().empty()) return "ping";
      return absl::StrCat("drop attempt ", absl::StrJoin(request.drop(), ","));
    default:
      if (request.attempt() <= coordinator::Ids::kReader)
        return absl::StrCat("read shard ", request.variable());
      return absl::StrCat("attempt ", request.attempt(), " uses shard ", request.variable());
  }
}

std::string Outcome(const wire::Done& done) {
  if (done.outcome() == wire::Done::NOT_RUN) return "did not run";
  if (done.outcome() == wire::Done::SERVER_LOST) return "lost " + done.lost_server();
  if (done.has_error()) return "failed with " + Code(done.error());
  return "finished, staged on " + absl::StrJoin(done.staged_on(), ",");
}

}  // namespace

Transcript::Transcript(World& world) : world_(world) {
  world.network().SetTap([this](const auto& from, const auto& to, const rpc::Message& message) {
    const auto read = [&](auto proto) {
      return proto.ParseFromString(message.header) ? Describe(proto) : "(damaged)";
    };
    const std::string text =
        IsToServer(from, to) ? read(wire::ToServer()) : read(wire::FromServer());
    if (text.empty()) return;
    absl::StrAppendFormat(&lines_, "%11s > %-11s  %s\n", Member(from), Member(to), text);
  });
}

std::string Transcript::Describe(const wire::ToServer& message) {
  Phrases phrases;
  if (message.has_hello()) {
    phrases.push_back(absl::StrCat("hello, epoch ", EpochNumber(message.hello().epoch())));
  }
  for (const wire::Address& server : message.servers()) phrases.push_back("find " + server.name());
  for (const wire::Request& request : message.requests()) {
    phrases.push_back(absl::StrCat("#", request.id(), " ", Action(request)));
  }
  for (const wire::Task& task : message.tasks()) {
    phrases.push_back(absl::StrCat("run attempt ", task.attempt()));
  }
  if (message.goodbye()) phrases.emplace_back("goodbye");
  return absl::StrJoin(phrases, "; ");
}

std::string Transcript::Describe(const wire::FromServer& message) {
  Phrases phrases;
  if (message.has_welcome()) phrases.emplace_back("welcome");
  if (message.has_refusal()) phrases.push_back("refused with " + Code(message.refusal()));
  if (message.has_incumbent()) {
    phrases.push_back(absl::StrCat("it serves epoch ", EpochNumber(message.incumbent().epoch())));
  }
  for (const wire::Reply& reply : message.replies()) {
    phrases.push_back(absl::StrCat("#", reply.id(), " ", Code(reply.error())));
  }
  for (const wire::Done& done : message.dones()) {
    phrases.push_back(absl::StrCat("attempt ", done.attempt(), " ", Outcome(done)));
  }
  return absl::StrJoin(phrases, "; ");
}

int Transcript::EpochNumber(uint64_t epoch) {
  return epochs_.try_emplace(epoch, epochs_.size() + 1).first->second;
}

}  // namespace shardwise
