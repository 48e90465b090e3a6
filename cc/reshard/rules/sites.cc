#include "cc/reshard/rules/sites.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"

namespace shardwise {
namespace {

using Role = StageRule::Role;
using Coordinates = std::set<int64_t>;  // Along one mesh dimension. Empty means all.

// Who gets the `item`-th of `count`, under SplitRule::kBalanced. There are enough for all.
int64_t OwnerOf(int64_t item, int64_t count, int64_t owners) {
  const int64_t share = count / owners;
  const int64_t in_larger_shares = count % owners * (share + 1);
  return item < in_larger_shares ? item / (share + 1) : (item - count % owners) / share;
}

// A model's layers, in the order that they run in: stack by stack, such as an encoder's and then a
// decoder's.
class Pipeline {
 public:
  Pipeline(const Rules& rules, const Model& model, int64_t stages)
      : rules_(rules.stage_rules()), model_(model), stages_(stages) {}

  absl::Status Plan(Warnings& warnings) {
    std::vector<std::string> unplaced;
    std::map<std::string, size_t> first_rules;  // By stack.
    bool has_head = false;
    for (const NamedArray& array : model_.arrays) {
      const Model::Names names = model_.NamesOf(array.name);
      const auto matches = [&](const StageRule& rule) { return names.Match(rule.glob); };
      const size_t rule = std::find_if(rules_.begin(), rules_.end(), matches) - rules_.begin();
      roles_.push_back(rule < rules_.size() ? rules_[rule].role : Role::kEvery);
      if (rule == rules_.size()) unplaced.push_back(QuoteName(array.name));
      has_head |= absl::EndsWith(array.name, "lm_head.weight");
      if (roles_.back() != Role::kLayer) continue;
      const std::optional<NumberedPart> layer = FirstNumber(array.name);
      if (!layer) {
        return InvalidArgument(rules_[rule].origin, " matches ", QuoteName(array.name),
                               ", which has no layer's number in its name; narrow the glob");
      }
      // Layers for predicting several tokens follow the model's own, and run after its head.
      if (model_.config.Size(array.name, "num_nextn_predict_layers") &&
          layer->number >=
              model_.config.Size(array.name, "num_hidden_layers").value_or(INT64_MAX)) {
        roles_.back() = Role::kLast;
        continue;
      }
      first_rules.emplace(layer->prefix, rule);
      stacks_[std::string(layer->prefix)].emplace(layer->number, 0);
    }
    std::multimap<size_t, std::string> in_order;
    for (const auto& [prefix, rule] : first_rules) in_order.emplace(rule, prefix);
    for (const auto& [rule, prefix] : in_order) {
      for (auto& [number, place] : stacks_[prefix]) place = layers_++;
    }
    if (layers_ < stages_) {
      return InvalidArgument("the model has ", layers_, " layers, too few for ", stages_,
                             " stages; ",
                             "if it has more, name them with a rule such as 'stage layer body.*'");
    }
    if (!unplaced.empty()) {
      warnings.push_back(absl::StrCat("no rule says which stage needs ", ListSome(unplaced),
                                      ", so all have them; add one such as 'stage last GLOB'"));
    }
    const auto unties = [](const Value& section) {
      const Value& tied = FieldOf(section, "tie_word_embeddings");
      return tied.kind() == Value::Kind::kBool && !tied.bool_value();
    };
    const ModelConfig& config = model_.config;
    is_tied_ = config.exists() && !has_head && !(unties(config.root()) && unties(config.text()));
    return absl::OkStatus();
  }

  Coordinates StagesOf(size_t index) const {
    const std::string& name = model_.arrays[index].name;
    const Role role = roles_[index];
    if (role == Role::kEvery) return {};
    if (const std::optional<NumberedPart> layer = FirstNumber(name);
        layer && role == Role::kLayer) {
      return {StageOf(stacks_.at(std::string(layer->prefix)).at(layer->number))};
    }
    // It goes with the stacks whose names are most like its own, as "encoder.norm" does.
    Coordinates stages;
    size_t most = 0;
    for (const auto& [prefix, layers] : stacks_) {
      const auto differs = std::mismatch(prefix.begin(), prefix.end(), name.begin(), name.end());
      const size_t shared =
          ParentPrefix(absl::string_view(prefix).substr(0, differs.first - prefix.begin())).size();
      if (shared > most) stages.clear();
      most = std::max(most, shared);
      if (shared < most) continue;
      stages.insert(
          StageOf(role == Role::kLast ? layers.rbegin()->second : layers.begin()->second));
    }
    if (role == Role::kLast) return {*stages.rbegin()};
    if (role == Role::kTied && is_tied_) stages.insert(stages_ - 1);
    return stages;
  }

 private:
  int64_t StageOf(int64_t place) const { return OwnerOf(place, layers_, stages_); }

  const std::vector<StageRule>& rules_;
  const Model& model_;
  const int64_t stages_;
  std::vector<Role> roles_;  // By array.
  // By a stack's prefix and a layer's number, the layer's place among all.
  std::map<std::string, std::map<int64_t, int64_t>> stacks_;
  int64_t layers_ = 0;
  bool is_tied_ = false;  // Whether the last stage needs the embeddings, as its output layer.
};

class Experts {
 public:
  Experts(const Model& model, int64_t ranks) : model_(model), ranks_(ranks) {}

