// Saves and conversions in a store that has no rename.

#include <future>
#include <set>

#include "cc/checkpoint/checkpoint.h"
#include "cc/collective/mesh_group.h"
#include "cc/collective/thread_group.h"
#include "cc/dtensor/pack.h"
#include "cc/formats/manifest.h"
#include "cc/formats/testing.h"
#include "cc/fs/testing.h"
#include "cc/reshard/reshard.h"
#include "cc/reshard/verify.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

// Tensors of three widths, which a file has in another order than their names.
Value State(int32_t first) {
  return Value::Dict(
      {{"a", Value::Bool(true)},
       {"b", Value(PackArray(Counting({4, 6}, first), LayoutFromText("-,x", "x=2")).value())},
       {"c", Value::Int(first)},
       {"d", Value(Counting({0, 3}))}});
}

// The `first` of the state at `path`, or -1 if there is none.
int64_t FirstAt(const std::string& path) {
  const absl::StatusOr<Checkpoint> found = OpenCheckpoint(path);
  if (absl::IsNotFound(found.status()) && !CheckpointExists(path).value()) return -1;
  SW_EXPECT_OK(found);
  if (!found.ok()) return -2;
  SW_EXPECT_OK(VerifyCheckpoint(*found, nullptr));
  const int64_t first = ValuesOf<int64_t>(found->Read("c").value())[0];
  EXPECT_EQ(ValuesOf<int32_t>(found->Read("b").value()),
            ValuesOf<int32_t>(Counting({4, 6}, static_cast<int32_t>(first))));
  return first;
}

SaveOptions Unsynced(bool force) {
  SaveOptions options;
  options.sync = false;
  options.force = force;
  return options;
}

struct Way {
  const char* name;
  size_t files;
  std::function<absl::Status(const std::string& path, int32_t first)> write;
};

absl::Status Convert(const std::string& path, int32_t first, bool sharded, int64_t file_size) {
  const std::string input = FreshPath("input");
  SW_RETURN_IF_ERROR(Save(Scope(), input, State(first), Unsynced(/*force=*/false)));
  SW_RETURN_IF_ERROR(Put(input + "/notes/config.json", "{}", {0, std::nullopt, /*sync=*/false}));
  ReshardOptions options;
  if (sharded) options.rules = Rules::Create(ParseMesh("x=3").value(), {"b=-,x"}).value();
  options.write.replace = true;
  options.write.max_file_size = file_size;
  return ReshardCheckpoint(OpenCheckpoint(input).value(), path, options).status();
}

std::vector<Way> Ways() {
  const auto save = [](const std::string& path, int32_t first) {
    return Save(Scope(), path, State(first));
  };
  return {
      {"saved", 3, save},
      {"one.safetensors", 1, save},
      {"one.npz", 1, save},
      {"cut", 5, [](auto& path, int32_t first) { return Convert(path, first, true, 1000); }},
      {"model", 2, [](auto& path, int32_t first) { return Convert(path, first, false, 1 << 20); }},
      {"indexed", 6, [](auto& path, int32_t first) { return Convert(path, first, false, 1); }}};
}

// Fails one operation or, as a kill does, all from that one on.
void FailEachOperation(bool kills, bool replaces) {
  for (const Way& way : Ways()) {
    std::set<int64_t> outcomes;
    for (int target = 0, count = 0; count >= target; ++target) {
      SCOPED_TRACE(absl::StrCat(way.name, " at operation ", target));
      TestBucket bucket;
      const std::string path = absl::StrCat("mem://bucket/", way.name);
      SW_ASSERT_OK(replaces ? way.write(path, 1) : absl::OkStatus());
      count = 0;
      bucket.SetHook([&](auto&&...) {
        const bool fails = kills ? count++ >= target : count++ == target;
        return fails ? absl::UnavailableError("the store is down") : absl::OkStatus();
      });
      const absl::Status status = way.write(path, 2);
      bucket.SetHook(nullptr);
      const int64_t found = FirstAt(path);
      outcomes.insert(found);
      if (status.ok()) {
        EXPECT_EQ(found, 2);
      } else {
        SW_EXPECT_ERROR(status, kUnavailable, "the store is down");
      }
      SW_ASSERT_OK(way.write(path, 3));
      EXPECT_EQ(FirstAt(path), 3);
      ASSERT_EQ(bucket.Paths().size(), way.files) << testing::PrintToString(bucket.Paths());
    }
    EXPECT_EQ(outcomes, std::set<int64_t>({replaces ? 1 : -1, 2})) << way.name;
  }
}

