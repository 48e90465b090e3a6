// The integers in file headers.

#ifndef SHARDWISE_CC_FORMATS_ENDIAN_H_
#define SHARDWISE_CC_FORMATS_ENDIAN_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/string_view.h"

namespace shardwise {

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are written as they are held");

// Both take at most eight bytes.
inline uint64_t FromLittleEndian(absl::string_view bytes) {
  uint64_t number = 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

inline std::string ToLittleEndian(uint64_t number, size_t size) {
  return {reinterpret_cast<const char*>(&number), size};
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_ENDIAN_H_
