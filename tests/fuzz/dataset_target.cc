// A dataset graph, which is given the arrays that it asks for and may call the functions "same",
// "even", "three" and "part"; or the state of an iterator over range(100).

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "cc/columns/leaf_spec.h"
#include "cc/data/graph.h"
#include "cc/data/reader.h"
#include "cc/kernels/copy/copy.h"
#include "tests/fuzz/graph_cost.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

constexpr int64_t kElementsToRead = 12;

// A filter that keeps nothing of an infinite dataset would never return.
std::atomic<int> calls_left;

void Define(const std::string& name, absl::StatusOr<Value> (*body)(const Value& args)) {
  const auto counted = [body](const Scope& /*scope*/, const Value& args) -> absl::StatusOr<Value> {
    if (--calls_left < 0) return TooCostly();
    return body(args);
  };
  SW_MUST(RegisterFunction(name, Function::Create(counted, name)));
}

void DefineFunctions() {
  calls_left = 2000;
  Define("same", [](const Value& args) -> absl::StatusOr<Value> {
    return args.items().size() == 1 ? args.items()[0] : args;
  });
  Define("even", [](const Value& args) -> absl::StatusOr<Value> {
    const std::vector<Value> leaves = Flatten(args);
    return Value::Bool(
        !leaves.empty() && leaves[0].is_tensor() &&
        (leaves[0].tensor().num_bytes() == 0 || *leaves[0].tensor().data() % 2 == 0));
  });
  Define("part", [](const Value& /*args*/) {
    return Ragged::Strings(Ragged::Kind::kText, {"a", "", "bc"});
  });
  Define("three", [](const Value& /*args*/) -> absl::StatusOr<Value> {
    const auto next = std::make_shared<int64_t>(0);
    return Value(Function::Create([next](const Scope& /*scope*/, const Value& /*args*/) {
      return *next < 3 ? Value::Int((*next)++) : Value();
    }));
  });
}

// Of the specs that are small and possible. For want of any other the graph is refused.
std::vector<Tensor> ArraysFor(const data::DatasetGraphProto& proto) {
  std::vector<Tensor> arrays;
  for (const data::SpecProto& spec : proto.arrays()) {
    const absl::StatusOr<DType> dtype = DTypeFromNumber(spec.dtype());
    const Shape shape(spec.shape().begin(), spec.shape().end());
    const auto is_large = [](int64_t extent) { return extent > 256; };
    if (!dtype.ok() || CheckedByteSize(shape).value_or(257) > 256 ||
        std::any_of(shape.begin(), shape.end(), is_large)) {
      continue;
    }
    const absl::StatusOr<Tensor> array = Tensor::Zeros(*dtype, shape);
    if (!array.ok()) continue;
    if (*dtype != DType::kBool) std::iota(array->data(), array->data() + array->num_bytes(), 0);
    const absl::Span<int64_t> numbers(array->as<int64_t>(), array->num_bytes() / 8);
    if (*dtype == DType::kInt64 && shape.size() == 1) {  // It may be offsets.
      std::iota(numbers.begin(), numbers.end(), 0);
    } else if (*dtype == DType::kInt64) {  // It may list parts, of 3 rows each in one file.
      for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = i % 4 == 1 ? 3 : 0;
    }
    arrays.push_back(*array);
  }
  return arrays;
}

void CheckFits(const Value& element, const Value& specs) {
  const std::string both = element.ToString() + specs.ToString();
  SW_LAW(SameStructure(element, specs), both);
  const std::vector<Value> leaves = Flatten(element);
  auto leaf = leaves.begin();
  for (const Value& stated : Flatten(specs)) {
    const LeafSpec spec = LeafSpec::FromValue(stated).value_or(LeafSpec());
    SW_LAW(LeafSpec::OfLeaf(*leaf++).value_or(LeafSpec()).Fits(spec), both);
  }
}

// Elements fit the spec and the cardinality, and a twin resumes from any saved cursor.
absl::Status Read(const Dataset& dataset, const Dataset& twin) {
  SW_ASSIGN_OR_RETURN(const int64_t count, dataset.Cardinality());
  SW_ASSIGN_OR_RETURN(const Value specs, dataset.ElementSpec());
  DatasetReader reader(dataset);
  for (Cursor cursor; cursor.position < kElementsToRead;) {
    Cursor saved = SW_MUST(DecodeCursor(twin, EncodeCursor(dataset, cursor)));
    const absl::StatusOr<Value> element = reader.Read(cursor);
    if (absl::IsOutOfRange(element.status())) {
      SW_LAW(count < 0 || count == cursor.position, dataset.ToString());
      break;
    }
    SW_RETURN_IF_ERROR(element.status());
    SW_LAW(count < 0 || cursor.position <= count, dataset.ToString());
    CheckFits(*element, specs);
    if (cursor.position % 4 != 0) continue;
    const absl::StatusOr<Value> resumed = DatasetReader(twin).Read(saved);
    if (calls_left < 0) return TooCostly();
    SW_LAW(Dump(SW_MUST(resumed)) == Dump(*element) && saved == cursor, dataset.ToString());
  }
  return absl::OkStatus();
}

absl::Status ReadGraph(absl::string_view input) {
  data::DatasetGraphProto proto;
  const bool parsed = proto.ParseFromString(std::string(input));
  const GraphCost cost = CostOf(proto);
  if (parsed && cost.arrays > kAffordable) return TooCostly();
  SW_ASSIGN_OR_RETURN(const Dataset dataset,
                      DeserializeDatasetFromGraph({std::string(input), ArraysFor(proto)}));
  const DatasetGraph graph = SW_MUST(SerializeDatasetToGraph(dataset));
  const Dataset twin = SW_MUST(DeserializeDatasetFromGraph(graph));
  SW_LAW(twin.Fingerprint() == dataset.Fingerprint(), dataset.ToString());
  SW_LAW(SW_MUST(SerializeDatasetToGraph(twin)).proto == graph.proto, dataset.ToString());
  if (cost.steps > kAffordable) return absl::OkStatus();
  DefineFunctions();
  return Read(dataset, twin);
}

}  // namespace

absl::Status FuzzDataset(absl::string_view input) {
  const Dataset range = SW_MUST(Dataset::Range(0, 100));
  if (const auto cursor = DecodeCursor(range, input); cursor.ok()) {
    SW_LAW(SW_MUST(DecodeCursor(range, EncodeCursor(range, *cursor))) == *cursor, cursor->position);
    return absl::OkStatus();
  }
  absl::Status status = ReadGraph(input);
  SW_LAW(!absl::IsInternal(status) && !absl::IsUnknown(status), status.ToString());
  return status;
}

}  // namespace shardwise::fuzz
