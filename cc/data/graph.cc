// Both stored forms of this package: the graph, and the cursor that reader.h declares.

#include "cc/data/graph.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "cc/base/arena_message.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/data/elements.h"
#include "cc/data/permutation.h"
#include "cc/data/reader.h"
#include "cc/data/stages.h"
#include "proto/data/dataset.pb.h"

namespace shardwise {
namespace {

using data::DatasetGraphProto;
using data::IteratorStateProto;
using data::NestProto;
using data::SpecProto;
using data::StageProto;

constexpr uint32_t kGraphVersion = 2;
constexpr uint32_t kStateVersion = 1;
constexpr size_t kMaxProtoBytes = std::numeric_limits<int>::max();

template <typename Proto>
absl::Status Parse(absl::string_view bytes, uint32_t newest, const char* what, Proto& proto) {
  if (bytes.size() > kMaxProtoBytes ||
      !proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || proto.version() == 0) {
    return InvalidArgument("these ", bytes.size(), " bytes are not ", what);
  }
  if (proto.version() > newest) {
    return Error(absl::StatusCode::kUnimplemented, "this is ", what, " of version ",
                 proto.version(), ", but this release reads up to version ", newest,
                 "; upgrade Shardwise");
  }
  return absl::OkStatus();
}

absl::Status Damaged(absl::string_view why) {
  return InvalidArgument("the dataset graph is damaged: ", why);
}

void WriteSpec(const TensorSpec& spec, SpecProto& out) {
  out.set_dtype(static_cast<int32_t>(spec.dtype));
  out.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  out.set_unknown_rank(spec.unknown_rank);
}

absl::StatusOr<TensorSpec> ReadSpec(const SpecProto& proto) {
  SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(proto.dtype()));
  const Shape shape(proto.shape().begin(), proto.shape().end());
  if (proto.shape_size() > (proto.unknown_rank() ? 0 : kMaxRank) ||
      std::any_of(shape.begin(), shape.end(), [](int64_t n) { return n < kUnknownExtent; })) {
    return Damaged("a spec has an impossible shape");
  }
  return TensorSpec{dtype, shape, proto.unknown_rank()};
}

bool SameView(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() && a.spec() == b.spec() && a.byte_strides() == b.byte_strides();
}

// A graph that is being written.
struct Draft : DatasetGraph {
  std::multimap<const char*, size_t> positions;  // Of the arrays, by address.
};

// Returns the position of an array, which is added unless it is there already.
absl::StatusOr<size_t> Intern(const Value& leaf, Draft& graph) {
  SW_ASSIGN_OR_RETURN(
      Tensor array, leaf.is_tensor() ? leaf.tensor() : leaf.object<data::DeviceArray>()->ReadAll());
  for (auto [next, end] = graph.positions.equal_range(array.data()); next != end; ++next) {
    if (SameView(graph.arrays[next->second], array)) return next->second;
  }
  graph.positions.emplace(array.data(), graph.arrays.size());
  graph.arrays.push_back(std::move(array));
  return graph.arrays.size() - 1;
}

bool HasRagged(const Value& nest) {
  return nest.object<Ragged>() != nullptr || nest.object<RaggedSpec>() != nullptr ||
         std::any_of(nest.items().begin(), nest.items().end(), HasRagged);
}

absl::Status WriteNest(const Value& nest, Draft& graph, NestProto& out) {
  if (nest.is_tensor() || nest.object<data::DeviceArray>() != nullptr) {
    SW_ASSIGN_OR_RETURN(const size_t position, Intern(nest, graph));
    out.set_kind(static_cast<int32_t>(Value::Kind::kTensor));
    out.set_integer(static_cast<int64_t>(position));
    return absl::OkStatus();
  }
  if (const auto ragged = nest.object<Ragged>()) {
    out.set_kind(static_cast<int32_t>(Value::Kind::kObject));
    out.set_ragged(1 + static_cast<int32_t>(ragged->kind()));
    SW_RETURN_IF_ERROR(WriteNest(ragged->values(), graph, *out.add_items()));
    return WriteNest(Value(ragged->offsets()), graph, *out.add_items());
  }
  if (const auto ragged = nest.object<RaggedSpec>()) {
    out.set_kind(static_cast<int32_t>(Value::Kind::kSpec));
    SpecProto& spec = *out.mutable_spec();
    WriteSpec(ragged->spec, spec);
    spec.set_ragged(true);
    spec.set_items(static_cast<int32_t>(ragged->spec.items));
    spec.set_ragged_rank(ragged->spec.ragged_rank);
    return absl::OkStatus();
  }
  out.set_kind(static_cast<int32_t>(nest.kind()));
  switch (nest.kind()) {
    case Value::Kind::kBool:
    case Value::Kind::kInt:
      out.set_integer(nest.int_value());
      break;
    case Value::Kind::kFloat:
      out.set_real(nest.float_value());
      break;
    case Value::Kind::kString:
    case Value::Kind::kBytes:
    case Value::Kind::kOpaque:
      out.set_data(nest.data());
      break;
    case Value::Kind::kSpec:
      WriteSpec(nest.spec(), *out.mutable_spec());
      break;
    case Value::Kind::kObject:
      out.set_integer(static_cast<int64_t>(graph.objects.size()));
      graph.objects.push_back(nest);
      break;
    default:
      break;
  }
  for (const std::string& key : nest.keys()) out.add_keys(key);
  for (const Value& item : nest.items()) {
    SW_RETURN_IF_ERROR(WriteNest(item, graph, *out.add_items()));
  }
  return absl::OkStatus();
}

// Protobuf's own limit on nesting bounds the recursion.
absl::StatusOr<Value> ReadNest(const NestProto& proto, const DatasetGraph& graph) {
  std::vector<Value> items;
  for (const NestProto& item : proto.items()) {
    SW_ASSIGN_OR_RETURN(items.emplace_back(), ReadNest(item, graph));
    if (items.back().depth() >= kMaxNestDepth) return Damaged("a nest is too deep");
  }
  const auto position = static_cast<size_t>(proto.integer());
  switch (static_cast<Value::Kind>(proto.kind())) {
    case Value::Kind::kNone:
      return Value();
    case Value::Kind::kBool:
      return Value::Bool(proto.integer() != 0);
    case Value::Kind::kInt:
      return Value::Int(proto.integer());
    case Value::Kind::kFloat:
      return Value::Float(proto.real());
    case Value::Kind::kString:
      return Value::String(proto.data());
    case Value::Kind::kBytes:
      return Value::Bytes(proto.data());
    case Value::Kind::kOpaque:
      return Value::Opaque(proto.data());
    case Value::Kind::kTensor:
      if (position >= graph.arrays.size()) return Damaged("it refers to an array that it lacks");
      return Value(graph.arrays[position]);
    case Value::Kind::kSpec: {
      SW_ASSIGN_OR_RETURN(TensorSpec spec, ReadSpec(proto.spec()));
      if (!proto.spec().ragged()) return Value(std::move(spec));
      SW_ASSIGN_OR_RETURN(const LeafSpec ragged,
                          LeafSpec::Create(proto.spec().items(), proto.spec().dtype(), spec.shape,
                                           proto.spec().ragged_rank()));
      return ragged.ToValue();
    }
    case Value::Kind::kObject:
      if (proto.ragged() != 0) {
        if (items.size() != 2 || !items[1].is_tensor()) return Damaged("lists lack offsets");
        return Ragged::Create(static_cast<Ragged::Kind>(proto.ragged() - 1U), items[0],
                              items[1].tensor());
      }
      if (position >= graph.objects.size()) return Damaged("it refers to an object that it lacks");
      return graph.objects[position];
    case Value::Kind::kTuple:
      return Value::Tuple(std::move(items));
    case Value::Kind::kList:
      return Value::List(std::move(items));
    case Value::Kind::kDict: {
      if (proto.keys_size() != proto.items_size()) return Damaged("a dict lacks keys");
      std::vector<std::pair<std::string, Value>> entries;
      entries.reserve(items.size());
      for (int i = 0; i < proto.keys_size(); ++i) entries.emplace_back(proto.keys(i), items[i]);
      return Value::Dict(std::move(entries));
    }
  }
  return Damaged("a nest is of an unknown kind");
}

absl::Status CheckArrays(const DatasetGraphProto& proto, const std::vector<Tensor>& arrays) {
  if (arrays.size() != static_cast<size_t>(proto.arrays_size())) {
    return InvalidArgument("the dataset graph was saved with ", proto.arrays_size(),
                           " arrays, but ", arrays.size(), " were given");
  }
  for (int i = 0; i < proto.arrays_size(); ++i) {
    SW_ASSIGN_OR_RETURN(const TensorSpec expected, ReadSpec(proto.arrays(i)));
    if (arrays[i].spec() != expected) {
      return InvalidArgument("array ", i, " of the dataset graph must be ", expected.ToString(),
                             ", not ", arrays[i].spec().ToString());
    }
  }
  return absl::OkStatus();
}

uint64_t Checksum(const IteratorStateProto& state) {
  const IteratorStateProto::Cursor& cursor = state.cursor();
  const uint64_t sum =
      data::Mix(data::Mix(state.dataset_fingerprint(), cursor.position()), cursor.digest());
  if (state.contents() == 0 && cursor.ignored_errors() == 0) return sum;
  return data::Mix(data::Mix(sum, state.contents()), cursor.ignored_errors());
}

}  // namespace

