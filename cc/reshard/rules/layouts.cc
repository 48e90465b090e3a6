// A rule cuts a weight's features, and each stored tensor follows from that. The two matrices of a
// feed-forward block must be cut in the same places, though only one of them may have quantization
// blocks along that axis. So a first pass finds, for each length of axis, the block that suits all.

#include "cc/reshard/rules/layouts.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <unordered_set>
#include <utility>

#include "cc/base/status.h"
#include "cc/optim/state.h"
#include "cc/reshard/rules/blocks.h"
#include "cc/reshard/rules/coverage.h"
#include "cc/reshard/rules/weight.h"

namespace shardwise {
namespace {

bool Cuts(const Rule* rule) {
  return rule != nullptr && std::any_of(rule->axes.begin(), rule->axes.end(),
                                        [](const AxisLayout& axis) { return !axis.dims.empty(); });
}

int64_t SumOfRatios(const AxisLayout& axis) {
  return std::max<int64_t>(1,
                           std::accumulate(axis.segments.begin(), axis.segments.end(), int64_t{0}));
}

absl::StatusOr<int64_t> CountShards(const Mesh& mesh, const AxisLayout& axis) {
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::Create({axis}, mesh));
  return layout.num_shards(0);
}

// The variable of whose optimizer an array is a slot, the learning rate or the steps; or null.
const NamedArray* VariableOfState(absl::Span<const NamedArray> arrays, size_t index) {
  const NamedArray& array = arrays[index];
  const absl::string_view part = LastPart(array.name);
  if (part.size() == array.name.size() ||
      (part != kLearningRateName && part != kStepsName && !EndsInSlotName(part))) {
    return nullptr;
  }
  const std::string name = array.name.substr(0, array.name.size() - part.size() - 1);
  const NamedArray* variable = FindByName(arrays, name);
  if (variable == nullptr || !FindByName(arrays, absl::StrCat(name, ".", kLearningRateName))) {
    return nullptr;
  }
  const ShapeView shape = array.spec.shape;
  return ShapeView(variable->spec.shape).subspan(0, shape.size()) == shape ? variable : nullptr;
}

// Which rule each tensor has, and which tensors belong to another.
class Matches {
 public:
  using Visitor = absl::FunctionRef<absl::Status(const Rule& rule, const Weight& weight)>;

  Matches(const Rules& rules, const Model& model)
      : rules_(rules.rules()), model_(model), are_foreign_(rules.AreForOtherModels(model.config)) {}

  // The rules were written for other models, so only names and sizes say that they fit.
  bool are_foreign() const { return are_foreign_; }

  absl::Status Find() {
    std::vector<bool> used(rules_.size());
    is_companion_.resize(model_.arrays.size());
    for (size_t i = 0; i < model_.arrays.size(); ++i) {
      const NamedArray& array = model_.arrays[i];
      const Model::Names stored = model_.NamesOf(array.name);
      const Model::Names known = model_.NamesOf(NameForRules(array.name));
      const Rule* first = nullptr;
      for (size_t r = 0; r < rules_.size(); ++r) {
        const Rule& rule = rules_[r];
        if (first != nullptr && (used[r] || rule.optional)) continue;
        if (!stored.Match(rule.glob) && (known.before == array.name || !known.Match(rule.glob)))
          continue;
        used[r] = true;
        if (first == nullptr) first = &rule;
      }
      rule_of_.push_back(VariableOfState(model_.arrays, i) != nullptr ? nullptr : first);
    }
    for (size_t i = 0; i < model_.arrays.size(); ++i) {
      if (Cuts(rule_of_[i])) ClaimCompanions(i);
    }
    for (size_t r = 0; r < rules_.size(); ++r) {
      if (used[r] || rules_[r].optional) continue;
      const auto name = [&](size_t i) { return QuoteName(model_.arrays[i].name); };
      return InvalidArgument(rules_[r].origin, " matches no tensor; there are ",
                             ListSome(model_.arrays.size(), name));
    }
    return CheckRanks();
  }

  const Rule* RuleOf(size_t index) const { return rule_of_[index]; }

