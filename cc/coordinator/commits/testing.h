// A commit log and a catalog on a scripted cluster, with shard 1 on ps:0 and shard 2 on ps:1.

#ifndef SHARDWISE_CC_COORDINATOR_COMMITS_TESTING_H_
#define SHARDWISE_CC_COORDINATOR_COMMITS_TESTING_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/membership/testing.h"

namespace shardwise::coordinator {

class CommitsFixture : public ScriptedCluster, public testing::Test {
 protected:
  using Lines = std::vector<std::string>;

  void SetUp() override {
    for (const std::string name : {"ps:0", "ps:1"}) {
      servers_.push_back(&Join(name));
      const uint64_t shard = servers_.size();
      catalog_.Add(shard, {{servers_.back()}, 100});
      catalog_.Create(shard, {}, [](const auto& /*reply*/) {});
      Serve(name);
    }
    while (ids_.next() <= servers_.size()) ids_.New();
  }

  void OnJoined(Peer& peer) override {
    peer.is_worker() ? lender_.OnJoined(peer) : log_.OnJoined(peer);
  }
  void OnUp(Peer& peer, const wire::Welcome& /*welcome*/, bool restarted) override {
    if (restarted) catalog_.OnRestarted(peer);
    log_.OnUp(peer, restarted);
  }
  void OnGone(Peer& peer) override { log_.GiveUp(peer, peer.Unavailable()); }
  void OnMessage(Peer& peer, remote::FromServer& message) override {
    log_.OnReplies(peer, message);
  }
  void Pump() override {
    catalog_.TakeOutDoubted();
    log_.Flush();
  }

  // The server answers all its requests with `outcome`. Returns them, as "commit 3 drop 4" and so
  // on.
  Lines Serve(const std::string& name, const absl::Status& outcome = absl::OkStatus()) {
    Lines lines;
    wire::FromServer replies;
    const wire::ToServer received = Received(name);
    for (const wire::Request& request : received.requests()) {
      lines.push_back(Describe(request));
      replies.add_replies()->set_id(request.id());
      if (!outcome.ok())
        remote::ToWire(outcome, replies.mutable_replies()->rbegin()->mutable_error());
    }
    Say(name, replies);
    return lines;
  }

  using ScriptedCluster::Describe;
  static std::string Describe(const wire::Request& request) {
    Lines words;
    const uint64_t shard = request.variable();
    if (request.kind() == wire::Request::RUN) {
      words.push_back(
          absl::StrCat(request.attempt() != Ids::kReader ? "stage on " : "read ", shard));
    }
    if (request.kind() == wire::Request::CREATE) words.push_back(absl::StrCat("create ", shard));
    if (request.kind() == wire::Request::DELETE) words.push_back(absl::StrCat("delete ", shard));
    if (request.kind() == wire::Request::REWIND) words.emplace_back("rewind");
    for (const uint64_t attempt : request.commit())
      words.push_back(absl::StrCat("commit ", attempt));
    for (const uint64_t attempt : request.drop()) words.push_back(absl::StrCat("drop ", attempt));
    if (!request.entries().empty()) words.push_back("@" + absl::StrJoin(request.entries(), ","));
    return absl::StrJoin(words, " ");
  }

  Lender lender_;
  Positions positions_;
  CommitLog log_{ids_, lender_, positions_};
  Catalog catalog_{membership_, log_};
  std::vector<Peer*> servers_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMITS_TESTING_H_
