// What job_faults_test.cc leaves out, since no fault causes it: copies that could differ.

#include <memory>
#include <utility>

#include "tests/simulation/world.h"

namespace shardwise {
namespace {

// Flips a bit of the next large array that its member receives, once `armed`.
class FlippingTransport final : public rpc::Transport {
 public:
  FlippingTransport(std::shared_ptr<rpc::Transport> real, bool& armed)
      : real_(std::move(real)), armed_(armed) {}

  absl::StatusOr<std::unique_ptr<rpc::Listener>> Listen(const std::string& address,
                                                        Acceptor acceptor) override {
    return real_->Listen(address, [this, acceptor](std::shared_ptr<rpc::Stream> stream) {
      rpc::Receiver receiver = acceptor(std::move(stream));
      receiver.on_message = [this, handle = receiver.on_message](rpc::Message message) {
        if (!message.payloads.empty() && std::exchange(armed_, false)) {
          *message.payloads[0].as<uint8_t>() ^= 1U;
        }
        handle(std::move(message));
      };
      return receiver;
    });
  }
  std::shared_ptr<rpc::Stream> Connect(const std::string& address,
                                       rpc::Receiver receiver) override {
    return real_->Connect(address, std::move(receiver));
  }

 private:
  const std::shared_ptr<rpc::Transport> real_;
  bool& armed_;
};

WorldOptions TwoCopies() {
  WorldOptions options{1, 2};
  options.coordinator.replicas = 2;
  return options;
}

TEST(Copies, ACheckFindsOneBitOfDifference) {
  bool armed = false;
  WorldOptions options = TwoCopies();
  options.wrap_transport = [&](const std::string& name, auto transport) {
    if (name == "ps:1") transport = std::make_shared<FlippingTransport>(transport, armed);
    return transport;
  };
  World world(options);
  const auto variable = world.Zeros({1000});
  SW_ASSERT_OK(Add(Scope(), Value(variable), Scalar(1)));
  SW_EXPECT_OK(world->CheckCopies());
  armed = true;
  SW_ASSERT_OK(Add(Scope(), Value(variable), Scalar(1)));
  SW_EXPECT_ERROR(world->CheckCopies(), kDataLoss, "ps:1");
}

}  // namespace
}  // namespace shardwise
