#include "cc/formats/crc32.h"

#include <zlib.h>

#include <random>
#include <string>

#include "cc/kernels/copy/testing.h"

namespace shardwise {
namespace {

TEST(Crc32, EveryTargetMatchesZlibAtEveryLength) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  std::string text(1200, 0);
  for (char& byte : text) byte = static_cast<char>(random());
  ForEachSimdTarget([&] {
    for (size_t size = 0; size < 1100; ++size) {
      const uint32_t before = random();
      const char* start = text.data() + size % 67;
      ASSERT_EQ(UpdateCrc32(before, {start, size}),
                crc32_z(before, reinterpret_cast<const Bytef*>(start), size))
          << size;
    }
  });
}

}  // namespace
}  // namespace shardwise
