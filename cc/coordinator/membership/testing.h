// A cluster whose members a test plays itself, for the unit tests of a coordinator's parts.
//
//   ScriptedCluster cluster;
//   Peer& server = cluster.Join("ps:0");
//   ...  // Whatever fills its outbox.
//   EXPECT_EQ(cluster.Received("ps:0").requests_size(), 1);

#ifndef SHARDWISE_CC_COORDINATOR_MEMBERSHIP_TESTING_H_
#define SHARDWISE_CC_COORDINATOR_MEMBERSHIP_TESTING_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cc/base/testing.h"
#include "cc/coordinator/common/ids.h"
#include "cc/coordinator/membership/membership.h"
#include "cc/rpc/network.h"
#include "cc/rpc/simulation.h"

namespace shardwise::coordinator {

// A fixture overrides the listener's methods that its part needs.
class ScriptedCluster : public Membership::Listener {
 public:
  ScriptedCluster();
  ~ScriptedCluster() override;

  // Lists a member, "worker:N" or "ps:N", which accepts streams and says nothing yet.
  Peer& Add(const std::string& name);
  void Remove(const std::string& name);
  // The member answers the latest hello. A new incarnation means that it has restarted.
  void Welcome(const std::string& name, uint64_t incarnation = 1);
  Peer& Join(const std::string& name);  // Add, then Welcome.
  void Say(const std::string& name, const wire::FromServer& message);
  void BreakStream(const std::string& name);

  // All that the member has been sent since the last call, merged into one message.
  wire::ToServer Received(const std::string& name);
  // Sends the outboxes, and lets time pass. Nobody ticks unless the test does.
  void Advance(absl::Duration duration = absl::Milliseconds(1));

  void OnJoined(Peer& /*peer*/) override {}
  void OnUp(Peer& /*peer*/, const wire::Welcome& /*welcome*/, bool /*restarted*/) override {}
  void OnDown(Peer& /*peer*/, bool /*unexpected*/) override {}
  void OnGone(Peer& /*peer*/) override {}
  void OnLeaving(Peer& /*peer*/) override {}
  void OnMessage(Peer& /*peer*/, remote::FromServer& /*message*/) override {}
  void OnDisplaced(const absl::Status& /*reason*/) override {}
  Value Describe() const override { return Value::String("the status"); }
  // Comes before each sending of the outboxes.
  virtual void Pump() {}

 protected:
  CoordinatorOptions options_;
  const std::shared_ptr<rpc::Simulation> clock_ = std::make_shared<rpc::Simulation>(1);
  rpc::Network network_{clock_, 1, absl::ZeroDuration()};
  Trace trace_;
  Ids ids_{[] {}};
  Membership membership_;

 private:
  struct Puppet {
    std::unique_ptr<rpc::Listener> listener;
    std::shared_ptr<rpc::Stream> stream;
    wire::ToServer received;
  };

  std::vector<rpc::Member> members_;
  std::map<std::string, Puppet> puppets_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_MEMBERSHIP_TESTING_H_