  // Visits each weight that its rule cuts, and puts its name before an error.
  absl::Status ForEachCutWeight(Visitor visit) const {
    for (size_t i = 0; i < model_.arrays.size(); ++i) {
      if (is_companion_[i] || !Cuts(rule_of_[i])) continue;
      const std::string& name = model_.arrays[i].name;
      // Only a rule that checks the size of an axis can be trusted to mean features of experts.
      const bool as_stored = IsStackedExperts(name)
                                 ? rule_of_[i]->units.empty()
                                 : !model_.NamesOf(NameForRules(name)).Match(rule_of_[i]->glob);
      const absl::StatusOr<Weight> weight =
          DescribeWeight(model_.arrays, i, model_.config, as_stored);
      const absl::Status status = weight.ok() ? visit(*rule_of_[i], *weight) : weight.status();
      if (!status.ok()) return Annotate(status, QuoteName(name));
    }
    return absl::OkStatus();
  }

 private:
  void ClaimCompanions(size_t weight) {
    for (const size_t companion : CompanionsOf(model_.arrays, weight)) {
      if (LastPart(model_.arrays[companion].name) == "bias" && !model_.config.exists()) continue;
      is_companion_[companion] = true;
      // A later "replicated" is for the rest of the model.
      const Rule*& own = rule_of_[companion];
      if (own != nullptr && own->any_rank && own > rule_of_[weight]) own = nullptr;
    }
  }

  absl::Status CheckRanks() const {
    for (size_t i = 0; i < model_.arrays.size(); ++i) {
      const Rule* rule = rule_of_[i];
      const NamedArray& array = model_.arrays[i];
      if (rule == nullptr || rule->any_rank || rule->axes.size() == array.spec.shape.size())
        continue;
      return InvalidArgument(rule->origin, " is for ", rule->axes.size(), " axes, but ",
                             QuoteName(array.name), " is ", array.spec.ToString(),
                             "; narrow the glob, or put a rule for that tensor first");
    }
    return absl::OkStatus();
  }

  const std::vector<Rule>& rules_;
  const Model& model_;
  const bool are_foreign_;
  std::vector<const Rule*> rule_of_;  // By array.
  std::vector<bool> is_companion_;    // Of a weight that is cut.
};

class Planner {
 public:
  Planner(const Model& model, const Matches& matches, const Sites& sites, Warnings& warnings)
      : model_(model), matches_(matches), sites_(sites), warnings_(warnings) {}

  absl::StatusOr<std::vector<FilePlacement>> Plan(bool warns_of_uncovered) {
    const size_t count = model_.arrays.size();
    placements_.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      SW_ASSIGN_OR_RETURN(Layout whole, LayoutAt(i, std::vector<AxisLayout>(ShapeOf(i).size())));
      placements_.push_back({std::move(whole), sites_.Of(i).files});
      const Rule* rule = matches_.RuleOf(i);
      coverage_.covered.push_back(rule != nullptr || !sites_.Of(i).stacked_along.empty());
      coverage_.replicating_globs.push_back(rule != nullptr && rule->any_rank ? &rule->glob
                                                                              : nullptr);
    }
    SW_RETURN_IF_ERROR(matches_.ForEachCutWeight([&](const Rule& rule, const Weight& weight) {
      NoteBlocks(rule, weight);
      return absl::OkStatus();
    }));
    SW_RETURN_IF_ERROR(matches_.ForEachCutWeight(
        [&](const Rule& rule, const Weight& weight) { return Place(rule, weight); }));
    SW_RETURN_IF_ERROR(CheckUncutWeights());
    for (size_t i = 0; i < count; ++i) SW_RETURN_IF_ERROR(PlaceIfState(i));
    if (warns_of_uncovered) WarnOfUncovered(model_, coverage_, warnings_);
    return std::move(placements_);
  }

 private:
  using BlockKey = std::pair<std::vector<std::string>, int64_t>;
  struct HashLayout {
    size_t operator()(const Layout& layout) const { return layout.Hash(); }
  };

  const Shape& ShapeOf(size_t index) const { return model_.arrays[index].spec.shape; }

  // An optimizer's state is cut as its variable is.
  absl::Status PlaceIfState(size_t index) {
    const NamedArray* variable = VariableOfState(model_.arrays, index);
    if (variable == nullptr) return absl::OkStatus();
    const FilePlacement& place = placements_[variable - model_.arrays.begin()];
    std::vector<AxisLayout> axes(place.layout.axes().begin(), place.layout.axes().end());
    axes.resize(ShapeOf(index).size());
    SW_ASSIGN_OR_RETURN(Layout layout, Layout::Create(std::move(axes), place.layout.mesh()));
    placements_[index] = {std::move(layout), place.files};
    coverage_.covered[index] = true;
    return absl::OkStatus();
  }

