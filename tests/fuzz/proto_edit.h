// Changes one field of a serialized Protobuf message, however deep, without knowing its type.

#ifndef SHARDWISE_TESTS_FUZZ_PROTO_EDIT_H_
#define SHARDWISE_TESTS_FUZZ_PROTO_EDIT_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace shardwise::fuzz {

// Fields are counted depth first, round and round. A number becomes `value`. Bytes that are no
// message are cut short or have a part overwritten, unless they are a path. A nested message is
// dropped or repeated.
std::string EditField(absl::string_view message, int64_t field, uint64_t value);

}  // namespace shardwise::fuzz

#endif  // SHARDWISE_TESTS_FUZZ_PROTO_EDIT_H_
