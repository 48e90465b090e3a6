#include "cc/formats/json.h"

#include <string>
#include <vector>

#include "cc/formats/limits.h"
#include "cc/formats/testing.h"

namespace shardwise {
namespace {

constexpr char kNested[] =
    R"({"a":[[],{},[1,[2,{"b":null}],-3],0.5],"c":{"d":[true,false],"e":"é\n"},"f":7})";

TEST(Json, NestedTextSurvivesAsATreeAndAsAValue) {
  SW_ASSERT_OK_AND_ASSIGN(const JsonTree tree, JsonTree::Parse(kNested, "file"));
  EXPECT_EQ(tree.Format().value(), kNested);
  SW_ASSERT_OK_AND_ASSIGN(const Value value, ParseJson(kNested, "file"));
  EXPECT_EQ(FormatJson(value).value(), kNested);
}

TEST(Json, SetAndTakeMoveWholeEntries) {
  SW_ASSERT_OK_AND_ASSIGN(JsonTree tree, JsonTree::Parse(kNested, "file"));
  tree.Set("a", tree.Take("c"));
  EXPECT_EQ(tree.Format().value(), R"({"a":{"d":[true,false],"e":"é\n"},"f":7})");
  EXPECT_TRUE(tree.Take("c").TakeAll().is_none());
  EXPECT_TRUE(tree.Take("f").Take("not an object").TakeAll().is_none());
}

TEST(Json, EntriesComeInOrderOfKeyUntilAnError) {
  SW_ASSERT_OK_AND_ASSIGN(JsonTree tree, JsonTree::Parse(R"({"é":4,"b":3,"B":1,"a":2})", "file"));
  std::vector<int64_t> seen;
  const absl::Status status = tree.TakeEach([&](const std::string& key, const Value& item) {
    seen.push_back(item.int_value());
    return key == "b" ? absl::AbortedError("enough") : absl::OkStatus();
  });
  EXPECT_TRUE(absl::IsAborted(status));
  EXPECT_EQ(seen, (std::vector<int64_t>{1, 2, 3}));
}

TEST(Json, ARepeatedKeyIsDamageAtAnyDepth) {
  SW_EXPECT_ERROR(ParseJson(R"({"a":[{"b":[1],"b":[2]}]})", "file"), kDataLoss, "appears twice");
}

TEST(Json, TheDeepestNestIsReadAndADeeperOneIsNot) {
  const auto nest = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(ParseJson(nest(kMaxJsonDepth), "file").value().depth(), kMaxJsonDepth);
  EXPECT_TRUE(absl::IsResourceExhausted(ParseJson(nest(kMaxJsonDepth + 1), "file").status()));
}

}  // namespace
}  // namespace shardwise
