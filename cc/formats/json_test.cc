#include "cc/formats/json.h"

#include <string>

#include "cc/formats/limits.h"
#include "cc/formats/testing.h"

namespace shardwise {
namespace {

constexpr char kNested[] =
    R"({"a":[[],{},[1,[2,{"b":null}],-3],0.5],"c":{"d":[true,false],"e":"é\n"},"f":7})";

TEST(Json, NestedTextSurvivesAsAValue) {
  SW_ASSERT_OK_AND_ASSIGN(const Value value, ParseJson(kNested, "file"));
  EXPECT_EQ(FormatJson(value).value(), kNested);
}

TEST(Json, AScanPassesOnOneObjectsEntriesAndKeepsTheRest) {
  const auto file = File::FromMemory("file", kNested);
  std::string keys;
  const auto note = [&](const std::string& key, const Value& /*item*/) {
    keys += key;
    return absl::OkStatus();
  };
  SW_ASSERT_OK_AND_ASSIGN(const Value rest, ScanJson(*file, 0, file->size(), "c", note));
  EXPECT_EQ(keys, "de");
  EXPECT_EQ(FormatJson(rest).value(), R"({"a":[[],{},[1,[2,{"b":null}],-3],0.5],"c":{},"f":7})");
  const auto stop = [](const std::string& key, const Value& /*item*/) {
    return absl::AbortedError(key);
  };
  SW_EXPECT_ERROR(ScanJson(*file, 0, file->size(), "", stop), kAborted, "a");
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
