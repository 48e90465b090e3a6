#include "cc/coordinator/membership/testing.h"

namespace shardwise::coordinator {
namespace {

using Events = std::vector<std::string>;

class MembershipTest : public ScriptedCluster, public testing::Test {
 protected:
  void OnUp(Peer& peer, const wire::Welcome& /*welcome*/, bool restarted) override {
    events_.push_back(peer.name() + (restarted ? " restarted" : " up"));
  }
  void OnDown(Peer& peer, bool unexpected) override {
    events_.push_back(peer.name() + (unexpected ? " lost" : " closed"));
  }
  void OnGone(Peer& peer) override { events_.push_back(peer.name() + " gone"); }
  void OnDisplaced(const absl::Status& /*reason*/) override { events_.emplace_back("displaced"); }

  void Tick(int times) {
    for (int i = 0; i < times; ++i) {
      Advance(membership_.tick_interval());
      membership_.Tick();
    }
  }

  // The member refuses this coordinator for the sake of one of that age.
  void Refuse(const std::string& name, absl::Duration incumbents_age) {
    wire::FromServer message;
    remote::ToWire(absl::AbortedError("taken over"), message.mutable_refusal());
    message.mutable_incumbent()->set_epoch(kHighEpoch);
    message.mutable_incumbent()->set_age_nanos(absl::ToInt64Nanoseconds(incumbents_age));
    Say(name, message);
  }

  static constexpr uint64_t kHighEpoch = uint64_t{1} << 60;
  Events events_;
};

TEST_F(MembershipTest, ANewIncarnationIsARestart) {
  const Peer& server = Join("ps:0");
  BreakStream("ps:0");
  EXPECT_TRUE(Received("ps:0").hello().returning());
  Welcome("ps:0", 1);
  BreakStream("ps:0");
  Welcome("ps:0", 2);
  Remove("ps:0");
  EXPECT_EQ(events_, Events({"ps:0 up", "ps:0 lost", "ps:0 up", "ps:0 lost", "ps:0 restarted",
                             "ps:0 closed", "ps:0 gone"}));
  EXPECT_EQ(server.restarts(), 1);
}

TEST_F(MembershipTest, ASilentMemberIsGivenUpByDegrees) {
  const Peer& worker = Join("worker:0");
  Tick(10);
  EXPECT_TRUE(worker.up());
  Tick(1);
  EXPECT_EQ(worker.state(), Peer::State::kConnecting);
  Tick(2);
  EXPECT_EQ(worker.state(), Peer::State::kUnreachable);
  Tick(58);
  EXPECT_EQ(worker.state(), Peer::State::kAbsent);
  SW_EXPECT_ERROR(worker.Unavailable(), kUnavailable, "worker:0 is unavailable: it was silent");
}

TEST_F(MembershipTest, WorkersAreToldOfEveryServer) {
  Add("ps:0");
  Join("worker:0");
  Add("ps:1");
  Remove("ps:0");
  const wire::ToServer told = Received("worker:0");
  ASSERT_EQ(told.servers_size(), 3);
  EXPECT_EQ(told.servers(1).address(), "ps:1");
  EXPECT_EQ(told.servers(2).name(), "ps:0");
  EXPECT_EQ(told.servers(2).address(), "");
}

TEST_F(MembershipTest, TheStatusGoesOnlyToThoseWhoAskOrCannot) {
  Join("worker:0");
  Add("worker:1");
  wire::FromServer of_version_1_0;
  of_version_1_0.mutable_welcome()->set_incarnation(1);
  Say("worker:1", of_version_1_0);
  Tick(1);
  EXPECT_FALSE(Received("worker:0").has_status());
  EXPECT_TRUE(Received("worker:1").has_status());
  wire::FromServer request;
  request.set_wants_status(true);
  Say("worker:0", request);
  EXPECT_TRUE(Received("worker:0").has_status());
}

TEST_F(MembershipTest, AYoungerCoordinatorRaisesItsEpochEverywhere) {
  Join("worker:0");
  Add("ps:0");
  Refuse("ps:0", absl::Hours(1));
  EXPECT_EQ(Received("ps:0").hello().epoch(), kHighEpoch + 1);
  EXPECT_EQ(Received("worker:0").hello().epoch(), kHighEpoch + 1);
}

TEST_F(MembershipTest, AnOlderOneGoesWithoutThatMember) {
  const Peer& server = Add("ps:0");
  Advance(absl::Seconds(5));
  Refuse("ps:0", absl::Seconds(4));
  EXPECT_TRUE(server.absent());
  EXPECT_LT(Received("ps:0").hello().epoch(), kHighEpoch);
  EXPECT_EQ(events_, Events({"ps:0 gone"}));
}

TEST_F(MembershipTest, OneThatLosesAMemberIsDisplacedWhateverItsClockSays) {
  Join("ps:0");
  BreakStream("ps:0");
  Refuse("ps:0", absl::Hours(1));
  EXPECT_EQ(events_.back(), "displaced");
}

}  // namespace
}  // namespace shardwise::coordinator