  absl::Status Plan(Warnings& warnings) {
    for (const NamedArray& array : model_.arrays) {
      const std::optional<int64_t> number = NumberOf(array.name);
      const int64_t count = number ? *number + 1 : IsStacked(array) ? array.spec.shape[0] : 0;
      if (count == 0) continue;
      int64_t& most = counts_[PrefixOf(array.name)];
      most = std::max(most, count);
    }
    if (counts_.empty()) {
      return InvalidArgument("the model has no experts: no tensor has a name such as ",
                             "'layers.0.mlp.experts.3.up_proj.weight' or 'mlp.experts.down_proj'");
    }
    for (const auto& [prefix, count] : counts_) {
      if (count < ranks_) {
        return InvalidArgument(QuoteName(prefix), " has ", count, " experts, too few for ", ranks_,
                               " ranks");
      }
      if (count % ranks_ == 0) continue;
      WarnOnce(warnings, absl::StrCat("the ", ranks_, " ranks get unequal numbers of the ", count,
                                      " experts"));
    }
    return absl::OkStatus();
  }

  Coordinates RanksOf(const NamedArray& array) const {
    const std::optional<int64_t> number = NumberOf(array.name);
    if (!number) return {};
    return {OwnerOf(*number, counts_.at(PrefixOf(array.name)), ranks_)};
  }

  bool HoldsAll(const NamedArray& array) const {
    return IsStacked(array) && array.spec.shape[0] == counts_.at(PrefixOf(array.name));
  }

 private:
  static absl::string_view PrefixOf(absl::string_view name) {
    return name.substr(0, ExpertsPrefixLength(name));
  }
  static std::optional<int64_t> NumberOf(absl::string_view name) {
    const size_t length = ExpertsPrefixLength(name);
    const std::optional<NumberedPart> part = FirstNumber(name.substr(length));
    if (length == 0 || !part || !part->prefix.empty()) return std::nullopt;
    return part->number;
  }
  static bool IsStacked(const NamedArray& array) {
    return IsStackedExperts(array.name) && !array.spec.shape.empty() && array.spec.shape[0] > 0;
  }

  const Model& model_;
  const int64_t ranks_;
  std::map<absl::string_view, int64_t> counts_;  // By a layer's prefix.
};

absl::StatusOr<int64_t> SizeOfDimension(const Mesh& mesh, const std::string& name,
                                        const char* option) {
  if (name.empty()) return 1;
  for (const MeshDim& dim : mesh.dims()) {
    if (dim.name == name) return dim.size;
  }
  return InvalidArgument(option, " names ", QuoteName(name), ", which is no dimension of the mesh ",
                         FormatMeshDims(mesh.dims()));
}

absl::StatusOr<Site> MakeSite(const Mesh& mesh, const Dealing& dealing, const Coordinates& stages,
                              const Coordinates& ranks, bool is_stacked) {
  std::vector<MeshDim> dims(mesh.dims().begin(), mesh.dims().end());
  std::vector<int64_t> files = {0};
  for (MeshDim& dim : dims) {
    const Coordinates& chosen = dim.name == dealing.stages ? stages : ranks;
    const bool is_narrowed =
        (dim.name == dealing.stages || dim.name == dealing.experts) && !chosen.empty();
    std::vector<int64_t> coordinates(chosen.begin(), chosen.end());
    if (!is_narrowed) {
      coordinates.resize(dim.size);
      std::iota(coordinates.begin(), coordinates.end(), 0);
    }
    std::vector<int64_t> more;
    for (const int64_t file : files) {
      for (const int64_t coordinate : coordinates) more.push_back(file * dim.size + coordinate);
    }
    files = std::move(more);
    dim.size = static_cast<int64_t>(coordinates.size());
  }
  SW_ASSIGN_OR_RETURN(Mesh own, Mesh::Create(dims));
  for (MeshDim& dim : dims) dim.size = is_stacked && dim.name == dealing.experts ? 1 : dim.size;
  SW_ASSIGN_OR_RETURN(Mesh rule_mesh, Mesh::Create(dims));
  const bool is_everywhere = own.num_positions() == mesh.num_positions();
  return Site{std::move(own),
              is_everywhere ? nullptr : std::make_shared<FileNumbers>(std::move(files)),
              is_stacked ? dealing.experts : "", std::move(rule_mesh)};
}

}  // namespace

absl::StatusOr<Sites> DealOut(const Rules& rules, const Model& model, const Dealing& dealing,
                              Warnings& warnings) {
  const Mesh& mesh = rules.mesh();
  const bool by_stage = !dealing.stages.empty();
  const bool by_expert = !dealing.experts.empty();
  if (by_stage && dealing.stages == dealing.experts) {
    return InvalidArgument("--stages and --experts each need a mesh dimension of their own");
  }
  SW_ASSIGN_OR_RETURN(const int64_t num_stages, SizeOfDimension(mesh, dealing.stages, "--stages"));
  SW_ASSIGN_OR_RETURN(const int64_t num_ranks, SizeOfDimension(mesh, dealing.experts, "--experts"));
  Pipeline pipeline(rules, model, num_stages);
  Experts experts(model, num_ranks);
  if (by_stage) SW_RETURN_IF_ERROR(pipeline.Plan(warnings));
  if (by_expert) SW_RETURN_IF_ERROR(experts.Plan(warnings));

  Sites sites;
  std::map<std::tuple<Coordinates, Coordinates, bool>, uint32_t> numbers;
  for (size_t i = 0; i < model.arrays.size(); ++i) {
    const Coordinates stages = by_stage ? pipeline.StagesOf(i) : Coordinates();
    const Coordinates ranks = by_expert ? experts.RanksOf(model.arrays[i]) : Coordinates();
    const bool is_stacked = by_expert && experts.HoldsAll(model.arrays[i]);
    const auto [number, is_new] = numbers.try_emplace({stages, ranks, is_stacked}, numbers.size());
    if (is_new) {
      SW_ASSIGN_OR_RETURN(Site site, MakeSite(mesh, dealing, stages, ranks, is_stacked));
      sites.distinct.push_back(std::move(site));
    }
    sites.of_array.push_back(number->second);
  }
  return sites;
}

}  // namespace shardwise
