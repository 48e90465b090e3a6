#include "cc/kernels/copy/copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "cc/base/testing.h"
#include "cc/kernels/copy/testing.h"

namespace shardwise {
namespace {

using Stores = CopyOptions::Stores;

void NaiveCopy(const char* src, char* dst, int64_t element_size, absl::Span<const CopyAxis> axes) {
  if (axes.empty()) {
    std::memcpy(dst, src, element_size);
    return;
  }
  for (int64_t i = 0; i < axes[0].extent; ++i) {
    NaiveCopy(src + i * axes[0].src_stride, dst + i * axes[0].dst_stride, element_size,
              axes.subspan(1));
  }
}

// Makes buffers and regions at random, and compares a plan with the naive copy over every byte of
// every destination, so that a stray write shows too.
class Trial {
 public:
  Trial(uint64_t seed, int64_t element_size) : random_(seed), element_size_(element_size) {}

  struct Array {
    int buffer;
    int64_t offset;
    Shape strides;
  };

  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }

  Array Source(const Shape& shape, bool scrambled) { return Add(src_, shape, scrambled, true); }
  Array Target(const Shape& shape, bool scrambled) { return Add(dst_, shape, scrambled, false); }

  void AddRegion(const Array& from, const Array& to, const Shape& extents) {
    regions_.push_back({from.buffer, from.offset, to.buffer, to.offset,
                        AxesOf(extents, from.strides, to.strides)});
  }

  void Check() {
    std::vector<std::vector<char>> expected = dst_;
    for (const CopyRegion& r : regions_) {
      NaiveCopy(src_[r.src_buffer].data() + r.src_offset,
                expected[r.dst_buffer].data() + r.dst_offset, element_size_, r.axes);
    }
    const CopyPlan plan(element_size_, regions_);
    ForEachSimdTarget([&] {
      for (const Stores stores : {Stores::kCached, Stores::kStreaming}) {
        std::vector<std::vector<char>> actual = dst_;
        std::vector<const void*> src(src_.size());
        std::vector<void*> dst(actual.size());
        for (size_t i = 0; i < src.size(); ++i) src[i] = src_[i].data();
        for (size_t i = 0; i < dst.size(); ++i) dst[i] = actual[i].data();
        plan.Run(src, dst, {stores});
        EXPECT_TRUE(actual == expected) << "streaming: " << (stores == Stores::kStreaming);
      }
    });
  }

 private:
  // A scrambled array has its axes permuted, and some padded, reversed or (in a source) broadcast.
  Array Add(std::vector<std::vector<char>>& buffers, const Shape& shape, bool scrambled,
            bool may_broadcast) {
    std::vector<size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (scrambled) std::shuffle(order.begin(), order.end(), random_);
    Array array = {static_cast<int>(buffers.size()), Below(4), Shape(shape.size())};
    int64_t bytes = element_size_;
    const int64_t lead = array.offset;
    for (const size_t axis : order) {
      if (scrambled && may_broadcast && Below(8) == 0) continue;
      if (scrambled && Below(5) == 0) bytes += Below(9);
      array.strides[axis] = bytes;
      if (scrambled && Below(5) == 0 && shape[axis] > 0) {
        array.offset += (shape[axis] - 1) * bytes;
        array.strides[axis] = -bytes;
      }
      bytes *= std::max<int64_t>(shape[axis], 1);
    }
    buffers.emplace_back(lead + bytes);
    uint64_t state = random_();
    for (char& byte : buffers.back()) {
      state = state * 6364136223846793005U + 1;
      byte = static_cast<char>(state >> 56);
    }
    return array;
  }

