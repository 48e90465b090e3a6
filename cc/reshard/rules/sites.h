// Deals whole layers out to the stages of a pipeline, and whole experts out to ranks.

#ifndef SHARDWISE_CC_RESHARD_RULES_SITES_H_
#define SHARDWISE_CC_RESHARD_RULES_SITES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/fs/messages.h"
#include "cc/reshard/rules/model.h"
#include "cc/reshard/rules/rules.h"

namespace shardwise {

// The mesh dimensions to deal along. Either may be empty.
struct Dealing {
  std::string stages;
  std::string experts;
};

// The part of the mesh that holds a tensor.
struct Site {
  Mesh mesh;  // Every dimension, with as many positions as hold the tensor.
  FileList files;
  // If set, the tensor stacks experts along its first axis, which is cut along this dimension.
  std::string stacked_along;
  Mesh rule_mesh;  // `mesh`, with one position along that dimension.
};

struct Sites {
  const Site& Of(size_t array) const { return distinct[of_array[array]]; }

  std::vector<Site> distinct;
  std::vector<uint32_t> of_array;
};

// `rules` are resolved. INVALID_ARGUMENT if a position would get no layer or no expert.
absl::StatusOr<Sites> DealOut(const Rules& rules, const Model& model, const Dealing& dealing,
                              Warnings& warnings);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_SITES_H_
