// A network inside one process, for tests. Under a Simulation it repeats exactly; under the system
// clock it delivers on that clock's thread, so that a race detector has something to see.

#ifndef SHARDWISE_CC_RPC_NETWORK_H_
#define SHARDWISE_CC_RPC_NETWORK_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "cc/rpc/clock.h"
#include "cc/rpc/transport.h"

namespace shardwise::rpc {

// Thread-safe. A host is any name; its listener's address is that name too.
class Network {
 public:
  // What becomes of a message. A stream never skips one, so losing it means losing the stream.
  enum class Fate : uint8_t {
    kDeliver,
    kBreak,     // Both ends are told.
    kSwallow,   // Neither end is told, and nothing more arrives either way.
    kLastWord,  // It arrives, and then the stream breaks: the reply is what is lost.
  };
  // Sees each message, numbered from 0, as it is about to arrive. Runs with no lock held.
  using Judge = std::function<Fate(int64_t number, const std::string& from, const std::string& to)>;
  // Likewise, with what the message says.
  using Tap = std::function<void(const std::string& from, const std::string& to, const Message&)>;

  // Each message takes a random time up to `max_delay`, and never overtakes another of its stream.
  Network(const std::shared_ptr<Clock>& clock, uint64_t seed, absl::Duration max_delay);

  std::shared_ptr<Transport> TransportOf(const std::string& host);

  void SetJudge(Judge judge);
  void SetTap(Tap tap);
  // Nothing reaches or leaves a frozen host until it thaws.
  void Freeze(const std::string& host, bool frozen);
  // Breaks the host's streams, losing what is on its way, and refuses any more.
  void Kill(const std::string& host);

  int64_t messages() const;
  int64_t payload_bytes() const;

  class Fabric;

 private:
  std::shared_ptr<Fabric> fabric_;
};

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_NETWORK_H_
