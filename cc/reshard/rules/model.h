// A checkpoint as rules see it.

#ifndef SHARDWISE_CC_RESHARD_RULES_MODEL_H_
#define SHARDWISE_CC_RESHARD_RULES_MODEL_H_

#include <functional>
#include <string>

#include "absl/types/span.h"
#include "cc/formats/array.h"
#include "cc/reshard/rules/model_config.h"
#include "cc/reshard/rules/names.h"

namespace shardwise {

struct Model {
  // A tensor's names before and after any renaming. A glob may match either.
  struct Names {
    bool Match(const std::string& glob) const {
      return MatchesGlob(glob, before) || (after != before && MatchesGlob(glob, after));
    }

    std::string before;
    std::string after;
  };

  Names NamesOf(const std::string& name) const { return {name, rename ? rename(name) : name}; }

  absl::Span<const NamedArray> arrays;  // In order of name.
  ModelConfig config;
  std::function<std::string(const std::string&)> rename = nullptr;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_MODEL_H_
