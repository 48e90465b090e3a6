#include "cc/reshard/rules/attention.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/formats/json.h"

namespace shardwise {
namespace {

void WarnIfUnequal(const Attention& attention, int64_t heads_per_unit, int64_t num_shards,
                   Warnings& warnings) {
  if (attention.heads / heads_per_unit % num_shards == 0) return;
  WarnOnce(
      warnings,
      absl::StrCat("the ", num_shards, " ranks get unequal numbers of the ", attention.heads,
                   " attention heads",
                   heads_per_unit > 1 ? absl::StrCat(", in whole groups of ", heads_per_unit) : "",
                   attention.heads / heads_per_unit < num_shards ? ", and some get none" : "",
                   "; most serving engines need equal ones"));
}

absl::Status CutFused(const Attention& attention, int64_t num_shards, AxisLayout& axis) {
  const auto [heads, kv_heads, head_size, gated] = attention;
  axis.segments = {heads / kv_heads, 1, 1};
  if (kv_heads == heads || kv_heads % num_shards == 0) return absl::OkStatus();
  if (num_shards % kv_heads == 0 && heads % num_shards == 0) {
    axis.split = SplitRule::kReplicate;
  } else if (kv_heads < num_shards) {
    return InvalidArgument("it fuses ", attention.ToString(), ", and one of ", num_shards,
                           " ranks would straddle two groups; use at most ", kv_heads,
                           " ranks, or a multiple of that which divides ", heads);
  } else if (axis.split == SplitRule::kBalanced || axis.split == SplitRule::kGrouped) {
    axis.split = SplitRule::kGrouped;
  } else {
    return InvalidArgument("its ", kv_heads, " groups of heads do not divide evenly among ",
                           num_shards, " ranks; choose the split rule 'balanced'");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Attention> Attention::Of(const ModelConfig& config, absl::string_view tensor,
                                        absl::string_view size) {
  constexpr char kWayOut[] = "; rules may also state the size of a head, as in tp/128";
  SW_RETURN_IF_ERROR(config.Require(absl::StrCat("for the size of an attention head", kWayOut)));
  const Value& section = config.SectionOf(tensor);
  const auto find = [&](absl::string_view keys, int64_t fallback) -> absl::StatusOr<int64_t> {
    for (const absl::string_view key : absl::StrSplit(keys, '|')) {
      const Value& stated = FieldOf(section, key);
      if (stated.kind() != Value::Kind::kFloat && AsText(stated) == nullptr) continue;
      return InvalidArgument(config.path(), ": write its ", key,
                             " as a whole number, with no point or quotes");
    }
    return config.Size(tensor, keys).value_or(fallback);
  };
  Attention attention;
  const std::string head_keys =
      absl::StrCat(absl::StrContains(tensor, "decoder.") ? "de" : "en",
                   "coder_attention_heads|num_attention_heads|n_head|num_heads|n_heads");
  SW_ASSIGN_OR_RETURN(attention.heads, find(head_keys, 0));
  SW_ASSIGN_OR_RETURN(attention.kv_heads, find("num_key_value_heads", attention.heads));
  SW_ASSIGN_OR_RETURN(attention.head_size, find("head_dim|d_kv", 0));
  if (!size.empty()) {
    SW_ASSIGN_OR_RETURN(attention.head_size, config.SumOfSizes(tensor, size));
  } else if (attention.head_size == 0 && attention.heads > 0) {
    // In a tower of Qwen2-VL, hidden_size is the language model's.
    const char* const width_keys =
        &section == &config.text() ? "hidden_size|n_embd|d_model" : "embed_dim|hidden_size|d_model";
    SW_ASSIGN_OR_RETURN(const int64_t width, find(width_keys, 0));
    if (width % attention.heads == 0) attention.head_size = width / attention.heads;
  }
  if (attention.heads == 0 || attention.head_size == 0 ||
      attention.heads % attention.kv_heads != 0) {
    return InvalidArgument(config.path(), " has no num_attention_heads, num_key_value_heads and ",
                           "hidden_size or head_dim that fit together", kWayOut);
  }
  const std::string type = ModelTypeOf(section);
  attention.gated = FieldOf(section, "attn_output_gate").bool_value() ||
                    absl::StartsWith(type, "qwen3_5") || type == "qwen3_next";
  return attention;
}

absl::StatusOr<int64_t> Attention::KeepHeadsWhole(HeadKind kind, int64_t extent, int64_t num_shards,
                                                  AxisLayout& axis, Warnings& warnings) const {
  const std::vector<int64_t>& ratios = axis.segments;
  const int64_t group = heads / kv_heads;
  const int64_t heads_per_unit = kv_heads >= num_shards ? group : 1;
  const bool states_fused = kind == HeadKind::kQuery && ratios.size() == 3 &&
                            ratios[1] == ratios[2] && ratios[0] % ratios[1] == 0 &&
                            ratios[0] / ratios[1] == group;
  axis.unit = head_size;
  if (kind != HeadKind::kKeyValue) WarnIfUnequal(*this, heads_per_unit, num_shards, warnings);
  if (kind == HeadKind::kFused || states_fused) {
    SW_RETURN_IF_ERROR(CutFused(*this, num_shards, axis));
    return (heads + 2 * kv_heads) * head_size;
  }
  if (std::adjacent_find(ratios.begin(), ratios.end(), std::not_equal_to()) != ratios.end()) {
    return InvalidArgument("its segments fit neither ", ToString(),
                           " nor copies of one kind; write /qkv for queries, keys and values");
  }
  const auto copies = std::max<int64_t>(1, static_cast<int64_t>(ratios.size()));
  if (kind == HeadKind::kQuery) {
    const int64_t size =
        gated && extent == 2 * copies * heads * head_size ? 2 * head_size : head_size;
    axis.unit = size * heads_per_unit;
    return copies * heads * size;
  }
  if (kv_heads < num_shards && kv_heads != heads) {
    if (num_shards % kv_heads == 0 && heads % num_shards == 0) {
      axis.split = SplitRule::kReplicate;
    } else {
      axis = AxisLayout();
      WarnOnce(warnings,
               absl::StrCat(heads, " query heads in ", kv_heads, " groups do not divide among ",
                            num_shards, " ranks, so every rank has all the key and value heads"));
    }
  }
  return copies * kv_heads * head_size;
}

std::string Attention::ToString() const {
  return absl::StrCat(heads, " query heads and ", kv_heads, " key heads of ", head_size);
}

}  // namespace shardwise
