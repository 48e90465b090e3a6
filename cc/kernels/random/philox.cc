// The vector form keeps each 32-bit word of a block in the low half of a 64-bit lane. MulEven reads
// only that half, so a round needs no masking: two products, two shifts and two three-way XORs.

#include "cc/kernels/random/philox.h"

#include <cstddef>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/kernels/random/philox.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_HAVE_SCALABLE || HWY_TARGET == HWY_SVE_256 || \
    HWY_TARGET == HWY_SVE2_128

void Blocks(const PhiloxStream& stream, const uint64_t* numbers, size_t count, PhiloxBlock* out) {
  for (size_t i = 0; i < count; ++i) out[i] = stream.Block(numbers[i]);
}

#else

namespace hn = hwy::HWY_NAMESPACE;

void Blocks(const PhiloxStream& stream, const uint64_t* numbers, size_t count, PhiloxBlock* out) {
  // Several vectors are in flight to hide the multiplier's latency: as many as registers allow.
  constexpr size_t kChains = HWY_MAX_BYTES >= 64 ? 4 : 2;
  const hn::CappedTag<uint64_t, kBlocksPerStep / kChains> d;
  const hn::Repartition<uint32_t, decltype(d)> halves;
  using Vector = hn::Vec<decltype(d)>;
  const size_t lanes = hn::Lanes(d);
  const auto multiplier0 = hn::Set(halves, kPhiloxMultipliers[0]);
  const auto multiplier1 = hn::Set(halves, kPhiloxMultipliers[1]);
  const Vector word2 = hn::Set(d, stream.counter_high[0]);
  const Vector word3 = hn::Set(d, stream.counter_high[1]);
  Vector keys[kPhiloxRounds][2];
  for (uint32_t round = 0; round < kPhiloxRounds; ++round) {
    keys[round][0] = hn::Set(d, stream.key[0] + round * kPhiloxKeySteps[0]);
    keys[round][1] = hn::Set(d, stream.key[1] + round * kPhiloxKeySteps[1]);
  }

  for (size_t first = 0; first < count; first += kChains * lanes) {
    Vector words[kChains][4];
#pragma GCC unroll 4
    for (size_t i = 0; i < kChains; ++i) {
      words[i][0] = hn::LoadU(d, numbers + first + i * lanes);
      words[i][1] = hn::ShiftRight<32>(words[i][0]);
      words[i][2] = word2;
      words[i][3] = word3;
    }
#pragma GCC unroll 10
    for (const auto& key : keys) {
#pragma GCC unroll 4
      for (auto& c : words) {
        const Vector p = hn::MulEven(hn::BitCast(halves, c[0]), multiplier0);
        const Vector q = hn::MulEven(hn::BitCast(halves, c[2]), multiplier1);
        c[0] = hn::Xor3(hn::ShiftRight<32>(q), c[1], key[0]);
        c[1] = q;
        c[2] = hn::Xor3(hn::ShiftRight<32>(p), c[3], key[1]);
        c[3] = p;
      }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kChains; ++i) {
      const auto& c = words[i];
      const auto low =
          hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<32>(c[1])), hn::BitCast(halves, c[0]));
      const auto high =
          hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<32>(c[3])), hn::BitCast(halves, c[2]));
      hn::StoreInterleaved2(hn::BitCast(d, low), hn::BitCast(d, high), d,
                            reinterpret_cast<uint64_t*>(out + first + i * lanes));
    }
  }
}

#endif

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {
namespace {

uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

}  // namespace

PhiloxBlock Philox(PhiloxBlock counter, PhiloxKey key) {
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t p = uint64_t{kPhiloxMultipliers[0]} * counter[0];
    const uint64_t q = uint64_t{kPhiloxMultipliers[1]} * counter[2];
    counter = {High(q) ^ counter[1] ^ key[0], Low(q), High(p) ^ counter[3] ^ key[1], Low(p)};
    key = {key[0] + kPhiloxKeySteps[0], key[1] + kPhiloxKeySteps[1]};
  }
  return counter;
}

PhiloxStream PhiloxStream::FromSeed(int64_t first, int64_t second) {
  const auto a = static_cast<uint64_t>(first);
  const auto b = static_cast<uint64_t>(second);
  const PhiloxBlock mixed = Philox({Low(a), High(a), Low(b), High(b)}, {0x3EC8F720, 0x02461E29});
  return {{mixed[0], mixed[1]}, {mixed[2], mixed[3]}};
}

PhiloxBlock PhiloxStream::Block(uint64_t number) const {
  return Philox({Low(number), High(number), counter_high[0], counter_high[1]}, key);
}

HWY_EXPORT(Blocks);

void PhiloxBlocks(const PhiloxStream& stream, const uint64_t* numbers, size_t count,
                  PhiloxBlock* out) {
  HWY_DYNAMIC_DISPATCH(Blocks)(stream, numbers, count, out);
}

}  // namespace shardwise
#endif  // HWY_ONCE
