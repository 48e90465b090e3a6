#include "cc/data/numpy.h"

#include <numeric>

#include "cc/data/graph.h"
#include "cc/data/testing.h"
#include "cc/device/backend.h"
#include "cc/device/host.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

// Keeps its memory to itself, as an accelerator does, and notes the rows of each operand.
class HiddenStorage final : public Storage {
 public:
  HiddenStorage(Tensor array, std::string device)
      : Storage(array.dtype(), array.shape(), std::move(device)), array_(std::move(array)) {}

  OpResult Run(const Scope& /*scope*/, const Operation& operation) override {
    SW_RETURN_IF_ERROR(CheckOperation(dtype(), shape(), operation));
    if (operation.value) rows_written.push_back(operation.value->shape()[0]);
    return ApplyOperation(array_, operation);
  }

  Numbers rows_written;

 private:
  Tensor array_;
};

class HiddenBackend final : public Backend {
  absl::StatusOr<std::vector<std::shared_ptr<Storage>>> Place(
      absl::Span<const Placement> placements) override {
    std::vector<std::shared_ptr<Storage>> storages;
    for (const Placement& placement : placements) {
      storages.push_back(std::make_shared<HiddenStorage>(placement.tensor, placement.device));
    }
    return storages;
  }
};

Tensor Table(int64_t rows) {
  Numbers numbers(rows * 2);
  std::iota(numbers.begin(), numbers.end(), 0);
  return MakeTensor<int64_t>({rows, 2}, numbers);
}

TEST(InitVarFromNumpy, RoundsSlicesUpToWholeRows) {
  const auto storage =
      std::make_shared<HiddenStorage>(Tensor::Zeros(DType::kInt64, {10, 2}).value(), "");
  const auto variable = Variable::FromStorage(storage);
  SW_EXPECT_ERROR(InitVarFromNumpy(Scope(), *variable, Table(9), 40), kInvalidArgument, "[9,2]");
  SW_ASSERT_OK(InitVarFromNumpy(Scope(), *variable, Table(10), /*slice_bytes=*/40));
  EXPECT_EQ(storage->rows_written, (Numbers{3, 3, 3, 1}));
  EXPECT_EQ(ValuesOf<int64_t>(variable->Read(Scope()).value()), ValuesOf<int64_t>(Table(10)));
}

TEST(OneHostNumpyDataset, ReadsFromADeviceAndSerializesWithoutIt) {
  static const absl::Status registered =
      RegisterBackend("HIDDEN", std::make_shared<HiddenBackend>());
  SW_ASSERT_OK(registered);
  SW_ASSERT_OK_AND_ASSIGN(const Dataset rows,
                          OneHostNumpyDataset(Scope(), Value(Table(3)), "/device:HIDDEN:0"));
  const std::vector<Numbers> expected = {{0, 1, 2, 3}, {4, 5}};
  EXPECT_EQ(ReadAll(rows.Batch(2).value()), expected);
  const DatasetGraph graph = SerializeDatasetToGraph(rows.Batch(2).value()).value();
  EXPECT_FALSE(absl::StrContains(graph.proto, "HIDDEN"));
  EXPECT_EQ(ReadAll(DeserializeDatasetFromGraph(graph).value()), expected);
}

}  // namespace
}  // namespace shardwise
