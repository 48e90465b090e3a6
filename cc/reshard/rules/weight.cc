// The forms of a matrix of `out` by `in` features, in groups or blocks:
//
//   FP8, INT8      weight [out, in]          weight_scale [], [out, 1] or [out, groups]
//                                            weight_scale_inv [out / 128, in / 128]
//   NVFP4, MXFP4   weight [out, in / 2]      weight_scale [out, groups], of one byte each
//   Packed         weight_packed [out, in * bits / 32], or in bytes [out, in / 2]
//   GPTQ           qweight [in * bits / 32, out]    scales [groups, out]    g_idx [in]
//   AWQ            qweight [in, out * bits / 32]    qzeros [groups, out * bits / 32], as in GPTQ

#include "cc/reshard/rules/weight.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/fs/messages.h"
#include "cc/reshard/rules/names.h"

namespace shardwise {
namespace {

bool IsOneOf(absl::string_view name, std::initializer_list<absl::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool HoldsElements(absl::string_view part) {
  return IsOneOf(part, {"weight", "qweight", "weight_packed"});
}

// GPT-2's layers hold their weights as [in, out].
bool IsConv1D(absl::string_view name, const ModelConfig& config) {
  absl::string_view module = ParentPrefix(name);
  absl::ConsumeSuffix(&module, ".");
  return IsOneOf(LastPart(module), {"c_attn", "q_attn", "c_proj", "c_fc"}) &&
         IsOneOf(ModelTypeOf(config.text()), {"", "gpt2", "openai-gpt", "imagegpt"});
}

// Whether the biases of its block show that the weights there are [in, out], as a square one's own
// bias cannot.
bool BlockHoldsInputsFirst(absl::Span<const NamedArray> arrays, absl::string_view name) {
  constexpr int kMostNeighbours = 16;
  const absl::string_view block = BlockPrefix(name);
  const NamedArray* other = FirstFrom(arrays, block);
  for (int i = 0; !block.empty() && i < kMostNeighbours && other != arrays.end() &&
                  absl::StartsWith(other->name, block);
       ++i, ++other) {
    if (LastPart(other->name) != "bias" || other->spec.shape.size() != 1) continue;
    const NamedArray* weight =
        FindByName(arrays, absl::StrCat(ParentPrefix(other->name), "weight"));
    if (weight == nullptr || weight->spec.shape.size() != 2 || !IsFloat(weight->spec.dtype))
      continue;
    const int64_t outputs = other->spec.shape[0];
    if (weight->spec.shape[0] != outputs && weight->spec.shape[1] == outputs) return true;
  }
  return false;
}

// Whether a layer's stacked experts are [experts, in, out], as in Qwen3-VL's files. One tensor
// alone can be square, so both are looked at.
bool ExpertsHoldInputsFirst(absl::Span<const NamedArray> arrays, absl::string_view name) {
  const NamedArray* up = FindByName(arrays, absl::StrCat(ParentPrefix(name), "gate_up_proj"));
  const NamedArray* down = FindByName(arrays, absl::StrCat(ParentPrefix(name), "down_proj"));
  if (up == nullptr || down == nullptr) return false;
  const Shape& inner_first = down->spec.shape;
  return inner_first.size() == 3 && down->num_bytes() > 0 &&
         up->spec.shape == Shape{inner_first[0], inner_first[2], 2 * inner_first[1]};
}

// What a configuration says of all its quantized weights. compressed-tensors says it by group.
const Value& Setting(const ModelConfig& config, std::initializer_list<const char*> keys) {
  const Value& all = config.quantization();
  const absl::Span<const Value> groups = FieldOf(all, "config_groups").items();
  for (const Value* section : {&all, groups.size() == 1 ? &FieldOf(groups[0], "weights") : &all}) {
    for (const char* key : keys) {
      if (!FieldOf(*section, key).is_none()) return FieldOf(*section, key);
    }
  }
  return FieldOf(Value(), "");
}

class Describer {
 public:
  Describer(absl::Span<const NamedArray> arrays, size_t index, const ModelConfig& config)
      : arrays_(arrays), index_(index), stored_(arrays[index]), config_(config) {
    for (const size_t companion : CompanionsOf(arrays, index)) {
      // The name that it would have beside a tensor named "weight".
      absl::string_view role = arrays[companion].name;
      role.remove_prefix(IsStackedExperts(stored_.name) ? stored_.name.size() + 1
                                                        : ParentPrefix(stored_.name).size());
      absl::ConsumePrefix(&role, "weight_");
      companions_.emplace_back(role, companion);
    }
  }

  absl::StatusOr<Weight> Describe(bool as_stored) {
    const bool is_qweight = LastPart(stored_.name) == "qweight";
    const bool is_stacked = IsStackedExperts(stored_.name) && rank() == 3;
    out_ = is_stacked ? 1 : 0;
    in_ = std::min(out_ + 1, rank() - 1);
    const bool is_square = rank() == 2 && stored_.spec.shape[0] == stored_.spec.shape[1];
    if ((is_qweight && as_stored) || IsConv1D(stored_.name, config_) ||
        (is_square && !is_qweight && BlockHoldsInputsFirst(arrays_, stored_.name))) {
      std::swap(out_, in_);
    }
    SW_ASSIGN_OR_RETURN(std::vector<int> order, is_qweight ? UnpackQWeight() : UnpackWeight());
    if (is_stacked && !as_stored && ExpertsHoldInputsFirst(arrays_, stored_.name)) {
      std::swap(order[1], order[2]);
      std::swap(weight_.shape[1], weight_.shape[2]);
    }
    SW_ASSIGN_OR_RETURN(in_any_order_, GroupsAreScattered());
    weight_.members.push_back({index_, Packed(stored_.spec.shape, order), true});
    for (const auto& [role, index] : companions_) {
      if (role == "bias" && !config_.exists()) continue;  // Either axis could be the outputs'.
      weight_.members.push_back({index, MapOf(role, arrays_[index].spec.shape, order),
                                 IsQuantizationData(arrays_[index].name)});
    }
    return std::move(weight_);
  }

 private:
  using Maps = std::optional<std::vector<AxisMap>>;

  int rank() const { return static_cast<int>(stored_.spec.shape.size()); }

  const NamedArray* Companion(absl::string_view wanted) const {
    for (const auto& [role, index] : companions_) {
      if (role == wanted) return &arrays_[index];
    }
    return nullptr;
  }

  absl::Status UnknownPacking() const {
    return InvalidArgument("it is packed in a way that is not known, as ", stored_.spec.ToString(),
                           "; those that can be cut are FP8, NVFP4, compressed-tensors, GPTQ, and ",
                           "AWQ in its GEMM form");
  }

  // These two set the weight's shape, and give its axis for each stored one.
  absl::StatusOr<std::vector<int>> UnpackWeight() {
    weight_.shape = stored_.spec.shape;
    std::vector<int> order(rank());
    std::iota(order.begin(), order.end(), 0);
    const NamedArray* scale = Companion("scale");
    const bool says_packed = LastPart(stored_.name) == "weight_packed";
    const bool scales_are_bytes = scale != nullptr && DTypeSize(scale->spec.dtype) == 1;
    if (Companion("scales") != nullptr || Companion("weight.absmax") != nullptr)
      return UnknownPacking();
    if (stored_.spec.dtype == DType::kUint8 && (says_packed || scales_are_bytes)) {
      weight_.shape.back() *= 2;
    } else if (says_packed) {
      const int64_t bits = AsCount(Setting(config_, {"num_bits"})).value_or(0);
      if (stored_.spec.dtype != DType::kInt32 || bits == 0 || 32 % bits != 0)
        return UnknownPacking();
      weight_.shape.back() *= 32 / bits;
    }
    return order;
  }

  absl::StatusOr<std::vector<int>> UnpackQWeight() {
    const NamedArray* scales = Companion("scales");
    const NamedArray* zeros = Companion("qzeros");
    if (rank() != 2 || stored_.spec.dtype != DType::kInt32 || scales == nullptr ||
        scales->spec.shape.size() != 2 || scales->num_bytes() == 0) {
      return UnknownPacking();
    }
    const int64_t outputs = scales->spec.shape[1];
    const int64_t rows = stored_.spec.shape[0];
    const int64_t columns = stored_.spec.shape[1];
    int64_t bits = AsCount(Setting(config_, {"bits", "w_bit"})).value_or(0);
    if (zeros != nullptr && zeros->spec.shape.size() == 2)
      bits = 32 * zeros->spec.shape[1] / outputs;
    const bool is_gptq = columns == outputs;
    if (bits < 1 || bits > 8 ||
        (is_gptq ? 32 * rows % bits != 0 : 32 * columns != bits * outputs)) {
      return UnknownPacking();
    }
    weight_.shape = {0, 0};
    weight_.shape[out_] = outputs;
    weight_.shape[in_] = is_gptq ? 32 * rows / bits : rows;
    return std::vector<int>{in_, out_};
  }

  // With GPTQ's activation order, any input can be in any group. Then, as in vLLM, a rank has the
  // group indices of its own inputs, and the scales of all groups.
  absl::StatusOr<bool> GroupsAreScattered() const {
    const NamedArray* indices = Companion("g_idx");
    if (indices == nullptr || indices->spec.dtype != DType::kInt32) return false;
    if (Setting(config_, {"desc_act"}).bool_value()) return true;
    SW_ASSIGN_OR_RETURN(const SourcePtr source, indices->Join());
    SW_ASSIGN_OR_RETURN(const Tensor groups, ReadTensor(*source));
    return !std::is_sorted(groups.as<int32_t>(), groups.as<int32_t>() + groups.num_elements());
  }

  // An axis whose `extent` elements hold all the features between them.
  AxisMap Evenly(int axis, int64_t extent) const {
    const int64_t common = std::gcd(weight_.shape[axis], extent);
    if (extent == 0 || weight_.shape[axis] == 0) return {axis};
    return {axis, weight_.shape[axis] / common, extent / common};
  }

  Maps Packed(ShapeView shape, const std::vector<int>& order) const {
    std::vector<AxisMap> maps;
    for (size_t i = 0; i < shape.size(); ++i) maps.push_back(Evenly(order[i], shape[i]));
    return maps;
  }

  // The size that the configuration, or the custom, gives to blocks along `axis`, or else 0.
  int64_t StatedBlock(absl::string_view role, int axis) const {
    if (axis != in_ && axis != out_) return 0;
    const Shape block =
        AsCounts(Setting(config_, {"weight_block_size", "block_structure"})).value_or(Shape());
    if (block.size() == 2) return block[axis == in_ ? 1 : 0];
    if (role == "scale_inv") return 128;
    return axis == in_ ? AsCount(Setting(config_, {"group_size", "q_group_size"})).value_or(0) : 0;
  }

  // A scale or a zero point for each block.
  Maps Blocks(absl::string_view role, ShapeView shape, const std::vector<int>& order) const {
    std::vector<AxisMap> maps(shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      const int axis = order[i];
      const int64_t features = weight_.shape[axis];
      const int64_t block = StatedBlock(role, axis);
      if (axis == in_ && in_any_order_) continue;
      if (block > 0 && features > 0 && (features - 1) / block + 1 == shape[i]) {
        maps[i] = {axis, block, 1};
      } else if (shape[i] > 1) {
        const bool is_packed = axis == out_ && absl::StrContains(role, "zero");
        if (features % shape[i] != 0 && !is_packed) return std::nullopt;
        maps[i] = Evenly(axis, shape[i]);
      }
    }
    return maps;
  }

  // A tensor with the weight's extent along each of `axes`.
  Maps Along(ShapeView shape, const std::vector<int>& axes) const {
    std::vector<AxisMap> maps;
    if (shape.size() != axes.size()) return std::nullopt;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (axes[i] >= rank() || shape[i] != weight_.shape[axes[i]]) return std::nullopt;
      maps.push_back({axes[i]});
    }
    return maps;
  }

  Maps MapOf(absl::string_view role, ShapeView shape, const std::vector<int>& order) const {
    const bool is_stacked = rank() == 3 && out_ == 1;
    if (IsOneOf(role, {"scale", "scale_inv", "scales", "zero_point", "qzeros"}) &&
        shape.size() == order.size()) {
      return Blocks(role, shape, order);
    }
    if (IsOneOf(role, {"g_idx", "pre_quant_scale"})) return Along(shape, {in_});
    if (Maps maps = Along(shape, is_stacked ? std::vector<int>{0, 1} : std::vector<int>{out_});
        maps && IsOneOf(role, {"bias", "scale", "scale_inv", "zero_point", "SCB"})) {
      return maps;
    }
    if (role == "bias")
      return Along(shape, {in_});  // Then the weight is stored the other way round.
    if (role == "shape" || NumElements(shape) == 1) return std::vector<AxisMap>(shape.size());
    if (is_stacked && shape.size() == 1) return Along(shape, {0});
    return shape == ShapeView(stored_.spec.shape) ? Packed(shape, order) : std::nullopt;
  }

  const absl::Span<const NamedArray> arrays_;
  const size_t index_;
  const NamedArray& stored_;
  const ModelConfig& config_;
  std::vector<std::pair<absl::string_view, size_t>> companions_;  // Each with its role.
  int out_ = 0;  // The weight's axes of output and of input features.
  int in_ = 0;
  bool in_any_order_ = false;
  Weight weight_;
};

}  // namespace

std::string NameForRules(const std::string& name) {
  return HoldsElements(LastPart(name)) ? absl::StrCat(ParentPrefix(name), "weight") : name;
}

bool IsQuantizationData(absl::string_view name) {
  const absl::string_view part = LastPart(name);
  return absl::StrContains(part, "scale") || absl::StrContains(part, "zero") ||
         absl::EndsWith(part, "g_idx") || absl::EndsWith(part, "absmax") ||
         absl::EndsWith(part, "quant_map") || IsOneOf(part, {"SCB", "biases"});
}

std::vector<size_t> CompanionsOf(absl::Span<const NamedArray> arrays, size_t index) {
  const std::string& name = arrays[index].name;
  const bool is_stacked = IsStackedExperts(name);
  std::vector<size_t> companions;
  if (arrays[index].spec.shape.empty() || (!is_stacked && !HoldsElements(LastPart(name))))
    return companions;
  const std::string prefix = is_stacked ? name + "_" : std::string(ParentPrefix(name));
  for (const NamedArray* other = FirstFrom(arrays, prefix);
       other != arrays.end() && absl::StartsWith(other->name, prefix); ++other) {
    const absl::string_view rest = absl::string_view(other->name).substr(prefix.size());
    const bool belongs =
        is_stacked || absl::StartsWith(rest, "weight_") || absl::StartsWith(rest, "weight.") ||
        IsOneOf(rest, {"bias", "biases", "scales", "qzeros", "g_idx", "SCB", "input_scale",
                       "input_zero_point", "input_global_scale", "pre_quant_scale"});
    if (belongs && !HoldsElements(rest)) companions.push_back(other - arrays.begin());
  }
  return companions;
}

absl::StatusOr<Weight> DescribeWeight(absl::Span<const NamedArray> arrays, size_t index,
                                      const ModelConfig& config, bool as_stored) {
  return Describer(arrays, index, config).Describe(as_stored);
}

}  // namespace shardwise
