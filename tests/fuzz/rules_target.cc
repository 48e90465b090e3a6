// A rules file, applied to the tensors of a small model on the mesh dp=2,tp=4.

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "cc/reshard/rules/rules.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr char kName[] = "fuzzed.rules";
constexpr char kConfig[] = "tests/fuzz/config.json";

std::vector<NamedArray> Model() {
  const auto array = [](const char* name, ShapeView shape) {
    return NamedArray::Of(name, SourceOfTensor(SW_MUST(Tensor::Zeros(DType::kUint8, shape))));
  };
  return {array("h.0.q.weight", {16, 16}), array("h.0.k.weight", {4, 16}),
          array("h.0.qkv.bias", {24}), array("wte[0]", {10, 16}), array("step", {})};
}

absl::StatusOr<std::vector<Layout>> LayoutsUnder(absl::string_view text) {
  static const auto* const model = new std::vector<NamedArray>(Model());
  static const auto* const none =
      new Rules(SW_MUST(Rules::Create(SW_MUST(ParseMesh("dp=2,tp=4")))));
  Rules rules = *none;
  SW_RETURN_IF_ERROR(CheckRefusal(rules.AddText(text, kName), kName));
  Warnings warnings;
  SW_ASSIGN_OR_RETURN(std::vector<Layout> layouts, rules.Apply(*model, kConfig, warnings));
  for (size_t i = 0; i < layouts.size(); ++i) {
    const Layout& layout = layouts[i];
    const Shape& shape = (*model)[i].spec.shape;
    SW_LAW(static_cast<size_t>(layout.rank()) == shape.size(), layout.ToString());
    // A manifest stores it so.
    SW_LAW(SW_MUST(ParseLayout(FormatSpec(layout), rules.mesh())) == layout, layout.ToString());
    if (layout.CheckShape(shape).ok()) SW_MUST(layout.Boxes(shape, layout.num_positions() - 1));
  }
  return layouts;
}

}  // namespace

absl::Status FuzzRules(absl::string_view input) {
  const absl::StatusOr<std::vector<Layout>> layouts = LayoutsUnder(input);
  const absl::StatusOr<std::vector<Layout>> retyped = LayoutsUnder(absl::StrCat(
      "\uFEFF", absl::StrReplaceAll(input, {{"\n", " \r\n\r\n# A comment.\r\n\t"}}), "\r\n"));
  SW_LAW(layouts.ok() == retyped.ok(), layouts.status().ToString(), retyped.status().ToString());
  SW_LAW(!layouts.ok() || *layouts == *retyped, "line endings, spaces or comments mattered");
  return CheckRefusal(layouts.status(), kName);
}

}  // namespace shardwise::fuzz
