#include "cc/reshard/rules/attention.h"

#include <algorithm>
#include <initializer_list>

#include "cc/base/status.h"
#include "cc/formats/json.h"
#include "cc/fs/path.h"

namespace shardwise {
namespace {

// The first of `keys` that holds a plausible size, or else `fallback`.
int64_t SizeIn(const Value& config, std::initializer_list<const char*> keys, int64_t fallback) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  for (const char* key : keys) {
    const std::optional<int64_t> size = AsCount(FieldOf(config, key));
    if (size && *size > 0 && *size <= kLargest) return *size;
  }
  return fallback;
}

}  // namespace

absl::StatusOr<Attention> Attention::Read(const std::string& config_path) {
  constexpr char kWayOut[] = "; rules may also state the size of a head, as in tp/128";
  if (KindOfPath(config_path) == PathKind::kMissing) {
    return Error(absl::StatusCode::kNotFound, config_path,
                 ": the rules need this file for the size of an attention head", kWayOut);
  }
  SW_ASSIGN_OR_RETURN(const Value config, ReadJsonFile(config_path));
  Attention attention;
  attention.heads = SizeIn(config, {"num_attention_heads", "n_head"}, 0);
  attention.kv_heads = SizeIn(config, {"num_key_value_heads"}, attention.heads);
  const int64_t width = SizeIn(config, {"hidden_size", "n_embd"}, 0);
  const bool divides = attention.heads > 0 && width % attention.heads == 0;
  attention.head_size = SizeIn(config, {"head_dim"}, divides ? width / attention.heads : 0);
  if (attention.heads == 0 || attention.head_size == 0 ||
      attention.heads % attention.kv_heads != 0) {
    return InvalidArgument(config_path, ": it has no num_attention_heads, num_key_value_heads and ",
                           "hidden_size or head_dim that fit together", kWayOut);
  }
  return attention;
}

void Attention::KeepHeadsWhole(HeadUnit unit, int64_t num_shards, AxisLayout& axis,
                               Warnings& warnings) const {
  axis.unit = head_size;
  if (unit == HeadUnit::kQuery) {
    if (kv_heads >= num_shards && axis.segments.empty()) axis.unit *= heads / kv_heads;
    return;
  }
  if (kv_heads >= num_shards || kv_heads == heads) return;
  if (num_shards % kv_heads == 0 && heads % num_shards == 0) {
    axis.split = SplitRule::kReplicate;
    return;
  }
  axis = AxisLayout();
  const std::string warning =
      absl::StrCat(heads, " query heads in ", kv_heads, " groups do not divide among ", num_shards,
                   " ranks, so every rank has all the key and value heads");
  if (std::count(warnings.begin(), warnings.end(), warning) == 0) warnings.push_back(warning);
}

}  // namespace shardwise
