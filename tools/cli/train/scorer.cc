#include "tools/cli/train/scorer.h"

#include <array>
#include <string_view>

namespace shardwise::cli {
namespace {

using OwnedLayout = Owned<sw_layout, sw_layout_release>;

constexpr std::string_view kMesh = "replica=4";
constexpr std::array<std::string_view, 4> kDevices = {"CPU:0", "CPU:1", "CPU:2", "CPU:3"};

enum ReplicaArgument : uint8_t { kX, kY, kWeight, kBias };

// Runs once at each position. There the distributed tensors are its shards, and the distributed
// variables are its components.
OwnedValue CountCorrect(const sw_scope* scope, const sw_value* args) {
  const Model model{Read(VariableAt(args, kWeight), scope), Read(VariableAt(args, kBias), scope)};
  const OwnedTensor x = Cast(TensorAt(args, kX), SW_DTYPE_FLOAT32);
  const int32_t* y = Elements<int32_t>(TensorAt(args, kY));
  int64_t correct = 0;
  for (int64_t i = 0; i < RowCount(x); ++i) {
    if (model.view().Predict(Elements<float>(x) + i * RowLength(x)) == y[i]) ++correct;
  }

  Owned<sw_replica, sw_replica_release> replica;
  OwnedTensor sum;
  Check(sw_enclosing_tpu_context(scope, replica.out()));
  Check(sw_replica_collective(replica, SW_COLLECTIVE_ALL_REDUCE,
                              MakeTensor(SW_DTYPE_INT64, {}, &correct), nullptr, sum.out()));
  return IntValue(*Elements<int64_t>(sum));
}

// A DistributedVariable with a copy of `value` on each device.
OwnedValue Mirror(const sw_tensor* value) {
  std::array<OwnedVariable, kDevices.size()> owned;
  std::array<const sw_variable*, kDevices.size()> components{};
  for (size_t i = 0; i < kDevices.size(); ++i) {
    sw_variable_options options{};
    options.struct_size = sizeof options;
    options.device = kDevices[i].data();
    options.device_size = kDevices[i].size();
    Check(sw_variable_create_from_tensor(nullptr, value, &options, owned[i].out()));
    components[i] = owned[i];
  }
  OwnedVariable mirrored;
  Check(sw_variable_create_distributed(nullptr, components.data(), components.size(), /*packed=*/0,
                                       mirrored.out()));
  return ToValue(mirrored);
}

// A distributed tensor of the rows of `array`.
OwnedValue Pack(const sw_tensor* array, const sw_layout* layout) {
  Owned<sw_dtensor, sw_dtensor_release> packed;
  OwnedValue value;
  Check(sw_dtensor_from_array(Rows(array, 0, RowCount(array)), layout, /*make_sparse=*/0,
                              packed.out()));
  Check(sw_dtensor_to_value(packed, value.out()));
  return value;
}

}  // namespace

Score ScoreOnMesh(const Model& model, const Examples& examples) {
  constexpr std::string_view kByRows = "replica,-";
  Owned<sw_mesh, sw_mesh_release> mesh;
  OwnedLayout layout;
  Check(sw_mesh_parse(kMesh.data(), kMesh.size(), mesh.out()));
  Check(sw_layout_parse(mesh, kByRows.data(), kByRows.size(), SW_SPLIT_BALANCED, layout.out()));

  const OwnedValue inputs = TupleValue({Pack(examples.x, layout), Pack(examples.y, layout),
                                        Mirror(model.weight), Mirror(model.bias)});
  OwnedValue sums;  // One from each replica, all equal.
  Check(sw_replicate(nullptr, MakeFunction("score", CountCorrect), mesh, inputs, sums.out()));

  const int64_t shape[] = {examples.count(), RowLength(examples.x)};
  OwnedValue picture;
  Check(sw_layout_draw(layout, shape, 2, SW_PICTURE_TEXT, picture.out()));
  return {sw_value_int(sw_value_item(sums, 0)), std::string(TextOf(picture))};
}

}  // namespace shardwise::cli
