#include "cc/data/graph.h"

#include "cc/data/testing.h"

namespace shardwise {
namespace {

Dataset Sample() {
  const Value rows(MakeTensor<int64_t>({4, 1}, {5, 6, 7, 8}));
  const Dataset source = Dataset::FromTensors(Value::Dict({{"a", rows}, {"b", rows}})).value();
  return source.Shuffle(3).value().Concatenate(source).value().Batch(3).value();
}

TEST(Graph, SharesEachArrayOnce) {
  SW_ASSERT_OK_AND_ASSIGN(const DatasetGraph graph, SerializeDatasetToGraph(Sample()));
  ASSERT_EQ(graph.arrays.size(), 1);
  SW_ASSERT_OK_AND_ASSIGN(const Dataset revived, DeserializeDatasetFromGraph(graph));
  EXPECT_EQ(ReadAll(revived), ReadAll(Sample()));
  EXPECT_EQ(revived.Fingerprint(), Sample().Fingerprint());
  EXPECT_EQ(SerializeDatasetToGraph(revived).value().arrays[0].data(), graph.arrays[0].data());
}

TEST(Graph, FunctionsTravelByName) {
  const auto twice = [](int64_t n) { return Value::Int(2 * n); };
  SW_EXPECT_ERROR(SerializeDatasetToGraph(Count(2).Map(OfNumber(twice)).value()),
                  kFailedPrecondition, "map");
  const auto named = OfNumber(twice, "graph_test.twice");
  const Dataset revived =
      DeserializeDatasetFromGraph(SerializeDatasetToGraph(Count(2).Map(named).value()).value())
          .value();
  SW_EXPECT_ERROR(revived.At(1), kNotFound, "graph_test.twice");
  SW_ASSERT_OK(RegisterFunction("graph_test.twice", named));
  EXPECT_EQ(NumbersOf(revived.At(1).value()), Numbers{2});
  SW_ASSERT_OK(RegisterFunction("graph_test.twice", nullptr));
}

TEST(Graph, ACutGraphIsRefusedAndAnAlteredOneIsSafeToRead) {
  const DatasetGraph whole = SerializeDatasetToGraph(Sample()).value();
  for (size_t at = 0; at < whole.proto.size(); ++at) {
    SW_EXPECT_ERROR(DeserializeDatasetFromGraph({whole.proto.substr(0, at), whole.arrays}),
                    kInvalidArgument, "");
    for (int bit = 0; bit < 8; ++bit) {
      DatasetGraph altered = whole;
      altered.proto[at] = static_cast<char>(altered.proto[at] ^ (1 << bit));
      const absl::StatusOr<Dataset> dataset = DeserializeDatasetFromGraph(altered);
      const absl::Status status = dataset.ok() ? dataset->At(0).status() : dataset.status();
      EXPECT_FALSE(absl::IsInternal(status)) << status;
    }
  }
}

TEST(Cursors, NoAlteredStateIsAccepted) {
  const Cursor cursor{700, 99};
  const std::string state = EncodeCursor(Sample(), cursor);
  EXPECT_EQ(DecodeCursor(Sample(), state).value(), cursor);
  SW_EXPECT_ERROR(DecodeCursor(Count(3), state), kInvalidArgument, "another dataset");
  for (size_t at = 0; at < state.size(); ++at) {
    EXPECT_FALSE(DecodeCursor(Sample(), state.substr(0, at)).ok()) << at;
    std::string altered = state;
    altered[at] = static_cast<char>(altered[at] ^ 4);
    EXPECT_FALSE(DecodeCursor(Sample(), altered).ok()) << at;
  }
}

}  // namespace
}  // namespace shardwise
