// The keys of tables: how they are given, hashed, dealt out to shards, and rid of repeats.

#ifndef SHARDWISE_CC_TABLE_KEYS_H_
#define SHARDWISE_CC_TABLE_KEYS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/mix.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"

namespace shardwise {

using Keys = absl::Span<const int64_t>;

// The most keys that one call may give to one table or variable.
inline constexpr int64_t kMaxKeysPerCall = (int64_t{1} << 31) - 1;

// Integers of any type as contiguous int64, in their shape. A uint64 keeps its bits.
// INVALID_ARGUMENT for other types; `what` begins the message.
absl::StatusOr<Tensor> AsInt64(const Tensor& integers, const char* what = "keys");
inline Keys KeysOf(const Tensor& int64s) {
  return {int64s.as<int64_t>(), static_cast<size_t>(int64s.num_elements())};
}

// XXH3-64 of each string, as int64. String i is the bytes from offsets[i] up to offsets[i + 1].
absl::StatusOr<Tensor> HashStrings(absl::string_view bytes, const Tensor& offsets);

// A column with those keys in the place of its strings, if it has any.
absl::StatusOr<Value> HashColumn(const Value& column);

// Part of the wire: every process must agree on it.
inline int64_t ShardOfKey(int64_t key, int64_t shards) {
  return static_cast<int64_t>(MultiplyHigh(Mix(static_cast<uint64_t>(key)), shards));
}

// The hash of indexes and sets. It has a secret that differs in each process, so nobody can choose
// keys that collide. No result depends on it.
class SecretHash {
 public:
  SecretHash();

  uint64_t operator()(int64_t key) const {
    return Fold(Fold(static_cast<uint64_t>(key) ^ secret_[0], secret_[1]) ^ secret_[2],
                0x9E3779B97F4A7C15);
  }

 private:
  static uint64_t Fold(uint64_t a, uint64_t b) { return (a * b) ^ MultiplyHigh(a, b); }

  uint64_t secret_[3];
};

// Lists of keys, with each key once.
struct DistinctKeys {
  // RESOURCE_EXHAUSTED past kMaxKeysPerCall.
  static absl::StatusOr<DistinctKeys> Of(absl::Span<const Keys> lists, int64_t shards);

  int64_t size() const { return bounds.back(); }
  // The part of `array`, which has a row for each key, that is for one shard.
  Tensor Share(const Tensor& array, int64_t shard) const {
    return array.Rows(bounds[shard], bounds[shard + 1] - bounds[shard]);
  }

  Tensor keys;                  // int64. Shard by shard, each's in order of first occurrence.
  std::vector<int64_t> bounds;  // Where each shard's keys begin, and then the end.
  Tensor places;                // uint32. For each key of the lists, in order, its index in `keys`.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_KEYS_H_
