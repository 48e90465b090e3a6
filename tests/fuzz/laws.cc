#include "tests/fuzz/laws.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "cc/base/limits.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/columns/ragged.h"
#include "cc/kernels/copy/copy.h"
#include "cc/reshard/verify.h"

namespace shardwise::fuzz {

void Broken(const char* file, int line, const char* law, const std::string& details) {
  (void)std::fprintf(stderr, "%s:%d: broken law: %s\n%s\n", file, line, law,
                     absl::CHexEscape(details).c_str());
  std::abort();
}

bool NamesLargeMesh(absl::string_view text) {
  constexpr double kLarge = 512;
  double positions = 1;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\n' || absl::StartsWith(text.substr(at), "\"mesh\"")) positions = 1;
    const bool after_quote = at > 0 && (text[at - 1] == '\'' || absl::ascii_isspace(text[at - 1]));
    if (text[at] != '=' && !(text[at] == ':' && after_quote)) continue;
    const absl::string_view rest = absl::StripLeadingAsciiWhitespace(text.substr(at + 1));
    double size = 0;
    if (!absl::SimpleAtod(rest.substr(0, rest.find_first_not_of("0123456789")), &size)) continue;
    positions *= std::max(size, 1.0);
    if (positions > kLarge && positions <= kMaxMeshSize) return true;
  }
  return false;
}

std::string ScratchPath() {
  return std::filesystem::temp_directory_path() / absl::StrCat("shardwise-fuzz-", getpid());
}

std::string Dump(const Value& value) {
  std::string bits;
  switch (value.kind()) {
    case Value::Kind::kString:
    case Value::Kind::kBytes:
    case Value::Kind::kOpaque:
      bits = value.data();
      break;
    case Value::Kind::kTensor:
      bits = absl::StrCat(value.tensor().spec().ToString(),
                          SW_MUST(MakeContiguous(value.tensor())).bytes());
      break;
    default:
      if (value.is_leaf()) bits = value.ToString();
      if (const auto ragged = value.object<Ragged>()) {
        bits += Dump(ragged->values()) + Dump(Value(ragged->offsets()));
      }
  }
  for (const std::string& key : value.keys()) absl::StrAppend(&bits, key.size(), ":", key);
  for (const Value& item : value.items()) bits += Dump(item);
  return absl::StrCat(KindName(value.kind()), bits.size(), "(", bits, ")");
}

absl::Status CheckRefusal(const absl::Status& status, absl::string_view file) {
  if (status.ok() || status == TooCostly()) return status;
  const absl::string_view message = status.message();
  SW_LAW(!absl::IsInternal(status) && !absl::IsUnknown(status), message);
  SW_LAW(absl::StrContains(message, file), message);
  SW_LAW(std::none_of(message.begin(), message.end(), absl::ascii_iscntrl), message);
  return status;
}

absl::StatusOr<std::vector<Tensor>> ReadEveryWay(const Checkpoint& checkpoint) {
  constexpr int64_t kMostBytes = 64 << 10;
  constexpr int64_t kChunkBytes = 48;
  if (checkpoint.num_bytes() > kMostBytes) return TooCostly();
  SW_LAW(checkpoint.Describe().Find("tensors")->items().size() == checkpoint.arrays.size(),
         "a name repeats");
  SW_RETURN_IF_ERROR(VerifyCheckpoint(checkpoint, nullptr).status());
  std::vector<Tensor> tensors;
  for (const NamedArray& array : checkpoint.arrays) {
    const Tensor& whole = tensors.emplace_back(SW_MUST(checkpoint.Read(array.name)));
    SW_LAW(whole.spec() == array.spec, array.name);
    std::string chunks;
    Progress unwatched;
    SW_MUST(ReadChunks(*SW_MUST(array.Join()), Region::All(whole.shape()), kChunkBytes, unwatched,
                       [&](const Region& chunk, const char* data) {
                         chunks.append(data, chunk.size() * whole.element_size());
                         return absl::OkStatus();
                       }));
    SW_LAW(chunks == whole.bytes(), array.name);
  }
  // The outline is parsed only here, so it alone may still be refused.
  const absl::StatusOr<LoadedState> loaded = LoadState(checkpoint);
  SW_LAW(loaded.ok() || !checkpoint.outline.empty(), loaded.status().ToString());
  SW_LAW(!absl::IsInternal(loaded.status()), loaded.status().ToString());
  return tensors;
}

}  // namespace shardwise::fuzz