  static BlockKey KeyOf(const AxisLayout& axis, int64_t extent) {
    return {axis.dims, extent / SumOfRatios(axis)};
  }

  void NoteBlocks(const Rule& rule, const Weight& weight) {
    constexpr int64_t kLargest = int64_t{1} << 30;  // No model has such a block; it would overflow.
    for (const Weight::Member& member : weight.members) {
      for (const AxisMap& map : member.axes.value_or(std::vector<AxisMap>())) {
        if (map.features == 1 || map.features > kLargest) continue;
        const auto unit = rule.units.find(map.axis);
        if (unit != rule.units.end() && unit->second.heads) continue;
        int64_t& block = blocks_.try_emplace(KeyOf(rule.axes[map.axis], weight.shape[map.axis]), 1)
                             .first->second;
        block = std::min(std::lcm(block, map.features), kLargest);
      }
    }
  }

  // How `rule` cuts features of `shape`, which are those of the array `index`.
  absl::StatusOr<std::vector<AxisLayout>> CutFeatures(const Rule& rule, size_t index,
                                                      ShapeView shape) {
    const Mesh& mesh = sites_.Of(index).rule_mesh;
    std::vector<AxisLayout> axes = rule.axes;
    axes.resize(shape.size());
    for (const auto& [axis, unit] : rule.units) {
      SW_RETURN_IF_ERROR(ApplyUnit(unit, index, axis, shape[axis], axes[axis]));
    }
    SW_ASSIGN_OR_RETURN(const Layout layout, Layout::Create(axes, mesh));
    SW_RETURN_IF_ERROR(layout.CheckShape(shape));
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const auto unit = rule.units.find(axis);
      const auto block = blocks_.find(KeyOf(axes[axis], shape[axis]));
      if (axes[axis].dims.empty() || block == blocks_.end()) continue;
      if (unit != rule.units.end() && unit->second.heads) continue;
      SW_ASSIGN_OR_RETURN(const bool moved,
                          AlignToBlocks(mesh, shape[axis], block->second, axes[axis]));
      if (!moved) continue;
      WarnOnce(warnings_,
               absl::StrCat("the ranks get unequal parts of ", block->first.second,
                            " features, to keep quantization blocks of ", block->second, " whole"));
    }
    return axes;
  }

  absl::Status ApplyUnit(const Rule::Unit& unit, size_t index, size_t number, int64_t extent,
                         AxisLayout& axis) {
    const std::string& name = model_.arrays[index].name;
    const ModelConfig& config = model_.config;
    int64_t expected = 0;
    std::string reason = unit.size;
    if (unit.heads) {
      SW_ASSIGN_OR_RETURN(const Attention attention, Attention::Of(config, name, unit.size));
      SW_ASSIGN_OR_RETURN(const int64_t shards, CountShards(sites_.Of(index).rule_mesh, axis));
      SW_ASSIGN_OR_RETURN(expected,
                          attention.KeepHeadsWhole(*unit.heads, extent, shards, axis, warnings_));
      reason = attention.ToString();
      if (shards > 1 && !ParentPrefix(name).empty()) {
        coverage_.cut_by_head.emplace(BlockPrefix(name), Coverage::Block{attention, name});
      }
    } else {
      SW_RETURN_IF_ERROR(config.Require(absl::StrCat("for the size ", QuoteName(unit.size))));
      SW_ASSIGN_OR_RETURN(const int64_t size, config.SumOfSizes(name, unit.size));
      if (__builtin_mul_overflow(size, SumOfRatios(axis), &expected)) expected = -1;
    }
    if (extent == expected) return absl::OkStatus();
    return InvalidArgument("its axis ", number, " has ", extent, " features, but by ",
                           config.path(), " (", absl::CHexEscape(reason), ") it would have ",
                           expected, "; correct that file, or put a rule for this tensor first");
  }

  absl::Status Place(const Rule& rule, const Weight& weight) {
    SW_ASSIGN_OR_RETURN(const auto features,
                        CutFeatures(rule, weight.members[0].index, weight.shape));
    const auto is_fused = [](const AxisLayout& axis) { return axis.segments.size() > 1; };
    if (matches_.are_foreign() && std::any_of(features.begin(), features.end(), is_fused)) {
      WarnOnce(
          warnings_,
          absl::StrCat(QuoteName(WithoutNumbers(model_.arrays[weight.members[0].index].name)),
                       " is cut as parts that lie one after another, by rules for other models. "
                       "Some models, such as gpt-oss, interleave them. If ",
                       QuoteName(ModelTypeOf(model_.config.root())),
                       " does not, add it to a `models` line of the rules"));
    }
    for (const Weight::Member& member : weight.members) {
      const bool is_first = &member == weight.members.data();
      const absl::Status status =
          PlaceMember(weight, features, member, is_first ? nullptr : matches_.RuleOf(member.index));
      if (!status.ok()) {
        return is_first ? status
                        : Annotate(status, "its " + QuoteName(model_.arrays[member.index].name));
      }
      coverage_.covered[member.index] = true;
    }
    return absl::OkStatus();
  }

  absl::Status PlaceMember(const Weight& weight, const std::vector<AxisLayout>& features,
                           const Weight::Member& member, const Rule* own_rule) {
    const Shape& shape = ShapeOf(member.index);
    Layout& placed = placements_[member.index].layout;
    if (own_rule != nullptr) {
      SW_ASSIGN_OR_RETURN(const auto axes, CutFeatures(*own_rule, member.index, shape));
      SW_ASSIGN_OR_RETURN(placed, LayoutAt(member.index, axes));
      if (!member.axes) return absl::OkStatus();
    }
    if (!member.axes) {
      return InvalidArgument("it is not known how to cut ", ShapeToString(shape), " along with ",
                             ShapeToString(weight.shape), "; give it a rule of its own");
    }
    std::vector<AxisLayout> axes(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const AxisMap& map = (*member.axes)[axis];
      if (map.axis < 0) continue;
      SW_ASSIGN_OR_RETURN(axes[axis],
                          FollowAxis(sites_.Of(member.index).rule_mesh, features[map.axis],
                                     weight.shape[map.axis], map, shape[axis]));
    }
    SW_ASSIGN_OR_RETURN(const Layout following, LayoutAt(member.index, axes));
    if (own_rule == nullptr || CutAlike(placed, following, shape)) {
      placed = following;
      return absl::OkStatus();
    }
    const std::string problem =
        absl::StrCat(own_rule->origin, " does not cut it as its weight is cut, which is ",
                     FormatSpec(following), "; leave that rule out");
    if (member.is_quantization) return InvalidArgument(problem);
    // An engine may add a bias after it has gathered the outputs.
    if (!following.is_fully_replicated()) {
      WarnOnce(warnings_, absl::StrCat(QuoteName(WithoutNumbers(model_.arrays[member.index].name)),
                                       ": ", problem));
    }
    return absl::OkStatus();
  }

  absl::Status CheckUncutWeights() const {
    for (size_t i = 0; i < model_.arrays.size(); ++i) {
      if (Cuts(matches_.RuleOf(i))) continue;
      for (const size_t companion : CompanionsOf(model_.arrays, i)) {
        const std::string& name = model_.arrays[companion].name;
        if (!IsQuantizationData(name) || !Cuts(matches_.RuleOf(companion))) continue;
        return InvalidArgument(matches_.RuleOf(companion)->origin, " cuts ", QuoteName(name),
                               ", but no rule cuts its weight; write the rule for ",
                               QuoteName(NameForRules(model_.arrays[i].name)));
      }
    }
    return absl::OkStatus();
  }

  // On the array's site. Equal layouts share their memory.
  absl::StatusOr<Layout> LayoutAt(size_t index, std::vector<AxisLayout> axes) {
    const Site& site = sites_.Of(index);
    if (!site.stacked_along.empty()) {
      for (AxisLayout& axis : axes) {
        axis.dims.erase(std::remove(axis.dims.begin(), axis.dims.end(), site.stacked_along),
                        axis.dims.end());
        if (axis.dims.empty()) axis = AxisLayout();
      }
      if (!axes[0].dims.empty())
        return InvalidArgument("both a rule and --experts cut its first axis");
      axes[0] = {{site.stacked_along}, SplitRule::kBalanced, {}, {}, 1};
    }
    SW_ASSIGN_OR_RETURN(Layout layout, Layout::Create(std::move(axes), site.mesh));
    return *layouts_.insert(std::move(layout)).first;
  }

  const Model& model_;
  const Matches& matches_;
  const Sites& sites_;
  Warnings& warnings_;
  std::map<BlockKey, int64_t> blocks_;  // By mesh dimensions and the length of a segment.
  std::unordered_set<Layout, HashLayout> layouts_;
  std::vector<FilePlacement> placements_;
  Coverage coverage_;
};