TEST(Bucket, AFailedOperationLeavesTheOldCheckpointOrTheNew) { FailEachOperation(false, true); }
TEST(Bucket, SoDoesAKillAndTheNextWriteClearsWhatIsLeft) { FailEachOperation(true, true); }
TEST(Bucket, AKilledFirstWriteLeavesNoCheckpointAndIsInNobodysWay) {
  FailEachOperation(true, false);
}

TEST(Bucket, OfTwoWritersAtOnceTheLastToCommitIsWhole) {
  int overtaken = 0;
  for (const bool replaces : {false, true}) {
    for (int target = 0, count = 0; count >= target; ++target) {
      SCOPED_TRACE(target);
      TestBucket bucket;
      const std::string path = "mem://bucket/state";
      SW_ASSERT_OK(replaces ? Save(Scope(), path, State(1)) : absl::OkStatus());
      count = 0;
      bucket.SetHook([&](auto&&...) {
        if (count++ != target) return absl::OkStatus();
        bucket.SetHook(nullptr);
        SW_EXPECT_OK(Save(Scope(), path, State(3), Unsynced(/*force=*/true)));
        return absl::OkStatus();
      });
      const absl::Status status = Save(Scope(), path, State(2), Unsynced(/*force=*/true));
      bucket.SetHook(nullptr);
      EXPECT_TRUE(status.ok() || absl::IsAborted(status)) << status;
      overtaken += status.ok() ? 0 : 1;
      const int64_t found = FirstAt(path);
      EXPECT_TRUE(found == 3 || (found == 2 && status.ok())) << found;
      EXPECT_EQ(bucket.Paths().size(), 3) << testing::PrintToString(bucket.Paths());
    }
  }
  EXPECT_GT(overtaken, 10);
}

TEST(Bucket, ASaveKeepsOtherFilesAndReplacesAStrangersFolderOnlyByForce) {
  const TestBucket bucket;
  SW_ASSERT_OK(Put("mem://b/run/deep/notes.txt", "mine"));
  SW_EXPECT_ERROR(Save(Scope(), "mem://b/run", State(1)), kAlreadyExists, "not an earlier save");
  SW_EXPECT_ERROR(Save(Scope(), "mem://b", State(1), Unsynced(/*force=*/true)), kInvalidArgument,
                  "whole bucket");
  SW_ASSERT_OK(Save(Scope(), "mem://b/run/", State(1), Unsynced(/*force=*/true)));
  EXPECT_EQ(bucket.Paths().size(), 3);
  SW_ASSERT_OK(Put("mem://b/run/deep/notes.txt", "mine"));
  SW_ASSERT_OK(Save(Scope(), "mem://b/run", State(2)));
  EXPECT_EQ(ReadWholeFile("mem://b/run/deep/notes.txt", 10).value(), "mine");
}

TEST(Bucket, EachFailedReadOfARestoreIsAnError) {
  TestBucket bucket;
  SW_ASSERT_OK(Save(Scope(), "mem://b/state", State(4)));
  for (int target = 0, count = 0; count >= target; ++target) {
    count = 0;
    bucket.SetHook([&](auto&&...) {
      return count++ == target ? absl::UnavailableError("down") : absl::OkStatus();
    });
    const absl::StatusOr<Value> restored = Restore(Scope(), "mem://b/state", State(0));
    if (count > target) {
      SW_EXPECT_ERROR(restored, kUnavailable, "down");
    } else {
      EXPECT_EQ(restored->Find("c")->int_value(), 4);
    }
  }
}

