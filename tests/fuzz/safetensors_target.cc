// A safetensors file. An input that starts with '{' is a header's line and then the elements, so
// that the header can change its length.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "cc/formats/endian.h"
#include "cc/formats/safetensors.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr char kName[] = "fuzzed.safetensors";

absl::Status Read(const std::string& file) {
  SW_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpointInMemory(kName, file));
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, ReadEveryWay(checkpoint));
  if (checkpoint.format != Format::kSafetensors) return absl::OkStatus();
  const SafetensorsHeader header = SW_MUST(ReadSafetensorsHeader(*File::FromMemory(kName, file)));
  SW_LAW(header.bytes.size() + checkpoint.num_bytes() == file.size(), "bytes belong to no tensor");

  const SafetensorsHeader plan = SW_MUST(PlanSafetensors(header.entries, header.metadata));
  std::string written = plan.bytes;
  written.resize(plan.file_size);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const SafetensorsEntry& entry = plan.entries[i];
    SW_LAW(entry.start % tensors[i].element_size() == 0, entry.name, " is not aligned");
    written.replace(entry.start, entry.size, tensors[i].data(), tensors[i].num_bytes());
  }
  const Checkpoint again = SW_MUST(OpenCheckpointInMemory(kName, written));
  SW_LAW(again.metadata == checkpoint.metadata && again.arrays.size() == tensors.size(), written);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor tensor = SW_MUST(again.Read(checkpoint.arrays[i].name));
    SW_LAW(Dump(Value(tensor)) == Dump(Value(tensors[i])), written);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FuzzSafetensors(absl::string_view input) {
  std::string prefix;
  if (absl::StartsWith(input, "{")) {
    prefix = ToLittleEndian(std::min(input.find('\n'), input.size() - 1) + 1, 8);
  }
  return CheckRefusal(Read(absl::StrCat(prefix, input)), kName);
}

}  // namespace shardwise::fuzz
