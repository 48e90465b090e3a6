// libFuzzer's entry points, for the target that SHARDWISE_FUZZ_TARGET names. tools/fuzz runs it.

#include <cstdint>
#include <cstdlib>

#include "cc/base/thread_pool.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace {

const shardwise::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const absl::string_view name = absl::NullSafeStringView(std::getenv("SHARDWISE_FUZZ_TARGET"));
  for (const shardwise::fuzz::Target& target : shardwise::fuzz::kTargets) {
    if (name == target.name) chosen = &target;
  }
  SW_LAW(chosen != nullptr, "SHARDWISE_FUZZ_TARGET must name a folder of tests/fuzz/corpus");
  shardwise::SetThreadCount(1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
