#include <filesystem>
#include <fstream>

#include "cc/base/byte_budget.h"
#include "cc/base/byte_size.h"
#include "cc/base/system_memory.h"
#include "cc/base/testing.h"

namespace shardwise {
namespace {

TEST(ByteBudget, AReservationHoldsItsBytesUntilItEnds) {
  ByteBudget budget(100);
  std::optional<ByteBudget::Reservation> first = budget.Reserve(60);
  ASSERT_TRUE(first.has_value());
  EXPECT_FALSE(budget.Reserve(41).has_value());
  EXPECT_FALSE(budget.Reserve(31, /*keep_free=*/10).has_value());
  EXPECT_FALSE(budget.Reserve(INT64_MAX).has_value());
  ByteBudget::Reservation moved = *std::move(first);
  first.reset();
  EXPECT_EQ(budget.used(), 60);
  moved = budget.Charge(150);
  EXPECT_EQ(budget.used(), 150);
  moved = {};
  EXPECT_TRUE(budget.Reserve(100).has_value());
}

TEST(ByteSize, IsReadAsPeopleTypeIt) {
  const std::pair<const char*, int64_t> sizes[] = {
      {"100", 100},         {"100B", 100},  {"64M", 64 << 20}, {" 64 mib ", 64 << 20},
      {"64MB", 64'000'000}, {"1.5k", 1536}, {"1e3", 1000},     {"2T", int64_t{2} << 40}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(ParseByteSize(text).value_or(0), bytes) << text;
  for (const char* text : {"", "G", "0", "-1G", "0.1", "1,5G", "5 bananas", "nan", "1e30"}) {
    SW_EXPECT_ERROR(ParseByteSize(text), kInvalidArgument, "such as 64M");
  }
}

// Makes a folder that stands for the root of the file system.
std::string Root(const std::string& name, const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "/" + name;
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  return root;
}

TEST(SystemMemory, TheLeastLimitOfAControlGroupAndItsAncestorsCounts) {
  EXPECT_EQ(ResidentMemoryLimit(Root("v2", {{"proc/self/cgroup", "0::/pod/app"},
                                            {"sys/fs/cgroup/pod/app/memory.max", "max"},
                                            {"sys/fs/cgroup/pod/memory.max", "5000"},
                                            {"sys/fs/cgroup/memory.max", "7000"}})),
            5000);
  // A container sees its own group at the top, whatever path the kernel reports.
  EXPECT_EQ(ResidentMemoryLimit(Root("v1", {{"proc/self/cgroup", "3:cpu:/a\n2:memory:/docker/b"},
                                            {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9"}})),
            9);
  EXPECT_GT(ResidentMemoryLimit(Root("none", {})), 1 << 20);
}

}  // namespace
}  // namespace shardwise
