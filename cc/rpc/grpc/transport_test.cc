#include "cc/rpc/grpc/transport.h"

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>

#include "cc/base/testing.h"

namespace shardwise::rpc {
namespace {

Credentials WithToken(const char* token) { return LoadCredentials(token, "", false).value(); }

Credentials NewTls(const std::string& name) {
  const std::string folder = testing::TempDir() + "/" + name;
  SW_EXPECT_OK(GenerateCredentials(folder));
  SW_EXPECT_ERROR(GenerateCredentials(folder), kAlreadyExists, name);
  return LoadCredentials("", folder, false).value();
}

class TransportTest : public testing::Test {
 protected:
  // Echoes each message.
  void Serve(const Credentials& credentials) {
    const auto accept = [this](const std::shared_ptr<Stream>& stream) {
      ++accepted_;
      return Receiver{[stream](Message message) { stream->Send(std::move(message)); },
                      [this](const absl::Status&) { ++closed_; }};
    };
    listener_ = NewGrpcTransport(credentials).value()->Listen("localhost:0", accept).value();
  }

  // Sends `messages`, and gives as many replies, or why the stream closed first.
  static absl::StatusOr<std::vector<Message>> Talk(const Credentials& credentials,
                                                   const std::string& address,
                                                   const std::vector<Message>& messages) {
    std::vector<Message> replies;
    std::promise<void> answered;
    const auto closed = std::make_shared<std::promise<absl::Status>>();
    const auto stream = NewGrpcTransport(credentials)
                            .value()
                            ->Connect(address, {[&](Message reply) {
                                                  replies.push_back(std::move(reply));
                                                  if (replies.size() == messages.size())
                                                    answered.set_value();
                                                },
                                                [&, closed](const absl::Status& why) {
                                                  if (replies.size() < messages.size())
                                                    answered.set_value();
                                                  closed->set_value(why);
                                                }});
    for (const Message& message : messages) stream->Send(message);
    answered.get_future().wait();
    stream->Close(absl::CancelledError("done"));
    const absl::Status why = closed->get_future().get();
    if (replies.size() < messages.size()) return why;
    return replies;
  }

