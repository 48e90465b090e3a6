// Warnings about the tensors that rules have left whole on every rank.

#ifndef SHARDWISE_CC_RESHARD_RULES_COVERAGE_H_
#define SHARDWISE_CC_RESHARD_RULES_COVERAGE_H_

#include <map>
#include <string>
#include <vector>

#include "cc/fs/messages.h"
#include "cc/reshard/rules/attention.h"
#include "cc/reshard/rules/model.h"

namespace shardwise {

struct Coverage {
  struct Block {
    Attention attention;
    std::string cut_weight;  // The name of one.
  };

  std::vector<bool> covered;  // By array: whether a rule, or its weight's, decided its layout.
  std::vector<const std::string*> replicating_globs;  // By array: of its "replicated" rule, if any.
  std::map<std::string, Block> cut_by_head;  // By the prefix of an attention block's names.
};

// Of those that are large, and those whose neighbours were cut.
void WarnOfUncovered(const Model& model, const Coverage& coverage, Warnings& warnings);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_RULES_COVERAGE_H_