// The extent of a whole array along an axis that `rule` cuts as its axis `number`.
absl::StatusOr<int64_t> InferExtent(const Mesh& mesh, const Model& model, const NamedArray& array,
                                    size_t stored_axis, const Rule& rule, size_t number) {
  AxisLayout axis = rule.axes[number];
  const int64_t first = array.spec.shape[stored_axis];
  SW_ASSIGN_OR_RETURN(const int64_t shards, CountShards(mesh, axis));
  if (const auto unit = rule.units.find(number); unit != rule.units.end() && unit->second.heads) {
    // Shards alone cannot tell how many distinct key heads they are copies of.
    SW_ASSIGN_OR_RETURN(const Attention attention,
                        Attention::Of(model.config, array.name, unit->second.size));
    Warnings ignored;
    SW_ASSIGN_OR_RETURN(const int64_t all,
                        attention.KeepHeadsWhole(*unit->second.heads, 0, shards, axis, ignored));
    SW_ASSIGN_OR_RETURN(const Layout layout, Layout::Create({axis}, mesh));
    SW_ASSIGN_OR_RETURN(const Shape own, layout.LocalShape({all}, 0));
    const int64_t common = std::gcd(all, own[0]);
    return first / (own[0] / common) * (all / common);
  }
  SW_ASSIGN_OR_RETURN(const Layout layout, Layout::Create({axis}, mesh));
  std::vector<Shape> locals;
  std::vector<int64_t> by_shard(shards);
  for (int64_t position = 0; position < mesh.num_positions(); ++position) {
    locals.push_back({array.shard(position)->shape()[stored_axis]});
    by_shard[layout.ShardIndex(position, 0)] = locals.back()[0];
  }
  if (axis.split != SplitRule::kReplicate)
    return std::accumulate(by_shard.begin(), by_shard.end(), int64_t{0});
  SW_ASSIGN_OR_RETURN(const Shape whole, layout.GlobalShape(locals));
  return whole[0];
}

}  // namespace

