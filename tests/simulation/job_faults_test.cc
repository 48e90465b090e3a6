// A job is exact whatever fails, wherever, and whenever. job_run.h says what each run checks.
//
// By default these try every so many messages, and few seeds. With SHARDWISE_SEEDS they try every
// message, and that many seeds.

#include <algorithm>
#include <cstdio>

#include "tests/simulation/faults.h"
#include "tests/simulation/job_run.h"
#include "tests/simulation/seeds.h"

namespace shardwise {
namespace {

// Under a sanitizer a run takes eight times as long, so there are fewer.
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
constexpr int64_t kThinning = 4;
#else
constexpr int64_t kThinning = 1;
#endif

int64_t Stride(int64_t usual) { return Seeds(0) == 0 ? usual * kThinning : 1; }

bool HitsAServer(JobFault fault) {
  return fault >= JobFault::kKillServer && fault != JobFault::kKillWorker &&
         fault != JobFault::kFreezeWorker;
}

std::string NameOf(JobFault fault) {
  constexpr const char* kNames[kJobFaults] = {
      "KillCoordinator", "FreezeCoordinator", "CutOffCoordinator", "StartAnother", "KillServer",
      "FreezeServer",    "DrainServer",       "KillWorker",        "FreezeWorker", "BreakStream",
      "LoseReply",       "SwallowStream",     "KillEverything"};
  return kNames[static_cast<int>(fault)];
}

class EachFault : public testing::TestWithParam<int> {
 protected:
  static JobFault fault() { return static_cast<JobFault>(GetParam()); }
};

TEST_P(EachFault, AtEachMessage) {
  int64_t takeovers = 0;
  int64_t restores = 0;
  int64_t refills = 0;
  for (int64_t message = GetParam() % Stride(5); !HasFailure(); message += Stride(5)) {
    SCOPED_TRACE(absl::StrCat("message ", message));
    JobRunOptions options;
    options.keeps_a_copy = fault() != JobFault::kKillEverything;
    JobRun run(options);
    run.At(message, fault());
    run.Finish();
    if (!run.reached_all()) break;
    takeovers += run.takeovers();
    restores += run.restores();
    refills += run.refills();
  }
  EXPECT_EQ(takeovers > 0, fault() <= JobFault::kStartAnother);
  EXPECT_TRUE(restores > 0 || fault() != JobFault::kKillEverything);
  EXPECT_TRUE(refills > 0 || fault() < JobFault::kKillServer || fault() > JobFault::kDrainServer);
}

// The second fault meets the takeover, refill, handover or restore that the first has set off.
TEST_P(EachFault, AfterAnother) {
  constexpr int64_t kAftermath = 160;  // Messages.
  int64_t turn = GetParam();
  for (const JobFault first :
       {JobFault::kKillCoordinator, JobFault::kFreezeCoordinator, JobFault::kKillServer,
        JobFault::kFreezeServer, JobFault::kDrainServer, JobFault::kKillEverything}) {
    for (const int64_t start : {150, 300}) {
      for (int64_t later = 1 + ++turn % Stride(40); later < kAftermath && !HasFailure();
           later += Stride(40)) {
        SCOPED_TRACE(
            absl::StrCat(NameOf(first), " at message ", start, ", and this one ", later, " later"));
        JobRunOptions options;
        options.keeps_a_copy = !(HitsAServer(first) && HitsAServer(fault())) &&
                               std::max(first, fault()) != JobFault::kKillEverything;
        JobRun run(options);
        run.At(start, first);
        run.At(start + later, fault());
        run.Finish();
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Job, EachFault, testing::Range(0, kJobFaults), [](const auto& each) {
  return NameOf(static_cast<JobFault>(each.param));
});

TEST(Job, RandomFaults) {
  int64_t takeovers = 0;
  int64_t restores = 0;
  int64_t refills = 0;
  for (uint64_t seed = 1; seed <= Seeds(200 / kThinning) && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    JobRunOptions options{seed};
    options.replicas = seed % 5 == 0 ? 1 : seed % 5 == 1 ? 3 : 2;
    options.servers = options.replicas + static_cast<int>(seed / 5 % 2);
    options.elements = 12;
    options.keeps_a_copy = options.replicas > 1 && seed % 3 == 0;
    options.store_failures = seed % 7 == 0 ? 30 : 0;
    JobRun run(options);
    run.AtRandom(12);
    run.Finish();
    takeovers += run.takeovers();
    restores += run.restores();
    refills += run.refills();
  }
  std::printf("%s\n",
              absl::StrCat(takeovers, " takeovers, ", restores, " restores, ", refills, " refills")
                  .c_str());
  EXPECT_GT(std::min({takeovers, restores, refills}), 0);
}

}  // namespace
}  // namespace shardwise
