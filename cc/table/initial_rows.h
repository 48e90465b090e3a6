// What a key reads as before it has a row: a pure function of a seed and the key.

#ifndef SHARDWISE_CC_TABLE_INITIAL_ROWS_H_
#define SHARDWISE_CC_TABLE_INITIAL_ROWS_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/kernels/random/random.h"
#include "cc/table/keys.h"
#include "cc/values/initializer.h"

namespace shardwise {

// A table's initializer, as plain numbers that can be sent and saved.
struct RowRecipe {
  // INVALID_ARGUMENT unless it is a number or a generator.
  static absl::StatusOr<RowRecipe> Of(const Initializer& initializer);
  // A normal with a standard deviation of 0.01. Its seed comes from `name`, and from how often this
  // process has asked with that name before.
  static RowRecipe NextDefault(const std::string& name);

  int64_t distribution = 0;  // A Distribution, or 0 for the constant `first`.
  std::array<int64_t, 2> seed = {};
  double first = 0;
  double second = 0;
};

// Immutable.
class InitialRows {
 public:
  static absl::StatusOr<std::shared_ptr<const InitialRows>> Create(const RowRecipe& recipe,
                                                                   DType dtype, int64_t dim);

  const RowRecipe& recipe() const { return recipe_; }

  // On this thread. Allocates nothing.
  void Fill(Keys keys, char* const* rows) const noexcept;

 private:
  RowRecipe recipe_;
  int64_t dim_ = 0;
  Tensor constant_;  // One row, unless there is a generator.
  std::optional<RandomGenerator> generator_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_INITIAL_ROWS_H_
