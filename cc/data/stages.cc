#include "cc/data/stages.h"

#include <iterator>
#include <set>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::data {
namespace {

constexpr int kOneOrMore = -1;

struct KindInfo {
  const char* name;
  int inputs;
  size_t settings;
  bool has_function;
  absl::StatusOr<StagePtr> (*make)(Recipe);
};

// In the order of StageKind, from 1.
constexpr KindInfo kKinds[] = {
    {"from_numpy", 0, 0, false, NewTensors},
    {"from_npy", 0, 0, false, NewNpy},
    {"range", 0, 3, false, NewRange},
    {"counter", 0, 1, false, NewRange},
    {"from_generator", 0, 0, true, NewGenerator},
    {"zip", kOneOrMore, 0, false, NewZip},
    {"concatenate", 2, 0, false, NewConcatenate},
    {"batch", 1, 2, false, NewBatch},
    {"unbatch", 1, 0, false, NewUnbatch},
    {"shard", 1, 2, false, NewSlice},
    {"take", 1, 1, false, NewSlice},
    {"skip", 1, 1, false, NewSlice},
    {"repeat", 1, 1, false, NewRepeat},
    {"epoch", 1, 1, false, NewRepeat},
    {"shuffle", 1, 2, false, NewShuffle},
    {"map", 1, 0, true, NewMap},
    {"filter", 1, 0, true, NewFilter},
    {"prefetch", 1, 1, false, NewPrefetch},
    {"cut", 1, 4, false, NewCut},
    {"group", 1, 1, false, NewGroup},
    {"from_arrow", 0, 1, false, NewArrow},
    {"from_parts", 0, 1, true, NewParts},
    {"map", 1, 1, true, NewParallelMap},
    {"ignore_errors", 1, 1, false, NewIgnoreErrors},
    {"pad", 1, 1, false, NewPad},
};

absl::Status CheckParts(const KindInfo& kind, const Recipe& recipe) {
  if (kind.inputs == kOneOrMore && recipe.inputs.empty()) {
    return InvalidArgument(kind.name, " needs at least one dataset");
  }
  if (kind.has_function && recipe.function == nullptr) {
    return InvalidArgument(kind.name, " needs a function");
  }
  if ((kind.inputs != kOneOrMore && recipe.inputs.size() != static_cast<size_t>(kind.inputs)) ||
      recipe.settings.size() != kind.settings) {
    return InvalidArgument(kind.name, " has the wrong number of inputs or settings");
  }
  for (const StagePtr& input : recipe.inputs) {
    if (input->depth() >= kMaxStageDepth) {
      return InvalidArgument("a dataset can be at most ", kMaxStageDepth,
                             " stages deep; join many datasets pairwise, or use from_npy");
    }
  }
  return absl::OkStatus();
}

void Visit(const StagePtr& stage, std::set<const Stage*>& seen, std::vector<StagePtr>& order) {
  if (!seen.insert(stage.get()).second) return;
  for (const StagePtr& input : stage->recipe().inputs) Visit(input, seen, order);
  order.push_back(stage);
}

}  // namespace

absl::StatusOr<Dataset> Build(Recipe recipe) {
  const auto number = static_cast<int64_t>(recipe.kind);
  if (number < 1 || number > static_cast<int64_t>(std::size(kKinds))) {
    return InvalidArgument("unknown kind of dataset stage ", number);
  }
  const KindInfo& kind = kKinds[number - 1];
  SW_RETURN_IF_ERROR(CheckParts(kind, recipe));
  SW_ASSIGN_OR_RETURN(StagePtr stage, kind.make(std::move(recipe)));
  if (!stage->deferred()) {
    SW_RETURN_IF_ERROR(stage->Describe().status());
    SW_RETURN_IF_ERROR(stage->Measure().status());
  }
  return Dataset(std::move(stage));
}

const char* StageName(StageKind kind) { return kKinds[static_cast<int>(kind) - 1].name; }

std::vector<StagePtr> InputsFirst(const StagePtr& root) {
  std::set<const Stage*> seen;
  std::vector<StagePtr> order;
  Visit(root, seen, order);
  return order;
}

}  // namespace shardwise::data
