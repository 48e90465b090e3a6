#include "tests/fuzz/proto_edit.h"

#include <optional>

#include "absl/strings/match.h"
#include "cc/formats/endian.h"
#include "google/protobuf/io/coded_stream.h"

namespace shardwise::fuzz {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2 };

std::string Varint(uint64_t number) {
  uint8_t bytes[10];
  return {bytes, google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes)};
}

std::string EditBytes(std::string bytes, uint64_t value) {
  if (bytes.empty() || absl::StrContains(bytes, "://")) return bytes;
  const size_t at = (value >> 1U & 0x7fffU) % bytes.size();
  if (value % 2 == 1) return bytes.substr(0, at);
  const std::string part = ToLittleEndian(value >> 16U, 6).substr(0, bytes.size() - at);
  return bytes.replace(at, part.size(), part);
}

// Counts `field` down, and edits the one at which it is 0. Nothing if `message` is none.
std::optional<std::string> Rewrite(absl::string_view message, int64_t& field, uint64_t value) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                                            static_cast<int>(message.size()));
  std::string out;
  int64_t left = field;
  while (static_cast<size_t>(in.CurrentPosition()) < message.size()) {
    const uint32_t tag = in.ReadTag();
    const bool is_chosen = left-- == 0;
    uint64_t number = 0;
    std::string bytes;
    if (tag < 8) return std::nullopt;
    if (tag % 8 == kVarint && in.ReadVarint64(&number)) {
      out += Varint(tag) + Varint(is_chosen ? value : number);
    } else if (tag % 8 == kFixed64 && in.ReadLittleEndian64(&number)) {
      out += Varint(tag) + ToLittleEndian(is_chosen ? value : number, 8);
    } else if (tag % 8 == kBytes && in.ReadVarint64(&number) && number <= message.size() &&
               in.ReadString(&bytes, static_cast<int>(number))) {
      const bool is_path = absl::StartsWith(bytes, "mem://");
      const auto nested = is_path ? std::nullopt : Rewrite(bytes, left, value);
      if (nested || is_chosen) bytes = nested ? *nested : EditBytes(bytes, value);
      for (uint64_t copies = nested && is_chosen ? value % 2 * 2 : 1; copies > 0; --copies) {
        out += Varint(tag) + Varint(bytes.size()) + bytes;
      }
    } else {
      return std::nullopt;
    }
  }
  if (field < 0 || left >= 0) out = std::string(message);  // Bytes that only look like a message.
  field = left;
  return out;
}

}  // namespace

std::string EditField(absl::string_view message, int64_t field, uint64_t value) {
  int64_t countdown = -1;
  if (!Rewrite(message, countdown, 0) || countdown == -1) return std::string(message);
  field %= -1 - countdown;
  return Rewrite(message, field, value).value_or("");
}

}  // namespace shardwise::fuzz
