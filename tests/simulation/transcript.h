// Writes down a world's messages, a line for each, for tests that read like the protocol.

#ifndef SHARDWISE_TESTS_SIMULATION_TRANSCRIPT_H_
#define SHARDWISE_TESTS_SIMULATION_TRANSCRIPT_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "proto/coordinator/wire.pb.h"
#include "tests/simulation/world.h"

namespace shardwise {

// Leaves out heartbeats, and fields that only tune things. Epochs are numbered in the order that
// they appear. Make the world with a `max_delay` of zero, so that messages come in the order sent.
class Transcript {
 public:
  explicit Transcript(World& world);
  ~Transcript() { world_.network().SetTap(nullptr); }

  // The lines since the last call, after a first newline.
  std::string Take() { return "\n" + std::exchange(lines_, {}); }

 private:
  std::string Describe(const wire::ToServer& message);
  std::string Describe(const wire::FromServer& message);
  int EpochNumber(uint64_t epoch);

  World& world_;
  std::string lines_;
  std::map<uint64_t, int> epochs_;
};

}  // namespace shardwise

#endif  // SHARDWISE_TESTS_SIMULATION_TRANSCRIPT_H_
