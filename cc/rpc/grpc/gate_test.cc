#include "cc/rpc/grpc/gate.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <condition_variable>

#include "cc/base/testing.h"

namespace shardwise::rpc {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kNever = std::chrono::hours(1);

class GateTest : public testing::Test {
 protected:
  ~GateTest() override {
    gate_.reset();
    for (const int socket : sockets_) close(socket);
  }

  void Open(Gate::Limits limits) {
    const auto serve = [this](int socket) {
      const std::lock_guard lock(mutex_);
      sockets_.push_back(socket);
      ++served_;
      changed_.notify_all();
    };
    gate_ = Gate::Open({"127.0.0.1", 0}, limits, serve).value();
  }

  // Connects from a loopback address, and waits until the gate has handed the connection on.
  int Connect(const char* from) {
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in address{AF_INET, 0, {inet_addr(from)}, {}};
    EXPECT_EQ(bind(client, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    address = {AF_INET, htons(gate_->port()), {htonl(INADDR_LOOPBACK)}, {}};
    std::unique_lock lock(mutex_);
    EXPECT_EQ(connect(client, reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
    changed_.wait(lock, [this, before = served_] { return served_ > before; });
    sockets_.push_back(client);
    return client;
  }

  void Admit(int client) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    getsockname(client, reinterpret_cast<sockaddr*>(&address), &size);
    gate_->Admit("127.0.0.1", ntohs(address.sin_port));
  }

  static bool IsCutOff(int client, milliseconds wait = {}) {
    pollfd end{client, POLLIN, 0};
    return poll(&end, 1, static_cast<int>(wait.count())) == 1;
  }

  std::unique_ptr<Gate> gate_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int> sockets_;
  int served_ = 0;
};

TEST_F(GateTest, TheHostWithTheMostStrangersLosesOne) {
  Open({/*strangers=*/4, /*patience=*/kNever, /*grace=*/{}, /*grace_if_silent=*/{}});
  const int member = Connect("127.0.0.1");
  Admit(member);
  const int slow_member = Connect("127.0.0.3");
  std::vector<int> flood(20);
  for (int& client : flood) client = Connect("127.0.0.1");
  for (size_t i = 0; i < 17; ++i) EXPECT_TRUE(IsCutOff(flood[i], kNever));
  for (const int client : {member, slow_member, flood[17], flood[18], flood[19]}) {
    EXPECT_FALSE(IsCutOff(client));
  }
}

TEST_F(GateTest, AStrangerThatHasSpokenKeepsItsPlace) {
  Open({/*strangers=*/2, /*patience=*/kNever, /*grace=*/kNever, /*grace_if_silent=*/{}});
  const int speaker = Connect("127.0.0.1");
  ASSERT_EQ(write(speaker, "a", 1), 1);
  ASSERT_TRUE(IsCutOff(sockets_[0], kNever));  // At this end, that says that the byte has come.
  const int silent = Connect("127.0.0.1");
  Connect("127.0.0.1");
  EXPECT_TRUE(IsCutOff(silent, kNever));
  EXPECT_FALSE(IsCutOff(speaker));
}

TEST_F(GateTest, ClosingItCutsOffMembersToo) {
  Open({});
  const int member = Connect("127.0.0.1");
  Admit(member);
  gate_.reset();
  EXPECT_TRUE(IsCutOff(member, kNever));
}

TEST_F(GateTest, AStrangerThatStaysSilentIsCutOff) {
  Open({/*strangers=*/4, /*patience=*/milliseconds(50), /*grace=*/kNever,
        /*grace_if_silent=*/kNever});
  EXPECT_TRUE(IsCutOff(Connect("127.0.0.1"), kNever));
}

TEST_F(GateTest, AStrangerThatLeavesMakesRoom) {
  Open({/*strangers=*/1, /*patience=*/kNever, /*grace=*/kNever, /*grace_if_silent=*/kNever});
  Connect("127.0.0.1");
  dup2(STDIN_FILENO, sockets_[0]);  // It was closed, and its number has gone to another file.
  EXPECT_FALSE(IsCutOff(Connect("127.0.0.1")));
}

}  // namespace
}  // namespace shardwise::rpc
