#include "cc/remote/codec.h"

#include <numeric>
#include <random>
#include <string>

#include "cc/base/limits.h"
#include "cc/base/testing.h"
#include "cc/context/function.h"

namespace shardwise::remote {
namespace {

Tensor Counting(int64_t rows, int64_t columns) {
  std::vector<int32_t> numbers(rows * columns);
  std::iota(numbers.begin(), numbers.end(), 0);
  return MakeTensor<int32_t>({rows, columns}, numbers);
}

Value Sample() {
  return Value::Dict(
      {{"small", Value(Counting(2, 3).Slice({0, 1}, {2, 2}))},
       {"large", Value(Counting(100, 100))},
       {"spec", Value(TensorSpec{DType::kBool, {kUnknownExtent, 4}})},
       {"rest", Value::List({Value(), Value::Bool(true), Value::Int(-1), Value::Float(0.5),
                             Value::Opaque(std::string(5000, 'x')), Value::Tuple({})})}});
}

TEST(Codec, ANestComesBackAndOnlyLargeLeavesArePayloads) {
  SW_ASSERT_OK_AND_ASSIGN(const Packed packed, Pack(Sample()));
  EXPECT_EQ(packed.payloads.size(), 2);
  EXPECT_LT(packed.bytes.size(), 200);
  SW_ASSERT_OK_AND_ASSIGN(const Value back, Unpack(packed));
  EXPECT_EQ(back.ToString(), Sample().ToString());
  EXPECT_EQ(ValuesOf<int32_t>(back.Find("small")->tensor()), std::vector<int32_t>({1, 2, 4, 5}));
  EXPECT_EQ(back.Find("large")->tensor().bytes(), Counting(100, 100).bytes());
}

TEST(Codec, ATensorIsCopiedUnlessItMayBeShared) {
  const Tensor tensor = Counting(100, 100);
  EXPECT_NE(Pack(Value(tensor))->payloads[0].data(), tensor.data());
  EXPECT_EQ(Pack(Value(tensor), Tensors::kShare)->payloads[0].data(), tensor.data());
}

TEST(Codec, TheDeepestNestTravels) {
  Value nest;
  for (int depth = 0; depth < kMaxNestDepth; ++depth) nest = Value::List({nest});
  EXPECT_EQ(Unpack(Pack(nest).value())->depth(), kMaxNestDepth);
}

TEST(Codec, TooManySmallLeavesAreRefusedBeforeAnyIsPacked) {
  const Value mebibyte = Value::List(std::vector(512, Value::Bytes(std::string(2048, 'x'))));
  std::vector<Value> items(1026, mebibyte);
  items.front() = Value(Function::FromRef({"first", Value()}));
  const auto describe = [](const Value&) -> Description { return absl::UnknownError("packed"); };
  SW_EXPECT_ERROR(Pack(Value::List(items), Tensors::kCopy, describe), kInvalidArgument, "1 GiB");
  items.resize(1000);
  SW_EXPECT_ERROR(Pack(Value::List(items), Tensors::kCopy, describe), kUnknown, "packed");
}

// An operation is a nest, so no check of the proto files would see its fields move.
TEST(Codec, AnOperationKeepsTheBytesOfProtocol1AndMayGainFields) {
  using std::string_literals::operator""s;
  const std::string bytes =
      "\x08\x0a"                                                      // A tuple of
      "\x42\x04\x08\x02\x10\x0e"                                      // the code,
      "\x42\x0d\x08\x07\x22\x04\x03\x00\x00\x00\x30\x04\x3a\x01\x02"  // the indices,
      "\x42\x0a\x08\x07\x22\x04\x05\x00\x00\x00\x30\x04"              // the value
      "\x42\x02\x08\x01"s;                                            // and read_back.
  const Operation add{OpCode::kScatterAdd, MakeTensor<int32_t>({1}, {3}),
                      MakeTensor<int32_t>({}, {5})};
  EXPECT_EQ(PackOperation(add)->bytes, bytes);
  const Packed with_field_15{bytes + "\x78\x01", {}};
  EXPECT_EQ(PackOperation(UnpackOperation(with_field_15).value())->bytes, bytes);
}

TEST(Codec, DamageIsAnErrorOrAnotherValueButNoCrash) {
  const Packed whole = Pack(Sample()).value();
  const Packed without_payloads{whole.bytes, {}};
  SW_EXPECT_ERROR(Unpack(without_payloads), kDataLoss, "damaged");
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    Packed damaged = whole;
    damaged.bytes[random() % damaged.bytes.size()] = static_cast<char>(random());
    refused += Unpack(damaged).ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace shardwise::remote
