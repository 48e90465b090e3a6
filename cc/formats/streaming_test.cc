#include <random>

#include "cc/formats/checksum.h"
#include "cc/formats/npy.h"
#include "cc/formats/shards.h"
#include "cc/formats/stored_array.h"
#include "cc/formats/testing.h"

namespace shardwise {
namespace {

// A shard, element by element from its boxes.
std::vector<int32_t> NaiveShard(const Tensor& whole, const Layout& layout, int64_t position) {
  const Shape local = layout.LocalShape(whole.shape(), position).value();
  std::vector<int32_t> shard(NumElements(local));
  const std::vector<Box> boxes = layout.Boxes(whole.shape(), position).value();
  for (const Box& box : boxes) {
    for (int64_t i = 0; i < box.extents[0]; ++i) {
      for (int64_t j = 0; j < box.extents[1]; ++j) {
        shard[(box.local_offset[0] + i) * local[1] + box.local_offset[1] + j] =
            whole.as<int32_t>()[(box.offset[0] + i) * whole.shape()[1] + box.offset[1] + j];
      }
    }
  }
  return shard;
}

SourcePtr Checked(const Tensor& tensor, std::string stored, int64_t block_bytes) {
  BlockHasher hasher(block_bytes);
  hasher.Update(tensor.bytes());
  hasher.EndBlock();
  return SourceOfBytes(tensor.spec(),
                       CheckedBytesInFile(File::FromMemory("shard", std::move(stored)), 0,
                                          tensor.num_bytes(), "w", hasher.Take(), block_bytes));
}

absl::StatusOr<std::vector<int32_t>> ReadPart(const ArraySource& source, const Region& region) {
  std::vector<int32_t> values(region.size());
  SW_ASSIGN_OR_RETURN(const auto reader, source.NewReader());
  SW_RETURN_IF_ERROR(reader->Read(region, reinterpret_cast<char*>(values.data())));
  SW_RETURN_IF_ERROR(reader->Finish());
  return values;
}

TEST(Shards, AnyLayoutStreamsToAnyOtherAtAnyChunkSize) {
  const std::vector<Layout> layouts = {LayoutFromText("x~ceil,y~balanced", "x=3,y=2"),
                                       LayoutFromText("-,x@2:1:1~balanced", "x=3"),
                                       LayoutFromText("x@1:1~ceil,y@1:3~ceil", "x=2,y=4"),
                                       LayoutFromText("y+x~ceil,-", "x=4,y=4"),
                                       LayoutFromText("-,x@2:1:1/2~replicate", "x=4,y=2"),
                                       LayoutFromText("-,-", "x=2")};
  std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const Tensor whole = Counting({2 * static_cast<int64_t>(random() % 6), 16});
    const Layout& from = layouts[random() % layouts.size()];
    const Layout& to = layouts[random() % layouts.size()];
    std::vector<SourcePtr> shards;
    for (int64_t position = 0; position < from.num_positions(); ++position) {
      const Tensor shard = MakeTensor(from.LocalShape(whole.shape(), position).value(),
                                      NaiveShard(whole, from, position));
      shards.push_back(Checked(shard, std::string(shard.bytes()), 24));
    }
    const Copies copies = round % 2 == 0 ? Copies::kReadOne : Copies::kCompare;
    SW_ASSERT_OK_AND_ASSIGN(const auto joined, JoinShards("w", whole.spec(), from, shards, copies));
    std::vector<std::string> written(to.num_positions());
    Progress progress;
    SW_ASSERT_OK(ScatterShards(*joined, to, 4 + static_cast<int64_t>(random() % 200), progress,
                               [&](int64_t position, const Region&, absl::string_view data) {
                                 written[position].append(data.data(), data.size());
                                 return absl::OkStatus();
                               }));
    for (int64_t position = 0; position < to.num_positions(); ++position) {
      const std::vector<int32_t> expected = NaiveShard(whole, to, position);
      EXPECT_EQ(written[position],
                MakeTensor({static_cast<int64_t>(expected.size())}, expected).bytes());
    }
  }
}

TEST(StoredArray, APartialReadChecksExactlyTheBlocksThatItTouches) {
  const Tensor tensor = Counting({50});  // Blocks of 8 elements; the last has 2.
  for (const int64_t damaged : {0, 19, 49}) {
    std::string stored(tensor.bytes());
    stored[4 * damaged] ^= 1;
    const SourcePtr source = Checked(tensor, stored, 32);
    for (int64_t begin = 0; begin < 50; ++begin) {
      for (int64_t end = begin + 1; end <= 50; ++end) {
        const bool touches = begin / 8 <= damaged / 8 && damaged / 8 <= (end - 1) / 8;
        const auto values = ReadPart(*source, {{begin}, {end - begin}});
        EXPECT_EQ(absl::IsDataLoss(values.status()), touches) << begin << " to " << end;
      }
    }
  }
}

TEST(StoredArray, ReadsAnyRegionInEitherOrder) {
  const Tensor whole = Counting({7, 3, 1500});
  const Tensor transposed = whole.View(DType::kInt32, {1500, 3, 7}, {4, 6000, 18000});
  const Tensor fortran = MakeTensor({1500, 3, 7}, ValuesOf<int32_t>(transposed));
  std::mt19937 random(11);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a failure must repeat.
  for (const bool is_fortran : {false, true}) {
    const auto file = File::FromMemory("w", std::string((is_fortran ? fortran : whole).bytes()));
    const SourcePtr source = SourceOfBytes(whole.spec(), BytesInFile(file, 0),
                                           {is_fortran ? FortranStrides(whole.spec()) : Shape()});
    for (int round = 0; round < 40; ++round) {
      Region region;
      for (const int64_t extent : whole.shape()) {
        region.offset.push_back(static_cast<int64_t>(random() % extent));
        region.extents.push_back(1 +
                                 static_cast<int64_t>(random() % (extent - region.offset.back())));
      }
      EXPECT_EQ(ReadPart(*source, region).value(),
                ValuesOf<int32_t>(whole.Slice(region.offset, region.extents)));
    }
  }
}

TEST(Npy, MapsAFileInEitherOrder) {
  std::string header = FormatNpyHeader({DType::kInt32, {2, 3}});
  const std::string elements(Counting({6}).bytes());
  SW_ASSERT_OK(WriteWholeFile(FreshPath("c.npy"), header + elements));
  const std::string path = FreshPath("fortran.npy");
  SW_ASSERT_OK(WriteWholeFile(path, header.replace(header.find("False"), 5, "True ") + elements));
  EXPECT_EQ(ValuesOf<int32_t>(MapNpy(JoinPath(ParentOf(path), "c.npy")).value()),
            std::vector<int32_t>({0, 1, 2, 3, 4, 5}));
  EXPECT_EQ(ValuesOf<int32_t>(MapNpy(path).value()), std::vector<int32_t>({0, 2, 4, 1, 3, 5}));
}

TEST(Progress, StopsEveryThreadAtTheFirstError) {
  Progress progress([](int64_t, int64_t) { return absl::AbortedError("enough"); });
  const auto endless = [&](int64_t) {
    while (true) SW_RETURN_IF_ERROR(progress.Advance(1));
    return absl::OkStatus();
  };
  SW_EXPECT_ERROR(progress.Run(5, 3, endless), kAborted, "enough");
}

}  // namespace

}  // namespace shardwise