  std::atomic<int> accepted_ = 0;
  std::atomic<int> closed_ = 0;
  std::unique_ptr<Listener> listener_;
};

TEST_F(TransportTest, DeliversSmallAndLargeMessagesInOrder) {
  Serve(WithToken("secret"));
  const Tensor large = Tensor::Allocate(DType::kInt32, {5 << 20}).value();
  for (int i = 0; i < 5 << 20; i += 1 << 10) std::memset(large.as<int32_t>() + i, i >> 10, 4 << 10);
  std::vector<Message> messages(2000);
  for (size_t i = 0; i < messages.size(); ++i) messages[i].header = std::to_string(i);
  messages[1000].payloads = {large};
  SW_ASSERT_OK_AND_ASSIGN(auto replies, Talk(WithToken("secret"), listener_->address(), messages));
  for (size_t i = 0; i < messages.size(); ++i) ASSERT_EQ(replies[i].header, messages[i].header);
  EXPECT_TRUE(replies[1000].payloads[0].bytes() == large.bytes());
}

TEST_F(TransportTest, AWrongTokenNeverReachesTheAcceptor) {
  Serve(WithToken("secret"));
  const Credentials none = LoadCredentials("", "", /*insecure=*/true).value();
  for (const Credentials& wrong : {WithToken("secre"), WithToken("secreT"), none}) {
    SW_EXPECT_ERROR(Talk(wrong, listener_->address(), {{}}), kUnauthenticated, "refused the token");
  }
  EXPECT_EQ(accepted_, 0);
}

TEST_F(TransportTest, TlsTrustsOnlyTheClustersOwnAuthority) {
  const Credentials ours = NewTls("ours");
  Credentials theirs = NewTls("theirs");
  theirs.token = ours.token;
  Serve(ours);
  SW_EXPECT_ERROR(Talk(theirs, listener_->address(), {{}}), kUnavailable, "same credentials");
  SW_EXPECT_ERROR(Talk(WithToken(ours.token.c_str()), listener_->address(), {{}}), kUnavailable,
                  "");
  EXPECT_EQ(accepted_, 0);
  SW_EXPECT_OK(Talk(ours, listener_->address(), {{}}));
}

TEST_F(TransportTest, TheTokenIsNotEnoughWithoutTheClustersCertificate) {
  const Credentials ours = NewTls("mutual");
  const Credentials theirs = NewTls("foreign");
  Serve(ours);
  const auto talk_with = [&](const std::string& certificate, const std::string& key) {
    Credentials client = ours;
    client.client_certificate = certificate;
    client.client_key = key;
    return Talk(client, listener_->address(), {{}});
  };
  SW_EXPECT_ERROR(talk_with("", ""), kUnavailable, "client.crt");
  SW_EXPECT_ERROR(talk_with(theirs.client_certificate, theirs.client_key), kUnavailable,
                  "same cred");
  SW_EXPECT_ERROR(talk_with(ours.certificate, ours.key), kUnavailable, "");
  EXPECT_EQ(accepted_, 0);
  SW_EXPECT_OK(talk_with(ours.client_certificate, ours.client_key));
}

TEST_F(TransportTest, DestroyingTheListenerClosesItsStreams) {
  Serve(WithToken("secret"));
  const std::string address = listener_->address();
  const auto transport = NewGrpcTransport(WithToken("secret")).value();
  SW_EXPECT_ERROR(transport->Listen(address, nullptr), kUnavailable, "port is taken");
  std::promise<void> answered;
  const auto closed = std::make_shared<std::promise<absl::Status>>();
  transport
      ->Connect(address, {[&](const Message&) { answered.set_value(); },
                          [closed](const absl::Status& why) { closed->set_value(why); }})
      ->Send({});
  answered.get_future().wait();
  listener_.reset();
  EXPECT_EQ(closed_, 1);
  SW_EXPECT_ERROR(closed->get_future().get(), kUnavailable, address);
  SW_EXPECT_ERROR(Talk(WithToken("secret"), "nonsense", {{}}), kInvalidArgument, "HOST:PORT");
}

TEST_F(TransportTest, AReceiverThatComputesDoesNotStopOtherThreadsMessages) {
  constexpr size_t kBeats = 5;
  std::promise<std::shared_ptr<Stream>> computing;
  std::promise<void> heard;
  const std::shared_future<void> all_heard = heard.get_future();
  const auto transport = NewGrpcTransport(WithToken("secret")).value();
  const auto accept = [&](const std::shared_ptr<Stream>& stream) {
    return Receiver{[&, stream](const Message&) {
                      computing.set_value(stream);
                      all_heard.wait();
                    },
                    [](const absl::Status&) {}};
  };
  listener_ = transport->Listen("localhost:0", accept).value();
  const auto hear = [&heard, beats = size_t{0}](const Message&) mutable {
    if (++beats == kBeats) heard.set_value();
  };
  const auto peer = NewGrpcTransport(WithToken("secret")).value();
  peer->Connect(listener_->address(), {hear, [](const absl::Status&) {}})->Send({});
  const std::shared_ptr<Stream> stream = computing.get_future().get();
  while (all_heard.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready) {
    stream->Send({});
  }
  listener_.reset();
}

TEST(Credentials, ADamagedAuthorityIsNamed) {
  NewTls("damaged");
  const std::string folder = testing::TempDir() + "/damaged";
  std::ofstream(folder + "/ca.crt") << "no certificate";
  SW_EXPECT_ERROR(LoadCredentials("", folder, false), kDataLoss, "has a damaged ca.crt");
}

TEST(Credentials, HalfAClientsPairDoesNotTurnCertificatesOff) {
  for (const std::string name : {"client.crt", "client.key"}) {
    NewTls(name);
    const std::string folder = testing::TempDir() + "/" + name;
    std::filesystem::remove(std::filesystem::path(folder) / name);
    SW_EXPECT_ERROR(LoadCredentials("", folder, false), kDataLoss, "lacks a matching pair");
  }
}

TEST(CheckAllowed, OnlyLoopbackGoesWithoutTls) {
  const auto check = [](const char* text) {
    return CheckAllowed(WithToken("secret"), Address::Parse(text).value());
  };
  for (const char* text : {"127.8.0.1:1", "localhost:0", "[::1]:1"}) SW_EXPECT_OK(check(text));
  for (const char* text : {"0.0.0.0:1", "[::]:1", "127.0.0.1.invalid:1"}) {
    SW_EXPECT_ERROR(check(text), kFailedPrecondition, "needs TLS");
  }
  SW_EXPECT_ERROR(LoadCredentials("", "", false), kFailedPrecondition, "no token");
}

}  // namespace
}  // namespace shardwise::rpc
