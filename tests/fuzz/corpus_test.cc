// Replays the corpus. An input named ok-* must be accepted, and any other refused.

#include <iostream>
#include <random>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "cc/base/testing.h"
#include "cc/base/thread_pool.h"
#include "cc/formats/endian.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"
#include "tests/simulation/seeds.h"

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

// Under libFuzzer a job takes most of a second, so this tries many more edits without it.
TEST(Job, SurvivesRandomEdits) {
  SetThreadCount(1);
  constexpr uint64_t kEdges[] = {
      0, 1, 2, 3, 7, 1U << 31U, uint64_t{1} << 40U, ~uint64_t{0} >> 1U, ~uint64_t{0}};
  uint64_t refused = 0;
  for (uint64_t seed = 0; seed < Seeds(100); ++seed) {
    std::mt19937_64 random(seed);
    std::string input = {"RCMMMM"[random() % 6]};
    input += ToLittleEndian(random(), 4);
    input += ToLittleEndian(random() % 4 == 0 ? random() : kEdges[random() % std::size(kEdges)], 8);
    std::cerr << seed << ": " << absl::BytesToHexString(input) << '\n';  // A broken law aborts.
    refused += FuzzJob(input).ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace shardwise::fuzz
