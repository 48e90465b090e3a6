// How stages call the user's functions. Internal to this package.

#ifndef SHARDWISE_CC_DATA_FUNCTIONS_H_
#define SHARDWISE_CC_DATA_FUNCTIONS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "cc/data/stage.h"

namespace shardwise::data {

// Elements must not depend on who reads them, so there is no scope. And to readers OUT_OF_RANGE
// means the end, which a function's failure must never pass for.
absl::StatusOr<Value> Invoke(const Function& function, const Value& args);

// None, or a nest of specs with tuples for its lists. INVALID_ARGUMENT for anything else.
absl::StatusOr<Value> CheckStatedSpec(const Value& specs);

absl::Status CheckParallelCalls(int64_t calls);

class Map : public Stage {
 public:
  using Stage::Stage;

  // The function's result for one element, in memory of its own.
  absl::StatusOr<Value> Apply(const Value& element) const;

  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const override;
  void Expect(Walk& walk, uint64_t epoch, int64_t index) const override;

 private:
  absl::StatusOr<Length> ComputeLength() const override { return input().length(); }
  absl::StatusOr<Value> ComputeSpec() const override;
  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override;
};

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_FUNCTIONS_H_