uint32_t GraphVersion(const Dataset& dataset) {
  for (const data::StagePtr& stage : data::InputsFirst(dataset.stage())) {
    const data::Recipe& recipe = stage->recipe();
    if (recipe.kind >= data::StageKind::kArrow || HasRagged(recipe.nest)) return 2;
  }
  return 1;
}

absl::StatusOr<DatasetGraph> SerializeDatasetToGraph(const Dataset& dataset) {
  Draft graph;
  const ArenaMessage<DatasetGraphProto> proto;
  proto->set_version(GraphVersion(dataset));
  std::map<const data::Stage*, uint32_t> positions;
  for (const data::StagePtr& stage : data::InputsFirst(dataset.stage())) {
    const data::Recipe& recipe = stage->recipe();
    positions[stage.get()] = proto->stages_size();
    StageProto& out = *proto->add_stages();
    out.set_kind(static_cast<StageProto::Kind>(recipe.kind));
    for (const data::StagePtr& input : recipe.inputs) out.add_inputs(positions[input.get()]);
    out.mutable_settings()->Add(recipe.settings.begin(), recipe.settings.end());
    if (recipe.function != nullptr) {
      const absl::StatusOr<const FunctionRef*> ref = recipe.function->Ref();
      SW_RETURN_IF_ERROR(Annotate(
          ref.status(), absl::StrCat("cannot serialize a dataset's ", StageName(recipe.kind))));
      out.mutable_function()->set_name((*ref)->name);
      if (HasRagged((*ref)->payload)) proto->set_version(2);
      SW_RETURN_IF_ERROR(
          WriteNest((*ref)->payload, graph, *out.mutable_function()->mutable_payload()));
    }
    if (!recipe.nest.is_none()) {
      SW_RETURN_IF_ERROR(WriteNest(recipe.nest, graph, *out.mutable_nest()));
    }
  }
  proto->set_num_stages(proto->stages_size());
  for (const Tensor& array : graph.arrays) WriteSpec(array.spec(), *proto->add_arrays());
  if (proto->ByteSizeLong() > kMaxProtoBytes) {
    return InvalidArgument(
        "a dataset's functions capture more than 2 GiB; pass large arrays through from_numpy");
  }
  graph.proto = proto->SerializeAsString();
  return static_cast<DatasetGraph&&>(graph);
}

