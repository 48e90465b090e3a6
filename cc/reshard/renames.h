// New names for tensors.
//
//   module.=               drops a prefix            layers.*.attn.*=blocks.*.attention.*
//   gamma=weight           changes a part

#ifndef SHARDWISE_CC_RESHARD_RENAMES_H_
#define SHARDWISE_CC_RESHARD_RENAMES_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/formats/array.h"

namespace shardwise {

// Each OLD=NEW applies to the result of those before it. Without a *, OLD is the first run of whole
// parts of a name that it equals. With one, it is all of the name, and each * of NEW stands for
// what the same one of OLD matched, which is as little as it can be.
class Renames {
 public:
  static absl::StatusOr<Renames> Parse(absl::Span<const std::string> lines);

  bool empty() const { return pairs_.empty(); }
  std::string Apply(const std::string& name) const { return Apply(name, nullptr); }

  // The arrays' indices, in order of new name. INVALID_ARGUMENT if two would have one name, or if
  // an OLD matches none.
  absl::StatusOr<std::vector<uint32_t>> Order(absl::Span<const NamedArray> arrays) const;

 private:
  std::string Apply(std::string name, std::vector<bool>* used) const;

  std::vector<std::pair<std::string, std::string>> pairs_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RENAMES_H_
