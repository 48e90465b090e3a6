// A rules file, applied to the tensors of a small model on the mesh dp=2,tp=4.

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "cc/reshard/rules/layouts.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr char kName[] = "fuzzed.rules";
constexpr char kConfig[] = "tests/fuzz/config.json";

std::vector<NamedArray> Arrays() {
  const auto array = [](const char* name, ShapeView shape) {
    return NamedArray::Of(name, SourceOfTensor(SW_MUST(Tensor::Zeros(DType::kUint8, shape))));
  };
  return {array("h.0.k.weight", {4, 16}),
          array("h.0.q.bias", {16}),
          array("h.0.q.weight", {16, 16}),
          array("h.0.q.weight_scale", {4, 2}),
          array("h.0.qkv.bias", {24}),
          array("h.1.experts.down_proj", {2, 16, 8}),
          array("step", {}),
          array("wte[0]", {10, 16})};
}

absl::StatusOr<std::vector<Layout>> LayoutsUnder(absl::string_view text) {
  static const auto* const model = new std::vector<NamedArray>(Arrays());
  static const auto* const none =
      new Rules(SW_MUST(Rules::Create(SW_MUST(ParseMesh("dp=2,tp=4")))));
  Rules rules = *none;
  SW_RETURN_IF_ERROR(CheckRefusal(rules.AddText(text, kName), kName));
  Warnings warnings;
  const Dealing dealing = {rules.stage_rules().empty() ? "" : "dp", ""};
  SW_ASSIGN_OR_RETURN(const auto placements,
                      ApplyRules(rules, {*model, ModelConfig::Read(kConfig)}, dealing, warnings));
  std::vector<Layout> layouts;
  for (size_t i = 0; i < placements.size(); ++i) {
    const Layout& layout = layouts.emplace_back(placements[i].layout);
    const Shape& shape = (*model)[i].spec.shape;
    SW_LAW(static_cast<size_t>(layout.rank()) == shape.size(), layout.ToString());
    // A manifest stores it so.
    SW_LAW(SW_MUST(ParseLayout(FormatSpec(layout), layout.mesh())) == layout, layout.ToString());
    if (layout.CheckShape(shape).ok()) SW_MUST(layout.Boxes(shape, layout.num_positions() - 1));
  }
  return layouts;
}

// A refusal names the file, unless it is about a tensor, the model's layers or shipped rules.
std::string CulpritIn(absl::string_view message) {
  std::vector<std::string> others = {"layers, too few", " rules, line "};
  for (const NamedArray& array : Arrays()) others.push_back(QuoteName(array.name));
  for (const std::string& other : others) {
    if (absl::StrContains(message, other)) return other;
  }
  return kName;
}

}  // namespace

absl::Status FuzzRules(absl::string_view input) {
  const absl::StatusOr<std::vector<Layout>> layouts = LayoutsUnder(input);
  const absl::StatusOr<std::vector<Layout>> retyped = LayoutsUnder(absl::StrCat(
      "\uFEFF", absl::StrReplaceAll(input, {{"\n", " \r\n\r\n# A comment.\r\n\t"}}), "\r\n"));
  SW_LAW(layouts.ok() == retyped.ok(), layouts.status().ToString(), retyped.status().ToString());
  SW_LAW(!layouts.ok() || *layouts == *retyped, "line endings, spaces or comments mattered");
  return CheckRefusal(layouts.status(), CulpritIn(layouts.status().message()));
}

}  // namespace shardwise::fuzz
