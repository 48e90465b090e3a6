#include <random>

#include "cc/base/testing.h"
#include "cc/columns/arrow.h"
#include "cc/columns/leaf_spec.h"
#include "cc/columns/packed_rows.h"
#include "cc/columns/rows.h"

namespace shardwise {
namespace {

using Numbers = std::vector<int64_t>;

// Every item of a leaf, with brackets around each list.
std::string Text(const Value& leaf) {
  if (leaf.kind() == Value::Kind::kString) return "'" + leaf.data() + "'";
  if (leaf.is_tensor() && leaf.tensor().rank() == 0) {
    return absl::StrCat(absl::string_view(leaf.tensor().data(), leaf.tensor().element_size()), ",");
  }
  std::string text = "[";
  for (int64_t row = 0; row < NumRows(leaf); ++row) text += Text(RowOf(leaf, row).value());
  return text + "]";
}

Value RandomTensor(std::mt19937& random, DType dtype, ShapeView shape) {
  const Tensor tensor = Tensor::Allocate(dtype, shape).value();
  std::generate_n(tensor.data(), tensor.num_bytes(), [&] { return 'a' + random() % 26; });
  return Value(tensor);
}

Value RandomLists(std::mt19937& random, int64_t rows, int depth, Ragged::Kind innermost) {
  std::vector<int32_t> offsets = {0};
  for (int64_t row = 0; row < rows; ++row) {
    offsets.push_back(offsets.back() + static_cast<int32_t>(random() % (depth > 1 ? 3 : 80)));
  }
  const Value values = depth > 1 ? RandomLists(random, offsets.back(), depth - 1, innermost)
                                 : RandomTensor(random, DType::kUint8, {offsets.back()});
  const Ragged::Kind kind = depth > 1 ? Ragged::Kind::kLists : innermost;
  return Ragged::Create(kind, values, MakeTensor({rows + 1}, offsets)).value();
}

std::vector<Value> RandomColumns(std::mt19937& random, int64_t rows) {
  return {RandomTensor(random, DType::kInt64, {rows}),
          RandomTensor(random, DType::kUint8, {rows, 3}),
          RandomTensor(random, DType::kFloat32, {rows}),
          RandomTensor(random, DType::kInt16, {rows, 40}),
          RandomTensor(random, DType::kInt16, {rows, 0}),
          RandomLists(random, rows, 1, Ragged::Kind::kText),
          RandomLists(random, rows, 2, Ragged::Kind::kText),
          RandomLists(random, rows, 1, Ragged::Kind::kLists)};
}

TEST(Rows, TakingStackingAndRecordsAgreeWithRowByRow) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    const Numbers sizes = {1, 37, 600};
    std::vector<std::vector<Value>> tables;
    std::vector<PackedRows> records;
    std::atomic<int64_t> usual_bytes = 0;
    for (const int64_t size : sizes) {
      std::vector<Value> copy = tables.emplace_back(RandomColumns(random, size));
      records.push_back(PackedRows::Pack(copy, usual_bytes).value());
      EXPECT_EQ(Text(copy[1]), Text(tables.back()[1]));
    }
    std::vector<uint32_t> sources(1 + seed * seed * 23);
    Numbers rows;
    for (uint32_t& source : sources) {
      source = random() % 3;
      rows.push_back(static_cast<int64_t>(random() % sizes[source]));
    }
    const auto packed =
        PackedRows::Take({records.data(), &records[1], &records[2]}, sources, rows).value();
    for (size_t i = 0; i < packed.size(); ++i) {
      std::vector<Value> each;
      std::vector<const Value*> pointers;
      each.reserve(rows.size());
      std::string expected = "[";
      for (size_t row = 0; row < rows.size(); ++row) {
        pointers.push_back(&each.emplace_back(RowOf(tables[sources[row]][i], rows[row]).value()));
        expected += Text(each.back());
      }
      expected += "]";
      const Value taken =
          TakeRows({&tables[0][i], &tables[1][i], &tables[2][i]}, sources, rows).value();
      EXPECT_EQ(Text(taken), expected);
      EXPECT_EQ(Text(packed[i]), expected);
      EXPECT_EQ(Text(StackRows(pointers).value()), expected);
      EXPECT_EQ(LeafSpec::OfLeaf(taken), LeafSpec::OfLeaf(each[0])->Stacked(NumRows(taken)));
    }
  }
}

TEST(Arrow, AChildMayOutliveItsParent) {
  std::mt19937 random(0);
  const Value words = RandomLists(random, 9, 2, Ragged::Kind::kText);
  ArrowSchema schema;
  ArrowArray array;
  SW_ASSERT_OK(ExportArrow(Value::Dict({{"words", words}}), schema, array));
  ArrowSchema type = std::exchange(*schema.children[0], {});
  ArrowArray child = std::exchange(*array.children[0], {});
  schema.release(&schema);
  array.release(&array);
  EXPECT_EQ(Text(ImportArrow(type, child).value()), Text(words));
  SW_EXPECT_ERROR(ImportArrow(type, child), kInvalidArgument, "released");
}

TEST(Arrow, AnArrayThatContradictsItselfIsRefusedAndReleased) {
  using Damage = void (*)(ArrowSchema&, ArrowArray&);
  static const int32_t kFalling[] = {0, 2, 1};
  static const int32_t kPastTheEnd[] = {0, 1, 9};
  const Damage damages[] = {
      [](ArrowSchema&, ArrowArray& array) { array.buffers[1] = kFalling; },
      [](ArrowSchema&, ArrowArray& array) { array.buffers[1] = kPastTheEnd; },
      [](ArrowSchema&, ArrowArray& array) { array.buffers[1] = nullptr; },
      [](ArrowSchema&, ArrowArray& array) { array.length = -1; },
      [](ArrowSchema&, ArrowArray& array) { array.offset = -1; },
      [](ArrowSchema&, ArrowArray& array) { array.n_children = 0; },
      [](ArrowSchema&, ArrowArray& array) { array.children[0]->n_buffers = 1; },
      [](ArrowSchema& schema, ArrowArray&) { schema.format = nullptr; },
      [](ArrowSchema& schema, ArrowArray&) { schema.format = ""; },
      [](ArrowSchema& schema, ArrowArray&) { schema.format = "+w:2"; },
      [](ArrowSchema& schema, ArrowArray&) { schema.format = "+vl"; },
      [](ArrowSchema& schema, ArrowArray&) { schema.dictionary = &schema; },
  };
  const Value lists =
      Ragged::Lists(Value(MakeTensor<int64_t>({3}, {1, 2, 3})), MakeTensor<int32_t>({3}, {0, 1, 3}))
          .value();
  for (const Damage damage : damages) {
    ArrowSchema schema;
    ArrowArray array;
    SW_ASSERT_OK(ExportArrow(lists, schema, array));
    damage(schema, array);
    SW_EXPECT_ERROR(ImportArrow(schema, array), kInvalidArgument, "the Arrow array");
    EXPECT_EQ(lists.object<Ragged>()->offsets().owner().use_count(), 1);
  }
}

}  // namespace
}  // namespace shardwise
