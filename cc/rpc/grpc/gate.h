// A listening port that bounds what strangers can hold.
//
// A connection is a stranger until it is admitted. Strangers are cut off when they have waited too
// long, when there are too many, and when the process is out of descriptors.

#ifndef SHARDWISE_CC_RPC_GRPC_GATE_H_
#define SHARDWISE_CC_RPC_GRPC_GATE_H_

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/rpc/grpc/address.h"

namespace shardwise::rpc {

// A peer that acknowledges nothing for this long is gone.
inline constexpr int kKeepAliveMilliseconds = 60'000;

class Gate {
 public:
  struct Limits {
    // 1,024, or a quarter of `ulimit -n` if that is less.
    static size_t DefaultStrangers();

    size_t strangers = DefaultStrangers();
    std::chrono::milliseconds patience{20'000};
    // No stranger is cut off sooner than this to make room, so a burst of members waits its turn.
    std::chrono::milliseconds grace{5'000};
    std::chrono::milliseconds grace_if_silent{250};
  };

  // Owns the socket of a new connection. Called on the gate's thread.
  using Serve = std::function<void(int socket)>;

  // Listens on each address of the host. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<Gate>> Open(const Address& address, Limits limits,
                                                    Serve serve);
  // Closes the port, and cuts off every connection.
  ~Gate();

  int port() const { return port_; }

  // The connection from `host` (digits, without brackets) and `port` is no longer a stranger.
  void Admit(absl::string_view host, int port);

 private:
  using Time = std::chrono::steady_clock::time_point;

  // Whoever serves a socket closes it, and its number may then come to mean another file.
  struct Socket {
    bool IsStillAt(int descriptor) const;

    int number;
    ino_t inode;
  };
  struct Stranger {
    Socket socket;
    std::string host;
    int port;
    Time since;
    bool has_spoken = false;
  };
  using Strangers = std::list<Stranger>;

  Gate(Limits limits, Serve serve) : limits_(limits), serve_(std::move(serve)) {}

  void Run();
  // These return false if accepting must pause.
  bool Accept(int listener);
  bool MakeRoom();
  void Sweep();
  bool HasHadItsTurn(Stranger& stranger) const;
  void CutOff(const Socket& socket) const;

  const Limits limits_;
  const Serve serve_;
  std::vector<int> listeners_;
  int port_ = 0;
  int stop_ = -1;   // An eventfd.
  int spare_ = -1;  // A place for a duplicate, even when there are no descriptors left.
  std::map<int, Socket> accepted_;  // By number, which bounds it.
  std::thread thread_;

  std::mutex mutex_;
  Strangers strangers_;  // The oldest first.
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_GATE_H_
