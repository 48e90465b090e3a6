// On a group, every operation must give what it gives in one process.

#include "cc/collective/group.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "cc/base/testing.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/thread_group.h"
#include "cc/dtensor/pack.h"
#include "cc/dtensor/random.h"
#include "cc/dtensor/relayout.h"
#include "cc/layout/text/notation.h"

namespace shardwise {
namespace {

struct Side {
  const char* mesh;
  const char* spec;
  std::vector<int> ranks;

  Layout Local() const { return ParseLayout(spec, ParseMesh(mesh).value()).value(); }
  Layout On(const std::shared_ptr<Group>& group) const {
    return ParseLayout(spec, MeshOnGroup(ParseMesh(mesh).value(), group, ranks).value()).value();
  }
};

RandomGenerator Normal(int64_t seed) {
  return RandomGenerator::Create({Distribution::kNormal, DType::kFloat32, {seed, 0}}).value();
}

void ExpectLocalPartOf(const DTensor& whole, const DTensor& part) {
  const absl::Span<const int64_t> positions = part.layout().mesh().local_positions();
  ASSERT_EQ(part.num_components(), static_cast<int64_t>(positions.size()));
  for (int64_t i = 0; i < part.num_components(); ++i) {
    EXPECT_EQ(ValuesOf<uint32_t>(part.Component({}, i).value()),
              ValuesOf<uint32_t>(whole.Component({}, positions[i]).value()));
  }
}

// The terms of a partial value differ, so that the order in which they are added shows.
std::shared_ptr<DTensor> Example(const Layout& layout) {
  const Shape shape = {24, 10};
  std::vector<Tensor> shards = Unpack(Normal(0).Generate(shape).value(), layout).value();
  for (size_t i = 0; layout.is_partial() && i < shards.size(); ++i) {
    shards[i] =
        Normal(layout.TermIndex(static_cast<int64_t>(i))).Generate(shards[i].shape()).value();
  }
  return Pack(shards, layout, shape).value();
}

TEST(GroupTest, GivesTheResultsOfOneProcess) {
  const std::vector<Side> sides = {{"x=4", "x,-", {}},
                                   {"x=4", "-,x~ceil", {}},
                                   {"x=2,y=4", "y,x", {}},
                                   {"x=2,y=2", "y,-", {}},
                                   {"x=2", "-,-", {3, 1}},
                                   {"x=3", "x@2:1:1,-", {2, 0, 1}},
                                   {"x=2", "-,x[10:0]", {0, 2}},
                                   {"x=4", "-,-;sum:x", {}},
                                   {"x=2,y=4", "x,-;sum:y", {1, 0}},
                                   {"x=2,y=2", "-,x;max:y", {}},
                                   {"x=4", "x/12~replicate,-", {}}};
  RunOnThreadGroup(4, [&](const std::shared_ptr<Group>& group) {
    std::mt19937 random(1);
    for (const Side& from : sides) {
      SCOPED_TRACE(from.spec);
      const std::shared_ptr<DTensor> whole = Example(from.Local());
      const Layout layout = from.On(group);
      std::vector<Tensor> parts;
      for (const int64_t position : layout.mesh().local_positions()) {
        parts.push_back(whole->Component({}, position).value());
      }
      SW_ASSERT_OK_AND_ASSIGN(const auto part, Pack(parts, layout, whole->shape()));
      if (!layout.is_extended()) {
        EXPECT_EQ(Pack(parts, layout).value()->spec(), whole->spec());
      }
      const Tensor array = ToArray({}, *whole).value();
      EXPECT_TRUE(ToArray({}, *part).value().bytes() == array.bytes());
      ExpectLocalPartOf(*PackArray(array, from.Local()).value(), *PackArray(array, layout).value());
      ExpectLocalPartOf(*RandomDTensor(Normal(1), array.shape(), from.Local()).value(),
                        *RandomDTensor(Normal(1), array.shape(), layout).value());
      for (const Side& to : sides) {
        SCOPED_TRACE(to.spec);
        const auto expected = Relayout({}, *whole, to.Local()).value();
        const int64_t staging = int64_t{200} << (random() % 8);
        ExpectLocalPartOf(*expected, *Relayout({}, *part, to.On(group), staging).value());
        ExpectLocalPartOf(*expected, *Relayout({}, *part, to.Local(), staging * 4).value());
        ExpectLocalPartOf(*expected, *Relayout({}, *whole, to.On(group)).value());
      }
    }
  });
}

// Passes everything on to another group, noting the most that one exchange carried.
class Meter : public Group {
 public:
  explicit Meter(Group& inner) : Group(inner.rank(), inner.size()), inner_(inner) {}
  size_t most() const { return most_; }

 private:
  absl::Status DoAllToAll(absl::Span<const ConstBytes> send,
                          absl::Span<const MutableBytes> receive) override {
    size_t bytes = 0;
    for (size_t i = 0; i < send.size(); ++i) bytes += send[i].size() + receive[i].size();
    most_ = std::max(most_, bytes);
    return inner_.AllToAll(send, receive);
  }

  Group& inner_;
  size_t most_ = 0;
};

TEST(GroupTest, StagingIsBounded) {
  RunOnThreadGroup(4, [](const std::shared_ptr<Group>& inner) {
    const auto meter = std::make_shared<Meter>(*inner);
    const auto rows =
        RandomDTensor(Normal(0), {128, 128}, Side{"x=4", "x,-", {}}.On(meter)).value();
    SW_EXPECT_OK(Relayout({}, *rows, Side{"x=4", "-,x", {}}.On(meter), 4096));
    EXPECT_LE(meter->most(), 4096U);
    EXPECT_GT(meter->most(), 2048U);
  });
}

TEST(GroupTest, RanksThatDisagreeAllFailAndCanGoOn) {
  RunOnThreadGroup(4, [](const std::shared_ptr<Group>& group) {
    const bool odd = group->rank() == 2;
    const Layout rows = Side{"x=4", "x,-", {}}.On(group);
    const Layout columns = Side{"x=4", "-,x", {}}.On(group);
    const auto zeros = [](const Shape& shape) {
      return Tensor::Zeros(DType::kInt8, shape).value();
    };

    SW_EXPECT_ERROR(PackArray(zeros({odd ? 8 : 4, 4}), rows), kInvalidArgument, "int8[8,4]");
    SW_EXPECT_ERROR(PackArray(zeros({odd ? 5 : 4, 4}), rows), kInvalidArgument, "rank 2");
    SW_EXPECT_ERROR(Pack({zeros({1, odd ? 3 : 4})}, rows), kInvalidArgument, "");
    SW_EXPECT_ERROR(Pack(std::vector<Tensor>(odd ? 2 : 1, zeros({1, 4})), rows), kInvalidArgument,
                    "got 2 parts");
    SW_EXPECT_ERROR(RandomDTensor(Normal(odd ? 1 : 0), {4, 4}, rows), kInvalidArgument, "stream");

    SW_ASSERT_OK_AND_ASSIGN(const auto t, PackArray(zeros({4, 4}), rows));
    SW_EXPECT_ERROR(Relayout({}, *t, odd ? rows : columns), kInvalidArgument, "relayout");
    SW_EXPECT_ERROR(Relayout({}, *t, columns, odd ? -1 : 64), kInvalidArgument, "positive");
    EXPECT_FALSE(odd ? ToArray({}, *t).ok() : Relayout({}, *t, columns).ok());
    SW_EXPECT_OK(Relayout({}, *t, columns));
  });
}

}  // namespace
}  // namespace shardwise
