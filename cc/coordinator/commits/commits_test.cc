// The fixture has made two shards, so entries start at 3, and so do attempts.

#include "cc/coordinator/commits/own_operations.h"
#include "cc/coordinator/commits/testing.h"

namespace shardwise::coordinator {
namespace {

constexpr Catalog::User kAnyone = Catalog::User::kAnyone;

class Commits : public CommitsFixture {
 protected:
  using Outcome = std::optional<absl::Status>;

  void Commit(uint64_t attempt, absl::Span<Peer* const> servers, Outcome& outcome) {
    SW_EXPECT_OK(log_.Commit({attempt, servers}, [&](const absl::Status& s) { outcome = s; }));
  }
  void Write(const std::vector<uint64_t>& shards, Outcome& outcome) {
    std::vector<OwnOperations::Part> parts;
    for (const uint64_t shard : shards) parts.push_back({shard, {}});
    own_.Write(parts, std::nullopt, kAnyone, [&](const auto& reply) { outcome = reply.status(); });
  }

  OwnOperations own_{log_, catalog_};
  Outcome first_;
  Outcome second_;
};

TEST_F(Commits, EntriesAreNumberedAndReachOnlyTheirServers) {
  const uint64_t a = log_.Begin();
  const uint64_t b = log_.Begin();
  Commit(b, servers_, first_);
  Commit(a, {servers_[0]}, second_);
  catalog_.Remove(1);
  EXPECT_EQ(Serve("ps:0"), Lines({"commit 4 commit 3 @3,4", "delete 1 @5"}));
  EXPECT_EQ(first_, std::nullopt);
  EXPECT_EQ(second_, absl::OkStatus());
  EXPECT_EQ(Serve("ps:1"), Lines({"commit 4 @3"}));
  EXPECT_EQ(first_, absl::OkStatus());
}

TEST_F(Commits, TheWatermarkStaysBelowEveryOpenAttempt) {
  const uint64_t slow = log_.Begin();
  Commit(log_.Begin(), {servers_[0]}, first_);
  EXPECT_EQ(Received("ps:0").requests(0).watermark(), slow);
  log_.Drop(slow, {});
  log_.SendWatermarks();
  EXPECT_EQ(Received("ps:0").requests(0).watermark(), slow + 2);
}

TEST_F(Commits, AnEntryIsKeptUntilItsServerHasIt) {
  Commit(log_.Begin(), servers_, first_);
  log_.GiveUp(*servers_[1], absl::UnavailableError("it is silent"));
  SW_EXPECT_ERROR(first_.value_or(absl::OkStatus()), kUnavailable, "silent");
  BreakStream("ps:1");
  Welcome("ps:1");
  EXPECT_EQ(Serve("ps:1"), Lines({"commit 3 @3"}));
  EXPECT_TRUE(log_.caught_up(*servers_[1]));
}

TEST_F(Commits, NothingThatWasStagedBeforeARestartCommits) {
  const uint64_t attempt = log_.Begin();
  BreakStream("ps:1");
  Welcome("ps:1", 2);
  SW_EXPECT_ERROR(log_.Commit({attempt, servers_}, nullptr), kUnavailable, "ps:1 has restarted");
  EXPECT_EQ(Serve("ps:0"), Lines());
  SW_EXPECT_OK(catalog_.Check(1, kAnyone));
  SW_EXPECT_ERROR(catalog_.Check(2, kAnyone), kUnavailable, "ps:1 has restarted and lost");
  EXPECT_EQ(catalog_.usage(*servers_[1]).damaged, 1);
}

TEST_F(Commits, AServerThatFailsACommitHasItsShardsTakenOut) {
  Commit(log_.Begin(), servers_, first_);
  Serve("ps:1", absl::DataLossError("on purpose"));
  SW_EXPECT_ERROR(first_.value_or(absl::OkStatus()), kDataLoss, "on purpose");
  SW_EXPECT_ERROR(catalog_.Check(2, kAnyone), kUnavailable, "could not apply a commit");
  EXPECT_EQ(Serve("ps:1"), Lines({"delete 2 @4"}));
}

TEST_F(Commits, AWriteThatOneShardRefusesIsDroppedOnAll) {
  Write({1, 2}, first_);
  EXPECT_EQ(Serve("ps:0"), Lines({"stage on 1"}));
  Serve("ps:1", absl::ResourceExhaustedError("it is full"));
  SW_EXPECT_ERROR(first_.value_or(absl::OkStatus()), kResourceExhausted, "full");
  EXPECT_EQ(Serve("ps:0"), Lines({"drop 3"}));
}

TEST_F(Commits, OperationsOnAShardKeepTheirOrder) {
  Outcome read;
  Write({1, 2}, first_);
  Write({1}, second_);
  own_.Read({1, {}}, kAnyone, [&](const auto& reply) { read = reply.status(); });
  EXPECT_EQ(Serve("ps:0"), Lines({"stage on 1", "stage on 1"}));
  EXPECT_EQ(Serve("ps:0"), Lines());  // All three wait for the other server.
  Serve("ps:1");
  EXPECT_EQ(Serve("ps:0"), Lines({"commit 3 commit 4 @3,4", "read 1"}));
  EXPECT_EQ(read, absl::OkStatus());
  EXPECT_EQ(first_, std::nullopt);
  Serve("ps:1");
  EXPECT_EQ(first_, absl::OkStatus());
}

TEST_F(Commits, TheEmptiestServerComesFirst) {
  catalog_.Add(9, {{servers_[0]}, 1});
  std::vector<Peer*> sorted = servers_;
  catalog_.SortEmptiestFirst(sorted);
  EXPECT_EQ(sorted[0], servers_[1]);
  catalog_.Remove(9);
  EXPECT_EQ(catalog_.usage(*servers_[0]).bytes, 100);
}

}  // namespace
}  // namespace shardwise::coordinator
