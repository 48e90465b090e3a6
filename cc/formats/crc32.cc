// zlib's CRC would take a third of the time of converting a PyTorch file. So a long input is first
// folded, by carry-less multiplication, into one stripe that has the same CRC. The method is that
// of Gopal et al., "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ Instruction",
// 2009.

#include "cc/formats/crc32.h"

#include <zlib.h>

#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/formats/crc32.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// foreach_target.h must come first.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shardwise {
namespace HWY_NAMESPACE {
namespace {

// The targets that have the instruction.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) || HWY_TARGET == HWY_NEON

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kStripeBytes = 128;

// x to this power, modulo the CRC's polynomial, in its reversed order of bits.
constexpr uint64_t PowerOfX(size_t power) {
  uint32_t bits = 0x80000000;
  for (size_t i = 0; i < power; ++i) bits = (bits >> 1) ^ ((bits & 1) * 0xEDB88320);
  return uint64_t{bits} << 1;
}

// Takes the whole stripes off the start of `more`.
uint32_t Fold(uint32_t crc, absl::string_view& more) {
  if (more.size() < 2 * kStripeBytes) return crc;
  const hn::CappedTag<uint64_t, 8> d;
  const hn::Repartition<uint8_t, decltype(d)> bytes;
  alignas(16) static constexpr std::array<uint64_t, 2> kOneStripeOn = {
      PowerOfX(8 * kStripeBytes + 32), PowerOfX(8 * kStripeBytes - 32)};
  const auto factors = hn::LoadDup128(d, kOneStripeOn.data());
  alignas(64) std::array<uint64_t, kStripeBytes / 8> stripe;
  std::memcpy(stripe.data(), more.data(), kStripeBytes);
  stripe[0] ^= static_cast<uint32_t>(~crc);
  const auto* next = reinterpret_cast<const uint8_t*>(more.data());
  for (size_t left = more.size() / kStripeBytes; left > 1; --left) {
    next += kStripeBytes;
#pragma GCC unroll 8
    for (size_t i = 0; i < stripe.size(); i += hn::Lanes(d)) {
      const auto so_far = hn::Load(d, &stripe[i]);
      const auto moved = hn::Xor(hn::CLMulLower(so_far, factors), hn::CLMulUpper(so_far, factors));
      hn::Store(hn::Xor(moved, hn::BitCast(d, hn::LoadU(bytes, next + 8 * i))), d, &stripe[i]);
    }
  }
  more.remove_prefix(more.size() / kStripeBytes * kStripeBytes);
  return crc32_z(~uint32_t{0}, reinterpret_cast<const Bytef*>(stripe.data()), kStripeBytes);
}

#else

uint32_t Fold(uint32_t crc, absl::string_view& /*more*/) { return crc; }

#endif

}  // namespace
}  // namespace HWY_NAMESPACE
}  // namespace shardwise
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwise {

HWY_EXPORT(Fold);

uint32_t UpdateCrc32(uint32_t crc, absl::string_view more) {
  crc = HWY_DYNAMIC_DISPATCH(Fold)(crc, more);
  if (more.empty()) return crc;  // zlib starts anew on a null pointer.
  return crc32_z(crc, reinterpret_cast<const Bytef*>(more.data()), more.size());
}

}  // namespace shardwise
#endif