TEST(Bucket, RanksWriteFilesOfTheirOwn) {
  const TestBucket bucket;
  RunOnThreadGroup(3, [&](const std::shared_ptr<Group>& group) {
    const Mesh mesh = MeshOnGroup(ParseMesh("x=3").value(), group, {2, 0, 1}).value();
    const Value spread(PackArray(Counting({9}), ParseLayout("x", mesh).value()).value());
    const Value local = State(7);
    const Value state = Value::Dict({{"b", *local.Find("b")}, {"c", Value::Int(7)}, {"w", spread}});
    EXPECT_TRUE(StartSave(Scope(), "mem://b/state", state).value()->done());
  });
  EXPECT_EQ(FirstAt("mem://b/state"), 7);
  EXPECT_EQ(ValuesOf<int32_t>(OpenCheckpoint("mem://b/state")->Read("w").value()),
            ValuesOf<int32_t>(Counting({9})));
  EXPECT_EQ(bucket.Paths().size(), 5);  // Two for the first rank, one for each other, a manifest.
}

TEST(Background, SavesTheStateAsItWasAndHandsOnAFailureOnce) {
  TestBucket bucket;
  std::promise<void> changed;
  bucket.SetHook([go = changed.get_future().share()](auto&&...) {
    go.wait();
    return absl::OkStatus();
  });
  const Tensor array = Counting({3});
  const auto variable = Variable::FromTensor(Scope(), Counting({3})).value();
  const Value state = Value::Tuple({Value(array), Value(variable)});
  SW_ASSERT_OK_AND_ASSIGN(auto saving, StartSave(Scope(), "mem://b/state", state));
  array.as<int32_t>()[0] = 9;
  SW_ASSERT_OK(variable->Write(Scope(), {OpCode::kAssign, std::nullopt, Counting({3}, 9)}));
  EXPECT_FALSE(saving->Wait(absl::Milliseconds(1)).value() || saving->done());
  changed.set_value();
  EXPECT_TRUE(saving->Wait().value());
  for (const char* name : {"0", "1"}) {
    EXPECT_EQ(ValuesOf<int32_t>(OpenCheckpoint("mem://b/state")->Read(name).value()),
              std::vector<int32_t>({0, 1, 2}));
  }

  SW_ASSERT_OK(StartSave(Scope(), "gs://b/state", state));
  SW_EXPECT_ERROR(Save(Scope(), "mem://b/next", state), kUnimplemented,
                  "the earlier save to gs://b/state has failed");
  EXPECT_FALSE(CheckpointExists("mem://b/next").value());
  SW_ASSERT_OK_AND_ASSIGN(saving, StartSave(Scope(), "gs://b/state", state));
  SW_EXPECT_ERROR(saving->Wait(), kUnimplemented, "gs://");
  SW_EXPECT_OK(WaitForSaves());
}

TEST(Blocks, GrowSoThatAPetabyteHasAManifestThatCanBeRead) {
  EXPECT_EQ(BlockBytesFor(0x1p40), 1 << 20);
  EXPECT_EQ(BlockBytesFor(0x1p40 + 1), 2 << 20);
  Checkpoint huge;
  huge.arrays = {NamedArray::Of(
      "w", SourceOfTensor(Counting({}).BroadcastTo({int64_t{1} << 38, 1024}).value()))};
  ReshardOptions options;
  options.rules = Rules::Create(ParseMesh("x=64").value(), {"w=x,-"}).value();
  options.dry_run = true;
  SW_ASSERT_OK_AND_ASSIGN(const Value plan, ReshardCheckpoint(huge, FreshPath("huge"), options));
  EXPECT_EQ(plan.Find("bytes")->int_value(), int64_t{1} << 50);
}

}  // namespace

}  // namespace shardwise