absl::StatusOr<std::vector<FilePlacement>> ApplyRules(const Rules& rules, Model model,
                                                      const Dealing& dealing, Warnings& warnings) {
  const auto is_left_to_rules = [&](const MeshDim& dim) {
    return dim.size > 1 && dim.name != dealing.stages && dim.name != dealing.experts;
  };
  const auto& dims = rules.mesh().dims();
  const bool cuts = std::any_of(dims.begin(), dims.end(), is_left_to_rules);
  SW_ASSIGN_OR_RETURN(const Rules resolved, rules.Resolve(model.config, cuts));
  model.config.set_defaults(resolved.default_sizes());
  Matches matches(resolved, model);
  SW_RETURN_IF_ERROR(matches.Find());
  SW_ASSIGN_OR_RETURN(const Sites sites, DealOut(resolved, model, dealing, warnings));
  return Planner(model, matches, sites, warnings).Plan(/*warns_of_uncovered=*/cuts);
}

absl::StatusOr<std::vector<Shape>> InferShapes(const Rules& rules, Model model) {
  SW_ASSIGN_OR_RETURN(const Rules resolved, rules.Resolve(model.config));
  model.config.set_defaults(resolved.default_sizes());
  Matches matches(resolved, model);
  SW_RETURN_IF_ERROR(matches.Find());
  std::vector<Shape> shapes;
  for (const NamedArray& array : model.arrays) shapes.push_back(array.spec.shape);
  SW_RETURN_IF_ERROR(matches.ForEachCutWeight([&](const Rule& rule,
                                                  const Weight& weight) -> absl::Status {
    for (const Weight::Member& member : weight.members) {
      const Rule* own = &member == weight.members.data() ? nullptr : matches.RuleOf(member.index);
      const Rule& cutting = own != nullptr ? *own : rule;
      for (size_t axis = 0; axis < shapes[member.index].size(); ++axis) {
        const int number = own != nullptr ? static_cast<int>(axis)
                           : member.axes  ? (*member.axes)[axis].axis
                                          : -1;
        if (number < 0 || cutting.any_rank) continue;
        SW_ASSIGN_OR_RETURN(
            shapes[member.index][axis],
            InferExtent(rules.mesh(), model, model.arrays[member.index], axis, cutting, number));
      }
    }
    return absl::OkStatus();
  }));
  return shapes;
}

}  // namespace shardwise
