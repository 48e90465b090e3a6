#include "cc/formats/crc32.h"

#include <zlib.h>

namespace shardwise {

uint32_t UpdateCrc32(uint32_t crc, absl::string_view more) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(more.data()), more.size());
}

}  // namespace shardwise
