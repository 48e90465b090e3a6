#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "cc/base/testing.h"
#include "cc/kernels/copy/testing.h"
#include "cc/kernels/update/cast.h"
#include "cc/kernels/update/combine.h"
#include "cc/kernels/update/gather.h"
#include "cc/kernels/update/pool.h"
#include "cc/kernels/update/reduce.h"
#include "cc/kernels/update/row_kernel.h"
#include "cc/kernels/update/scatter.h"

namespace shardwise {
namespace {

// Any bit pattern may occur: subnormals, infinities and NaNs too.
Tensor RandomBits(DType dtype, int64_t count, std::mt19937& random) {
  Tensor tensor = Tensor::Allocate(dtype, {count}).value();
  for (int64_t i = 0; i < tensor.num_bytes(); ++i) tensor.data()[i] = static_cast<char>(random());
  return tensor;
}

// Which NaN an operation on two of them gives depends on the order of its operands.
bool SameUpToNanPayloads(const Tensor& a, const Tensor& b) {
  if (a.bytes() == b.bytes()) return true;
  if (IsInteger(a.dtype())) return false;
  const Tensor x = Cast(a, DType::kComplex128).value();
  const Tensor y = Cast(b, DType::kComplex128).value();
  for (int64_t i = 0; i < 2 * x.num_elements(); ++i) {
    const bool both_nan = std::isnan(x.as<double>()[i]) && std::isnan(y.as<double>()[i]);
    if (!both_nan && x.as<uint64_t>()[i] != y.as<uint64_t>()[i]) return false;
  }
  return true;
}

void ExpectVectorsMatchScalars(Combine combine, DType dtype, int64_t count, std::mt19937& random) {
  const RowKernel vectors = VectorRowKernel(combine, dtype);
  if (vectors == nullptr) return;
  const Tensor old = RandomBits(dtype, count, random);
  const Tensor update = RandomBits(dtype, count, random);
  const auto run = [&](RowKernel kernel) {
    Tensor out = Tensor::Zeros(dtype, {count + 1}).value();
    kernel({out.data(), old.data(), nullptr, update.data(), nullptr, 0, 1, old.num_bytes()});
    return out;
  };
  const Tensor actual = run(vectors);
  const Tensor expected = run(ScalarRowKernel(combine, dtype));
  EXPECT_TRUE(combine >= Combine::kMin ? actual.bytes() == expected.bytes()
                                       : SameUpToNanPayloads(actual, expected))
      << DTypeName(dtype) << "[" << count << "], combine " << static_cast<int>(combine);
}

TEST(RowKernel, EveryTargetMatchesScalarCode) {
  ForEachSimdTarget([] {
    std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
    for (const DTypeInfo& info : kDTypes) {
      for (const Combine combine : {Combine::kAdd, Combine::kSub, Combine::kMul, Combine::kDiv,
                                    Combine::kMin, Combine::kMax}) {
        for (const int64_t count : {0, 1, 3, 16, 23, 95, info.size == 2 ? 40000 : 2000}) {
          ExpectVectorsMatchScalars(combine, info.dtype, count, random);
        }
      }
    }
  });
}

TEST(CastFloats, EveryTargetMatchesScalarCodeAndCountsOverflows) {
  constexpr int64_t kRun = 16;  // Short, so that most runs near a limit are still all finite.
  std::vector<uint32_t> words;
  for (uint32_t upper = 0; upper < (1 << 16); upper += 3)
    words.push_back(upper << 16 | (upper * 0x1000 & 0xFFFF));
  words.resize(words.size() / kRun * kRun);
  const auto* in = reinterpret_cast<const char*>(words.data());
  const auto count = static_cast<int64_t>(words.size());
  ForEachSimdTarget([&] {
    for (const DType from : {DType::kFloat32, DType::kFloat16, DType::kBfloat16}) {
      for (const DType to : {DType::kFloat32, DType::kFloat16, DType::kBfloat16}) {
        if (from == to) continue;
        std::string found(count * DTypeSize(to), 0);
        for (int64_t i = 0; i < count; i += kRun) {
          CastFloats(from, in + i * DTypeSize(from), kRun, to, found.data() + i * DTypeSize(to));
        }
        const Tensor source =
            Tensor::FromBytes(from, {count}, {in, static_cast<size_t>(count * DTypeSize(from))})
                .value();
        EXPECT_TRUE(found == Cast(source, to).value().bytes());
      }
    }
    for (const auto& [to, first_infinite] :
         {std::pair(DType::kFloat16, 0x477FF000), {DType::kBfloat16, 0x7F7F8000}}) {
      std::vector<int32_t> run(kRun, first_infinite - 1);
      std::string out(2 * kRun, 0);
      EXPECT_EQ(
          CastFloats(DType::kFloat32, reinterpret_cast<char*>(run.data()), kRun, to, out.data()),
          0);
      ++run[3];
      EXPECT_EQ(
          CastFloats(DType::kFloat32, reinterpret_cast<char*>(run.data()), kRun, to, out.data()),
          1);
    }
  });
}

TEST(Rows, EveryTargetFindsEveryBadIndex) {
  ForEachSimdTarget([] {
    std::vector<int64_t> indices(21, 4);
    EXPECT_TRUE(AllInRange(indices.data(), 21, 5));
    EXPECT_FALSE(AllInRange(indices.data(), 16, 0));
    for (int64_t& index : indices) {
      for (const int64_t bad : {INT64_MIN, int64_t{-1}, int64_t{5}, INT64_MAX}) {
        index = bad;
        EXPECT_FALSE(AllInRange(indices.data(), 21, 5));
      }
      index = 0;
    }
  });
}

TEST(Rows, GatherAndScatterCopyEveryWidth) {
  const std::vector<int64_t> rows = {2, 0, 1};
  for (int64_t width = 0; width < 140; ++width) {
    std::vector<char> table(3 * width + 1);
    std::iota(table.begin(), table.end() - 1, 1);
    std::vector<char> gathered(table.size());
    std::vector<char> restored(table.size());
    GatherRows(table.data(), width, width, rows, gathered.data());
    EXPECT_EQ(std::memcmp(gathered.data(), table.data() + 2 * width, width), 0);
    ScatterRows(Combine::kUpdate, DType::kInt8, restored.data(), width, rows, gathered.data(),
                width);
    EXPECT_EQ(restored, table);
  }
}

TEST(Reduce, FoldsInOrder) {
  const std::vector<Tensor> terms = {MakeTensor<float>({2}, {1e8, 1}),
                                     MakeTensor<float>({2}, {1, 2}),
                                     MakeTensor<float>({2}, {-1e8, 6})};
  const auto fold = [&](Reduction how) { return ValuesOf<float>(Reduce(how, terms).value()); };
  EXPECT_EQ(fold(Reduction::kSum), (std::vector<float>{0, 9}));
  EXPECT_EQ(fold(Reduction::kMean), (std::vector<float>{0, 3}));
  EXPECT_EQ(fold(Reduction::kProduct), (std::vector<float>{-1e16, 12}));
  EXPECT_EQ(fold(Reduction::kMin), (std::vector<float>{-1e8, 1}));
  EXPECT_EQ(fold(Reduction::kMax), (std::vector<float>{1e8, 6}));
}

TEST(Reduce, SpansBlocksAndThreads) {
  std::vector<int32_t> values(300001);
  std::iota(values.begin(), values.end(), -7);
  const Tensor term = MakeTensor<int32_t>({300001}, values);
  EXPECT_EQ(Reduce(Reduction::kMean, {term, term, term})->bytes(), term.bytes());
  EXPECT_EQ(Reduce(Reduction::kSum, {term})->bytes(), term.bytes());
}

TEST(Reduce, RefusesWhatHasNoMeaning) {
  const Tensor flag = Tensor::Zeros(DType::kBool, {1}).value();
  SW_EXPECT_OK(Reduce(Reduction::kMax, {flag, flag}));
  SW_EXPECT_ERROR(Reduce(Reduction::kSum, {flag}), kInvalidArgument, "bool has no sum");
  SW_EXPECT_ERROR(Reduce(Reduction::kMax, {flag, flag.Row(0)}), kInvalidArgument, "cannot reduce");
  SW_EXPECT_ERROR(Reduce(Reduction::kSum, {}), kInvalidArgument, "at least one");
}

TEST(PoolRows, SumsInOrderOnEveryInstructionSet) {
  const std::vector<int64_t> bounds = {0, 3, 3, 4, 20};
  for (const int64_t width : {1, 9, 64, 123}) {
    std::vector<float> table(20 * width), weights(20), expected(4 * width);
    for (size_t i = 0; i < table.size(); ++i) table[i] = 1.0F / static_cast<float>(i % 97 + 1);
    std::vector<const char*> rows;
    for (int64_t bag = 0, i = 0; bag < 4; ++bag) {
      for (; i < bounds[bag + 1]; ++i) {
        const float* row = &table[i * 7 % 20 * width];
        rows.push_back(reinterpret_cast<const char*>(row));
        weights[i] = 0.1F * static_cast<float>(i - 5);
        for (int64_t k = 0; k < width; ++k) expected[bag * width + k] += row[k] * weights[i];
      }
    }
    ForEachSimdTarget([&] {
      std::vector<float> sums(expected.size(), 1), copies(table.size());
      PoolRows({DType::kFloat32, width, rows.data(), weights.data(), bounds.data(), false}, 0, 4,
               reinterpret_cast<char*>(sums.data()));
      EXPECT_EQ(sums, expected);
      char* const out = reinterpret_cast<char*>(copies.data());
      CollectRows(rows.data(), 20, width * 4, out);
      EXPECT_EQ(copies.back(), table[(19 * 7 % 20 + 1) * width - 1]);
      EXPECT_TRUE(AllWithin(DType::kFloat32, out, 20 * width, 1));
      for (const float outside : {-1.5F, NAN}) {
        copies[10 * width] = outside;
        EXPECT_FALSE(AllWithin(DType::kFloat32, out, 20 * width, 1));
      }
    });
  }
}

}  // namespace
}  // namespace shardwise
