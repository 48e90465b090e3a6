#include "cc/fs/store.h"

#include <atomic>
#include <thread>

#include "cc/base/testing.h"
#include "cc/fs/s3/upload.h"
#include "cc/fs/s3/xml.h"

namespace shardwise {
namespace {

std::string FreshFolder(const char* name) {
  const std::string folder = JoinPath(testing::TempDir(), name);
  SW_EXPECT_OK(RemoveTree(folder));
  return folder;
}

TEST(FileSystem, OfManyThatCreateIfAbsentOneSucceeds) {
  const std::string path = FreshFolder("absent") + "/a/record";
  std::atomic<int> winner{-1};
  std::atomic<int> refused{0};
  std::vector<std::thread> threads(8);
  for (int i = 0; i < 8; ++i) {
    threads[i] = std::thread([&, i] {
      const absl::Status status = Put(path, absl::StrCat(i), {0, "", /*sync=*/false});
      if (status.ok()) winner = i;
      refused += absl::IsAborted(status) ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(refused, 7);
  EXPECT_EQ(ReadWholeFile(path, 10).value(), absl::StrCat(winner.load()));
  EXPECT_EQ(ListFolder(ParentOf(path)).value(), std::vector<std::string>{"record"});
}

TEST(FileSystem, AnUploadReplacesOnlyTheVersionThatItExpects) {
  const std::string path = FreshFolder("versions") + "/file";
  SW_ASSERT_OK(Put(path, "first"));
  const std::string first = FileSystem().Stat(path)->version;
  SW_ASSERT_OK(Put(path, "second", {0, first}));
  SW_EXPECT_ERROR(Put(path, "third", {0, first}), kAborted, "something else has written it");
  SW_ASSERT_OK(FileSystem().Create(path, {}).value()->Append("never finished"));
  EXPECT_EQ(ReadWholeFile(path, 10).value(), "second");
  EXPECT_EQ(ListFolder(ParentOf(path))->size(), 1);
}

TEST(Stores, ArePickedByThePathsBeginning) {
  EXPECT_EQ(&StoreOf("a/b://c"), &FileSystem());
  EXPECT_EQ(&StoreOf("s3:/one-slash"), &FileSystem());
  SW_EXPECT_ERROR(FindKind("gs://bucket/key"), kUnimplemented, "gs:// paths are not supported");
  EXPECT_EQ(ResolvePath("s3://bucket/key//").value(), "s3://bucket/key");
  EXPECT_EQ(ParentOf("s3://bucket/a b/c"), "s3://bucket/a b");
  SW_EXPECT_ERROR(FindKind("s3://bucket/a/../b"), kInvalidArgument, "leave them out");
  const absl::Status with_password = FindKind("s3://key:hunter2@bucket/a").status();
  EXPECT_TRUE(absl::IsInvalidArgument(with_password));
  EXPECT_FALSE(absl::StrContains(with_password.message(), "hunter2"));
}

TEST(S3, PartsStayWithinItsLimits) {
  constexpr int64_t kMiB = int64_t{1} << 20;
  for (int64_t size = 1; size < int64_t{48} << 40; size += size / 3 + 1) {
    const int64_t part = s3::PartSizeFor(size).value();
    EXPECT_TRUE(part >= 5 * kMiB && part <= 5120 * kMiB && part * 10'000 >= size) << size;
  }
  EXPECT_EQ(s3::PartSizeFor(80'000 * kMiB).value(), 8 * kMiB);
  EXPECT_EQ(s3::PartSizeFor(80'000 * kMiB + 1).value(), 9 * kMiB);
  SW_EXPECT_ERROR(s3::PartSizeFor(int64_t{49} << 40), kResourceExhausted, "more shards");
}

TEST(S3, XmlIsReadWithItsEscapesAndRefusedWhenCutOrNested) {
  const std::string text = "  <?xml version='1.0'?><A xmlns='x'><K>a&amp;b &#233;</K><K>2</K></A>";
  EXPECT_EQ(s3::ParseXml(text)->TextOf("K"), "a&b é");
  EXPECT_EQ(s3::ParseXml(text)->TextOf("L"), "");
  for (size_t size = 0; size < text.size(); ++size)
    EXPECT_FALSE(s3::ParseXml(text.substr(0, size)).ok());
  std::string nested;
  for (int i = 0; i < 100; ++i) nested = absl::StrCat("<a>", nested, "</a>");
  EXPECT_FALSE(s3::ParseXml(nested).ok());
  EXPECT_FALSE(s3::ParseXml("<!DOCTYPE a [<!ENTITY e 'x'>]><a>&e;</a>").ok());
}

}  // namespace

}  // namespace shardwise
