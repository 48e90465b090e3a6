// How long a random test goes on.

#ifndef SHARDWISE_TESTS_SIMULATION_SEEDS_H_
#define SHARDWISE_TESTS_SIMULATION_SEEDS_H_

#include <cstdint>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"

namespace shardwise {

// How many seeds it takes.
inline uint64_t Seeds(uint64_t usual) {
  uint64_t asked = 0;
  const char* text = std::getenv("SHARDWISE_SEEDS");
  return absl::SimpleAtoi(absl::NullSafeStringView(text), &asked) ? asked : usual;
}

}  // namespace shardwise

#endif  // SHARDWISE_TESTS_SIMULATION_SEEDS_H_