absl::StatusOr<Dataset> DeserializeDatasetFromGraph(const DatasetGraph& graph) {
  const ArenaMessage<DatasetGraphProto> proto;
  SW_RETURN_IF_ERROR(Parse(graph.proto, kGraphVersion, "a dataset graph", *proto));
  SW_RETURN_IF_ERROR(CheckArrays(*proto, graph.arrays));
  if (proto->stages_size() != static_cast<int64_t>(proto->num_stages()) ||
      proto->stages().empty()) {
    return Damaged("stages are missing");
  }
  std::vector<data::StagePtr> stages;
  for (const StageProto& stage : proto->stages()) {
    data::Recipe recipe{static_cast<data::StageKind>(stage.kind()),
                        {},
                        {stage.settings().begin(), stage.settings().end()}};
    for (const uint32_t input : stage.inputs()) {
      if (input >= stages.size()) return Damaged("a stage comes before its input");
      recipe.inputs.push_back(stages[input]);
    }
    if (stage.has_function()) {
      SW_ASSIGN_OR_RETURN(Value payload, ReadNest(stage.function().payload(), graph));
      recipe.function = Function::FromRef({stage.function().name(), std::move(payload)});
    }
    SW_ASSIGN_OR_RETURN(recipe.nest, ReadNest(stage.nest(), graph));
    SW_ASSIGN_OR_RETURN(const Dataset built, data::Build(std::move(recipe)));
    stages.push_back(built.stage());
  }
  return Dataset(stages.back());
}

std::string EncodeCursor(const Dataset& dataset, const Cursor& cursor) {
  const ArenaMessage<IteratorStateProto> proto;
  proto->set_version(kStateVersion);
  proto->set_dataset_fingerprint(dataset.Fingerprint());
  proto->mutable_cursor()->set_position(cursor.position);
  proto->mutable_cursor()->set_digest(cursor.digest);
  proto->mutable_cursor()->set_ignored_errors(cursor.ignored_errors);
  proto->set_contents(dataset.Contents());
  proto->set_checksum(Checksum(*proto));
  return proto->SerializeAsString();
}

absl::StatusOr<Cursor> DecodeCursor(const Dataset& dataset, absl::string_view state) {
  const ArenaMessage<IteratorStateProto> proto;
  SW_RETURN_IF_ERROR(Parse(state, kStateVersion, "an iterator's state", *proto));
  const Cursor cursor{proto->cursor().position(), proto->cursor().digest(),
                      proto->cursor().ignored_errors()};
  if (proto->checksum() != Checksum(*proto)) {
    return InvalidArgument("the iterator's state is damaged: its checksum does not match");
  }
  if (proto->dataset_fingerprint() != dataset.Fingerprint()) {
    return InvalidArgument("this state was saved by an iterator over another dataset than ",
                           dataset.ToString(), "; stages, seeds and sizes must be the same");
  }
  SW_RETURN_IF_ERROR(CheckContents(proto->contents(), dataset.Contents()));
  return cursor;
}

}  // namespace shardwise
