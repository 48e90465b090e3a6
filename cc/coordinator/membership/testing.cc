#include "cc/coordinator/membership/testing.h"

#include <algorithm>
#include <utility>

namespace shardwise::coordinator {

ScriptedCluster::ScriptedCluster()
    : membership_(options_, network_.TransportOf("coordinator"), *clock_, trace_, *this,
                  [this](absl::FunctionRef<void()> action) {
                    action();
                    Pump();
                    membership_.Flush();
                  }) {}

ScriptedCluster::~ScriptedCluster() = default;

Peer& ScriptedCluster::Add(const std::string& name) {
  Puppet& puppet = puppets_[name];
  const auto accept = [&puppet](std::shared_ptr<rpc::Stream> stream) {
    puppet.stream = std::move(stream);
    return rpc::Receiver{[&puppet](const rpc::Message& in) {
                           EXPECT_TRUE(puppet.received.MergeFromString(in.header));
                         },
                         [](const absl::Status&) {}};
  };
  puppet.listener = network_.TransportOf(name)->Listen(name, accept).value();
  const rpc::Role role = name[0] == 'w' ? rpc::Role::kWorker : rpc::Role::kParameterServer;
  members_.push_back({role, name, name});
  membership_.Update(members_);
  Advance();
  return *membership_.Find(role, name);
}

void ScriptedCluster::Remove(const std::string& name) {
  members_.erase(std::find_if(members_.begin(), members_.end(),
                              [&](const rpc::Member& member) { return member.name == name; }));
  membership_.Update(members_);
  Advance();
}

void ScriptedCluster::Welcome(const std::string& name, uint64_t incarnation) {
  wire::FromServer message;
  message.mutable_welcome()->set_incarnation(incarnation);
  message.mutable_welcome()->set_status_on_request(true);
  Received(name);
  Say(name, message);
}

Peer& ScriptedCluster::Join(const std::string& name) {
  Peer& peer = Add(name);
  Welcome(name);
  return peer;
}

void ScriptedCluster::Say(const std::string& name, const wire::FromServer& message) {
  puppets_.at(name).stream->Send({message.SerializeAsString(), {}});
  Advance();
}

void ScriptedCluster::BreakStream(const std::string& name) {
  puppets_.at(name).stream->Close(absl::UnavailableError("on purpose"));
  Advance();
}

wire::ToServer ScriptedCluster::Received(const std::string& name) {
  Advance();
  return std::exchange(puppets_.at(name).received, {});
}

void ScriptedCluster::Advance(absl::Duration duration) {
  Pump();
  membership_.Flush();
  rpc::Sleep(*clock_, duration);
}

}  // namespace shardwise::coordinator
