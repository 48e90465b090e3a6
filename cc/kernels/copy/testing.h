// Runs a test once for each instruction set.

#ifndef SHARDWISE_CC_KERNELS_COPY_TESTING_H_
#define SHARDWISE_CC_KERNELS_COPY_TESTING_H_

#include <cstdint>

#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace shardwise {

// Calls `test` with dispatch fixed to each target that both the build and the machine have. The
// scalar one is always among them.
template <typename Test>
void ForEachSimdTarget(Test test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_KERNELS_COPY_TESTING_H_
