// Replays the corpus. An input named ok-* must be accepted, and any other refused.

#include <string>

#include "absl/strings/match.h"
#include "cc/base/testing.h"
#include "cc/base/thread_pool.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

class Corpus : public testing::TestWithParam<Target> {};

TEST_P(Corpus, GetsItsVerdictsAndBreaksNoLaw) {
  SetThreadCount(1);
  const std::string folder = JoinPath("tests/fuzz/corpus", GetParam().name);
  SW_ASSERT_OK_AND_ASSIGN(const auto names, ListFolder(folder));
  EXPECT_FALSE(names.empty());
  GetParam().run(absl::string_view()).IgnoreError();  // No file gives a null pointer.
  for (const std::string& name : names) {
    SW_ASSERT_OK_AND_ASSIGN(const std::string input,
                            ReadWholeFile(JoinPath(folder, name), 1 << 14));
    const absl::Status verdict = GetParam().run(input);
    EXPECT_NE(verdict, TooCostly()) << name;
    EXPECT_EQ(verdict.ok(), absl::StartsWith(name, "ok-")) << name << ": " << verdict;
  }
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Corpus, testing::ValuesIn(kTargets),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace shardwise::fuzz
