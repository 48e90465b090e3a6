#include "cc/reshard/rules/coverage.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"

namespace shardwise {
namespace {

constexpr int64_t kLargeBytes = int64_t{1} << 20;

const Coverage::Block* BlockOf(const Coverage& coverage, absl::string_view name) {
  for (absl::string_view prefix = ParentPrefix(name); !prefix.empty();
       prefix = ParentPrefix(prefix.substr(0, prefix.size() - 1))) {
    const auto block = coverage.cut_by_head.find(std::string(prefix));
    if (block != coverage.cut_by_head.end()) return &block->second;
  }
  return nullptr;
}

// A rule for all the rest of a model says nothing about a block that other rules have cut.
bool IsDecided(const Model& model, const Coverage& coverage, size_t index) {
  const std::string* glob = coverage.replicating_globs[index];
  const Coverage::Block* block =
      glob != nullptr ? BlockOf(coverage, model.arrays[index].name) : nullptr;
  return coverage.covered[index] &&
         (block == nullptr || !model.NamesOf(block->cut_weight).Match(*glob));
}

// The end of a warning about it, or null.
const char* ProblemOf(const Model& model, const Coverage& coverage, const NamedArray& array) {
  const int64_t count = NumElements(array.spec.shape);
  const Coverage::Block* found = BlockOf(coverage, array.name);
  const Attention* block = found != nullptr ? &found->attention : nullptr;
  const bool is_norm = absl::StrContains(array.name, "norm");
  if (block != nullptr && count > 1 && !(is_norm && count == block->head_size) &&
      (count > block->head_size || count == block->heads)) {
    return is_norm
               ? "a norm over all heads, which stays whole on every rank while the heads are cut. "
                 "As transformers and vLLM do, gather the heads, apply it, and cut them again"
               : "whole on every rank, though the rest of its attention block is cut by head";
  }
  if (LastPart(array.name) == "bias" && !model.config.exists()) {
    const NamedArray* weight =
        FindByName(model.arrays, absl::StrCat(ParentPrefix(array.name), "weight"));
    if (weight != nullptr && coverage.covered[weight - model.arrays.begin()]) {
      return "whole on every rank. Without a config.json it is not known which axis of its weight "
             "a bias follows, so give it a rule";
    }
  }
  return array.num_bytes() >= kLargeBytes ? "large, and whole on every rank" : nullptr;
}

}  // namespace

void WarnOfUncovered(const Model& model, const Coverage& coverage, Warnings& warnings) {
  // One warning names a tensor and its twins in other layers.
  std::map<std::pair<std::string, std::string>, std::vector<size_t>> groups;
  for (size_t i = 0; i < model.arrays.size(); ++i) {
    const char* problem =
        IsDecided(model, coverage, i) ? nullptr : ProblemOf(model, coverage, model.arrays[i]);
    if (problem != nullptr) groups[{WithoutNumbers(model.arrays[i].name), problem}].push_back(i);
  }
  const bool has_rules = absl::c_linear_search(coverage.covered, true);
  for (const auto& [kind, indices] : groups) {
    const auto name = [&, &indices = indices](size_t i) {
      return QuoteName(model.arrays[indices[i]].name);
    };
    warnings.push_back(absl::StrCat("no rule matches ", ListSome(indices.size(), name), ": ",
                                    kind.second, ". To accept that, add the rule ",
                                    QuoteName(kind.first + "=replicated"),
                                    has_rules ? "" : "; to cut a known model, use --rules auto"));
  }
}

}  // namespace shardwise
