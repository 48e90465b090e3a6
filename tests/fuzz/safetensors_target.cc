// A safetensors file. An input that starts with '{' is a header's line and then the elements, so
// that the header can change its length.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "cc/checkpoint/tables.h"
#include "cc/exchange/exchange.h"
#include "cc/formats/endian.h"
#include "cc/formats/safetensors.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr char kName[] = "fuzzed.safetensors";

// Whatever the file says of a table "t", a table either refuses it or can then be trained.
void RestoreTable(const Checkpoint& checkpoint) {
  TableOptions options{"t", DType::kFloat32, 2, SW_MUST(Optimizer::Adam(0.1))};
  options.min_count = 2;
  options.ttl = 9;
  options.max_rows = 3;
  const auto table = SW_MUST(Table::Create(options));
  const absl::StatusOr<TableRestore> restore = TableRestore::Prepare(checkpoint, "t", table);
  if (!restore.ok() || !restore->Reset(Scope()).ok()) return;
  const auto write = [&](const Operation& part) { return table->WriteByKey(Scope(), part); };
  Progress unwatched;
  for (const ShardLoad& load : restore->loads()) {
    if (!RunShardLoad(checkpoint, load, unwatched, write).ok()) return;
  }
  Lookup lookup{table};
  lookup.keys = SW_MUST(Tensor::FromValues<int64_t>({3}, {1, 2, 2}));
  SW_MUST(Push(Scope(), {lookup}, {SW_MUST(Tensor::Zeros(DType::kFloat32, {3, 2}))}));
  SW_LAW(SW_MUST(table->Export(Scope())).first.num_elements() <= options.max_rows, "too many rows");
}

absl::Status Read(const std::string& file) {
  SW_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpointInMemory(kName, file));
  SW_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors, ReadEveryWay(checkpoint));
  if (checkpoint.Find("t.keys") != nullptr) RestoreTable(checkpoint);
  if (checkpoint.format != Format::kSafetensors) return absl::OkStatus();
  const auto ignore = [](const SafetensorsEntry& /*entry*/) { return absl::OkStatus(); };
  const SafetensorsHeader header = SW_MUST(ScanSafetensors(*File::FromMemory(kName, file), ignore));
  SW_LAW(header.size + checkpoint.num_bytes() == static_cast<int64_t>(file.size()),
         "bytes belong to no tensor");

  const auto entry = [&](size_t i) {
    return SafetensorsEntry{checkpoint.arrays[i].name, tensors[i].spec()};
  };
  const SafetensorsContents contents = {tensors.size(), entry, header.metadata};
  std::vector<int64_t> offsets(tensors.size());
  const SafetensorsPlan plan = SW_MUST(PlanSafetensors(contents, [&](size_t i, int64_t offset) {
    offsets[i] = offset;
    return absl::OkStatus();
  }));
  std::string written;
  SW_MUST(WriteSafetensorsHeader(contents, plan, AppendingTo(written)));
  written.resize(plan.file_size);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int64_t start = plan.header_size + offsets[i];
    SW_LAW(start % tensors[i].element_size() == 0, checkpoint.arrays[i].name, " is not aligned");
    written.replace(start, tensors[i].num_bytes(), std::string(tensors[i].bytes()));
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
