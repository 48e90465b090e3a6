#include "cc/table/keys.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>

#include "cc/base/prefetch.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/columns/ragged.h"
#include "cc/formats/checksum.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/cast.h"

namespace shardwise {
namespace {

// Fills `distinct` and `places`, and returns the number of distinct keys. `set` is zeroed, and has
// `mask + 1` cells, each empty or one more than an index of `distinct`.
int64_t RemoveRepeats(absl::Span<const Keys> lists, uint32_t* set, uint64_t mask, int64_t* distinct,
                      uint32_t* places) {
  constexpr size_t kBlock = 64;
  const SecretHash hash;
  uint32_t count = 0;
  std::array<uint64_t, kBlock> cells{};
  for (Keys list : lists) {
    while (!list.empty()) {
      const Keys block = list.subspan(0, kBlock);
      list.remove_prefix(block.size());
      for (size_t i = 0; i < block.size(); ++i) {
        cells[i] = hash(block[i]) & mask;
        Prefetch(set + cells[i]);
      }
      // Whether a key is new cannot be predicted, so there is no branch on it: an empty cell leads
      // to the next free place, where the key has just been written.
      for (size_t i = 0; i < block.size(); ++i) {
        distinct[count] = block[i];
        uint64_t cell = cells[i];
        uint32_t place = std::min(set[cell] - 1, count);
        while (distinct[place] != block[i]) {
          cell = (cell + 1) & mask;
          place = std::min(set[cell] - 1, count);
        }
        set[cell] = place + 1;
        *places++ = place;
        count += place == count ? 1 : 0;
      }
    }
  }
  return count;
}

absl::Status GroupByShard(DistinctKeys& distinct, int64_t shards) {
  const Keys keys = KeysOf(distinct.keys);
  std::vector<uint32_t> moved(keys.size());  // First each key's shard, and then its new place.
  std::vector<int64_t>& bounds = distinct.bounds;
  bounds.assign(shards + 1, 0);
  for (size_t i = 0; i < keys.size(); ++i) {
    moved[i] = static_cast<uint32_t>(ShardOfKey(keys[i], shards));
    ++bounds[moved[i] + 1];
  }
  std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  SW_ASSIGN_OR_RETURN(const Tensor grouped, Tensor::Allocate(DType::kInt64, distinct.keys.shape()));
  std::vector<int64_t> next = bounds;
  for (size_t i = 0; i < keys.size(); ++i) {
    moved[i] = static_cast<uint32_t>(next[moved[i]]++);
    grouped.as<int64_t>()[moved[i]] = keys[i];
  }
  const Tensor& places = distinct.places;
  for (uint32_t& place : absl::MakeSpan(places.as<uint32_t>(), places.num_elements())) {
    place = moved[place];
  }
  distinct.keys = grouped;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> AsInt64(const Tensor& integers, const char* what) {
  if (integers.num_elements() == 0) return Tensor::Allocate(DType::kInt64, integers.shape());
  if (!IsInteger(integers.dtype())) {
    return InvalidArgument(what, " must be integers, not ", DTypeName(integers.dtype()),
                           IsFloat(integers.dtype()) ? ", which may have lost digits already" : "");
  }
  SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(integers));
  if (dense.element_size() < 8) return Cast(dense, DType::kInt64);
  return dense.View(DType::kInt64, dense.shape(), dense.byte_strides());
}

absl::StatusOr<Tensor> HashStrings(absl::string_view bytes, const Tensor& offsets) {
  SW_ASSIGN_OR_RETURN(const Tensor wide, AsInt64(offsets, "offsets"));
  const Keys bounds = KeysOf(wide);
  if (wide.rank() != 1 || bounds.empty() || bounds.front() < 0 ||
      bounds.back() > static_cast<int64_t>(bytes.size()) ||
      !std::is_sorted(bounds.begin(), bounds.end())) {
    return InvalidArgument("n strings need n + 1 offsets, which never fall and lie within the ",
                           bytes.size(), " bytes");
  }
  SW_ASSIGN_OR_RETURN(Tensor keys, Tensor::Allocate(DType::kInt64, {wide.num_elements() - 1}));
  ParallelFor(keys.num_elements(), 8192, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      keys.as<uint64_t>()[i] = Xxh3(bytes.substr(bounds[i], bounds[i + 1] - bounds[i]));
    }
  });
  return keys;
}

absl::StatusOr<Value> HashColumn(const Value& column) {
  if (column.is_tensor()) return column;
  const auto ragged = column.object<Ragged>();
  if (ragged == nullptr)
    return InvalidArgument("expected strings or lists, not ", column.ToString());
  if (ragged->kind() == Ragged::Kind::kLists) {
    SW_ASSIGN_OR_RETURN(Value keys, HashColumn(ragged->values()));
    return Ragged::Unchecked(ragged->kind(), std::move(keys), ragged->offsets());
  }
  SW_ASSIGN_OR_RETURN(Tensor keys,
                      HashStrings(ragged->values().tensor().bytes(), ragged->offsets()));
  return Value(std::move(keys));
}

SecretHash::SecretHash() {
  static const std::array<uint64_t, 3> secret = [] {
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    return std::array<uint64_t, 3>{any(entropy), any(entropy) | 1, any(entropy)};
  }();
  std::copy(secret.begin(), secret.end(), secret_);
}

absl::StatusOr<DistinctKeys> DistinctKeys::Of(absl::Span<const Keys> lists, int64_t shards) {
  int64_t total = 0;
  for (const Keys list : lists) total += static_cast<int64_t>(list.size());
  if (total > kMaxKeysPerCall) {
    return InvalidArgument(total, " keys are past the limit of ", kMaxKeysPerCall,
                           " for one call; give them in parts");
  }
  int64_t cells = 16;
  while (cells < 2 * total) cells *= 2;
  SW_ASSIGN_OR_RETURN(const Tensor set, Tensor::Zeros(DType::kUint32, {cells}));
  DistinctKeys distinct;
  SW_ASSIGN_OR_RETURN(const Tensor keys, Tensor::Allocate(DType::kInt64, {total}));
  SW_ASSIGN_OR_RETURN(distinct.places, Tensor::Allocate(DType::kUint32, {total}));
  const int64_t count = RemoveRepeats(lists, set.as<uint32_t>(), cells - 1, keys.as<int64_t>(),
                                      distinct.places.as<uint32_t>());
  distinct.keys = keys.Rows(0, count);
  distinct.bounds = {0, count};
  if (shards > 1) SW_RETURN_IF_ERROR(GroupByShard(distinct, shards));
  return distinct;
}

}  // namespace shardwise