  std::mt19937_64 random_;
  int64_t element_size_;
  std::vector<std::vector<char>> src_;
  std::vector<std::vector<char>> dst_;
  std::vector<CopyRegion> regions_;
};

constexpr int64_t kElementSizes[] = {1, 2, 4, 8, 16, 3, 1, 4};

// Cuts the last axis into `widths`, each in a buffer of its own, or joins such buffers.
void CheckColumns(Trial& trial, Shape shape, const Shape& widths, bool join, bool scrambled,
                  int replicas = 1) {
  shape.push_back(std::accumulate(widths.begin(), widths.end(), int64_t{0}));
  Trial::Array whole = join ? trial.Target(shape, scrambled) : trial.Source(shape, scrambled);
  for (const int64_t width : widths) {
    shape.back() = width;
    if (join) trial.AddRegion(trial.Source(shape, false), whole, shape);
    for (int i = 0; !join && i < replicas; ++i) {
      trial.AddRegion(whole, trial.Target(shape, false), shape);
    }
    whole.offset += width * whole.strides.back();
  }
  trial.Check();
}

TEST(CopyPlanTest, RunsTheHeadersExample) {
  std::vector<float> matrix(24);
  std::iota(matrix.begin(), matrix.end(), 0.0F);
  std::vector<float> left(12);
  std::vector<float> right(12);
  const CopyAxes half = {{4, 24, 12}, {3, 4, 4}};
  const CopyPlan plan(sizeof(float), {{0, 0, 0, 0, half}, {0, 12, 1, 0, half}});
  plan.Run({matrix.data()}, {left.data(), right.data()});
  EXPECT_EQ(left, (std::vector<float>{0, 1, 2, 6, 7, 8, 12, 13, 14, 18, 19, 20}));
  EXPECT_EQ(right, (std::vector<float>{3, 4, 5, 9, 10, 11, 15, 16, 17, 21, 22, 23}));
  EXPECT_EQ(plan.bytes(), 96);
}

TEST(CopyPlanTest, MatchesTheNaiveCopyForAnyStrides) {
  for (int seed = 0; seed < 600; ++seed) {
    SCOPED_TRACE(seed);
    Trial trial(seed, kElementSizes[seed % 8]);
    Shape shape(trial.Below(6));
    const int64_t longest[] = {1, 3000, 200, 36, 12, 7};
    for (int64_t& extent : shape) extent = trial.Below(longest[shape.size()]);
    trial.AddRegion(trial.Source(shape, true), trial.Target(shape, trial.Below(2) == 0), shape);
    trial.Check();
  }
}

TEST(CopyPlanTest, TransposesEveryNarrowShape) {
  for (const int64_t size : {1, 2, 4, 8}) {
    for (int64_t narrow = 2; narrow < 19; ++narrow) {
      for (const Shape& shape : {Shape{narrow, 131}, Shape{131, narrow}}) {
        SCOPED_TRACE(ShapeToString(shape));
        Trial trial(narrow, size);
        Trial::Array source = trial.Source({shape[1], shape[0]}, false);
        std::swap(source.strides[0], source.strides[1]);
        trial.AddRegion(source, trial.Target(shape, false), shape);
        trial.Check();
      }
    }
  }
}

TEST(CopyPlanTest, SplitsAndJoinsColumns) {
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Trial trial(seed, kElementSizes[seed % 8]);
    const int64_t width = int64_t{1} << trial.Below(2 + seed % 3 * 4);
    Shape widths(2 + trial.Below(seed % 10 == 0 && width < 4 ? 150 : 9), width);
    if (trial.Below(3) == 0) {
      for (int64_t& w : widths) w = trial.Below(2 * width + 1);
    }
    CheckColumns(trial, {1 + trial.Below(2), 1 + trial.Below(1500 / width + 3)}, widths,
                 /*join=*/trial.Below(2) == 0, /*scrambled=*/trial.Below(4) == 0,
                 /*replicas=*/1 + static_cast<int>(trial.Below(2)));
  }
}

TEST(CopyPlanTest, SharesLargeCopiesAmongThreads) {
  for (const bool join : {false, true}) {
    Trial columns(1, 4);
    CheckColumns(columns, {40001}, Shape(8, 1), join, false);
    Trial long_runs(2, 4);
    CheckColumns(long_runs, {5}, {40000, 17, 20001}, join, false, 2);
  }
}

TEST(CopyTest, HandlesOverlap) {
  const Tensor t = MakeTensor<int32_t>({2, 2}, {1, 2, 3, 4});
  SW_EXPECT_OK(Copy(t.View(t.dtype(), {2, 2}, {4, 8}), t));
  EXPECT_EQ(ValuesOf<int32_t>(t), (std::vector<int32_t>{1, 3, 2, 4}));
  SW_EXPECT_OK(Copy(t.View(t.dtype(), {3}, {-4}, 12), t.Reshape({4}).Rows(0, 3)));
  EXPECT_EQ(ValuesOf<int32_t>(t), (std::vector<int32_t>{4, 2, 3, 4}));
}

TEST(CopyTest, RefusesBadDestinations) {
  const Tensor t = MakeTensor<int32_t>({2}, {1, 2});
  SW_EXPECT_ERROR(Copy(t, MakeTensor<float>({2}, {0, 0})), kInvalidArgument, "float32[2]");
  SW_EXPECT_ERROR(Copy(t, MakeTensor<int32_t>({1}, {0})), kInvalidArgument, "int32[1]");
  SW_EXPECT_ERROR(Copy(t, t.AsReadOnly()), kInvalidArgument, "read-only");
  SW_EXPECT_ERROR(Copy(t, t.View(t.dtype(), {2}, {0})), kInvalidArgument, "stride 0");
  SW_EXPECT_ERROR(CopyAll({t}, {}), kInvalidArgument, "1 tensors into 0");
}

TEST(CopyTest, CopiesManyViewsTogether) {
  const Tensor t = MakeTensor<int32_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor left = MakeTensor<int32_t>({2, 1}, {0, 0});
  const Tensor right = MakeTensor<int32_t>({2, 2}, {0, 0, 0, 0});
  SW_EXPECT_OK(CopyAll({t.Slice({0, 1}, {2, 2}), t.Slice({0, 0}, {2, 1})}, {right, left}));
  EXPECT_EQ(ValuesOf<int32_t>(left), (std::vector<int32_t>{1, 4}));
  EXPECT_EQ(ValuesOf<int32_t>(right), (std::vector<int32_t>{2, 3, 5, 6}));
}

TEST(CopyTest, MakeContiguousCopiesOnlyWhenItMust) {
  const Tensor t = MakeTensor<int32_t>({2, 2}, {1, 2, 3, 4});
  EXPECT_EQ(MakeContiguous(t)->data(), t.data());
  EXPECT_NE(Clone(t)->data(), t.data());
  SW_ASSERT_OK_AND_ASSIGN(const Tensor column, MakeContiguous(t.Slice({0, 1}, {2, 1})));
  EXPECT_TRUE(column.IsContiguous());
  EXPECT_EQ(ValuesOf<int32_t>(column), (std::vector<int32_t>{2, 4}));
  EXPECT_TRUE(MakeContiguous(t.View(t.dtype(), {2}, {4}, 1))->IsAligned());
}

}  // namespace
}  // namespace shardwise
