// The linker sends the calls that change the disk through this file, which can fail any one of
// them, or end the process there as a kill would.

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <set>

#include "cc/formats/testing.h"
#include "cc/fs/staging.h"
#include "cc/reshard/reshard.h"
#include "cc/reshard/verify.h"

namespace {

enum class Fault : uint8_t { kNone, kKill, kFailOnce, kFailFromThen };
constexpr int kKilled = 77;

Fault fault = Fault::kNone;
bool can_swap = true;
bool is_mount = false;  // Like a mounted bucket, it renames no folder.
bool renames_files = true;
std::atomic<int> calls_left{0};
std::atomic<int> unsynced_writes{0};
std::atomic<int> renames_before_sync{0};

bool Fails() {
  if (fault == Fault::kNone) return false;
  const int left = calls_left--;
  if (left > 0 || (left < 0 && fault == Fault::kFailOnce)) return false;
  if (fault == Fault::kKill) _exit(kKilled);
  errno = ENOSPC;
  return true;
}

}  // namespace

// NOLINTBEGIN: the linker fixes these names and types.
extern "C" {
ssize_t __real_pwrite(int, const void*, size_t, off_t);
int __real_fallocate(int, int, off_t, off_t);
int __real_rename(const char*, const char*);
long __real_syscall(long, long, long, long, long, long, long);

ssize_t __wrap_pwrite(int file, const void* data, size_t size, off_t offset) {
  ++unsynced_writes;
  return Fails() ? -1 : __real_pwrite(file, data, size, offset);
}
int __wrap_fsync(int) {  // A process that dies loses nothing by this, and the test is quick.
  unsynced_writes = 0;
  return Fails() ? -1 : 0;
}
int __wrap_fallocate(int file, int mode, off_t offset, off_t size) {
  return Fails() ? -1 : __real_fallocate(file, mode, offset, size);
}
int __wrap_rename(const char* from, const char* to) {
  const bool is_folder = shardwise::KindOfPath(from) == shardwise::PathKind::kFolder;
  if (is_mount && (is_folder || !renames_files)) return errno = ENOSYS, -1;
  renames_before_sync += unsynced_writes > 0;
  return Fails() ? -1 : __real_rename(from, to);
}
long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_renameat2) {
    renames_before_sync += unsynced_writes > 0;
    if (!can_swap) return errno = EINVAL, -1;
    if (Fails()) return -1;
  }
  return __real_syscall(number, a, b, c, d, e, f);
}
}
// NOLINTEND

namespace shardwise {
namespace {

Checkpoint InMemory(int32_t first) {
  Checkpoint checkpoint;
  checkpoint.arrays = {NamedArray::Of("a", SourceOfTensor(Counting({4, 2000}, first))),
                       NamedArray::Of("b", SourceOfTensor(Counting({3}, first)))};
  return checkpoint;
}

struct Target {
  const char* name;
  bool sharded;
};
constexpr Target kOutputs[] = {
    {"sharded", true}, {"model", false}, {"one.safetensors", false}, {"one.npz", false}};

absl::Status Write(const Checkpoint& input, const std::string& path, const Target& output) {
  ReshardOptions options;
  if (output.sharded) options.rules = Rules::Create(ParseMesh("x=2").value(), {"a=-,x"}).value();
  options.write.replace = true;
  options.write.memory = 1;  // One thread, so that the calls come in one order, and small chunks.
  options.write.max_file_size = 1000;
  return ReshardCheckpoint(input, path, options).status();
}

bool Holds(const std::string& path, const Checkpoint& expected) {
  const absl::StatusOr<Checkpoint> found = OpenCheckpoint(path);
  return found.ok() && VerifyCheckpoint(*found, &expected).ok();
}

// Whether the writer was killed, at its call number `call`.
bool WriteUntilKilled(const Checkpoint& input, const std::string& path, const Target& output,
                      int call) {
  const pid_t child = fork();
  if (child == 0) {
    fault = Fault::kKill;
    calls_left = call;
    _exit(Write(input, path, output).ok() ? 0 : 1);
  }
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(status == 0 || WEXITSTATUS(status) == kKilled) << status;
  return status != 0;
}

TEST(Faults, AKillAtAnyWriteLeavesTheOldCheckpointOrTheNew) {
  const Checkpoint before = InMemory(0);
  const Checkpoint after = InMemory(5);
  for (const bool swaps : {true, false}) {
    can_swap = swaps;
    for (const Target& output : kOutputs) {
      const std::string path = JoinPath(FreshPath("kills"), output.name);
      int left_old = 0;
      int left_new = 0;
      for (bool killed = true; killed;) {
        SW_ASSERT_OK(Write(before, path, output));
        EXPECT_EQ(ListFolder(ParentOf(path))->size(), 1) << "a killed writer's files were left";
        killed = WriteUntilKilled(after, path, output, left_old + left_new);
        const bool is_old = Holds(path, before);
        ASSERT_TRUE(is_old || Holds(path, after)) << output.name << " at " << left_old + left_new;
        ++(is_old ? left_old : left_new);
      }
      EXPECT_GT(left_old, 4);
      EXPECT_EQ(left_new, 2);  // Killed while syncing the parent folder, and not killed.
    }
  }
  can_swap = true;
}

TEST(Faults, OnAMountedBucketAKillLeavesTheOldOrTheNewAndTheNextWriteClearsTheRest) {
  const Checkpoint before = InMemory(0);
  const Checkpoint after = InMemory(5);
  is_mount = true;
  for (const Target& output : kOutputs) {
    const std::string path = JoinPath(FreshPath("mount"), output.name);
    std::set<bool> outcomes;
    for (int call = 0, killed = 1; killed != 0; ++call) {
      SW_ASSERT_OK(Write(before, path, output));
      EXPECT_EQ(ListFolder(ParentOf(path))->size(), 1);
      if (KindOfPath(path) == PathKind::kFolder) {
        EXPECT_EQ(ListFolder(path)->size(), 3) << ListSome(*ListFolder(path));
      }
      killed = WriteUntilKilled(after, path, output, call) ? 1 : 0;
      const bool is_old = Holds(path, before);
      ASSERT_TRUE(is_old || Holds(path, after)) << output.name << " at " << call;
      outcomes.insert(is_old);
    }
    EXPECT_EQ(outcomes.size(), 2);
    renames_files = false;
    SW_ASSERT_OK(Write(before, path, output));
    EXPECT_TRUE(Holds(path, before));
    EXPECT_EQ(ListFolder(ParentOf(path))->size(), 1);
    renames_files = true;
  }
  is_mount = false;
}

TEST(Faults, AFullDiskAtAnyWriteIsAnErrorThatLosesNothing) {
  const Checkpoint before = InMemory(0);
  const Checkpoint after = InMemory(5);
  for (const Fault kind : {Fault::kFailOnce, Fault::kFailFromThen}) {
    for (const Target& output : kOutputs) {
      const std::string path = JoinPath(FreshPath("full"), output.name);
      for (int call = 0;; ++call) {
        SW_ASSERT_OK(Write(before, path, output));
        fault = kind;
        calls_left = call;
        const absl::Status status = Write(after, path, output);
        fault = Fault::kNone;
        EXPECT_EQ(ListFolder(ParentOf(path))->size(), 1);
        if (calls_left >= 0) {
          EXPECT_TRUE(status.ok() && Holds(path, after));
          break;
        }
        SW_EXPECT_ERROR(status, kResourceExhausted, "No space left");
        EXPECT_TRUE(Holds(path, before) || Holds(path, after)) << output.name << " at " << call;
      }
    }
  }
}

TEST(Faults, OutputIsSyncedBeforeItIsRenamed) {
  renames_before_sync = 0;
  for (const Target& output : kOutputs) {
    SW_ASSERT_OK(Write(InMemory(0), FreshPath(output.name), output));
  }
  EXPECT_EQ(renames_before_sync, 0);
  ReshardOptions unsynced;
  unsynced.write.sync = false;
  SW_ASSERT_OK(ReshardCheckpoint(InMemory(0), FreshPath("unsynced.npz"), unsynced));
  EXPECT_EQ(renames_before_sync, 1);
}

TEST(Staging, AdmitsOneWriterAndReplacesNothingUnasked) {
  const std::string path = FreshPath("out");
  SW_ASSERT_OK_AND_ASSIGN(const auto staging, Staging::Begin(path));
  SW_EXPECT_ERROR(Staging::Begin(path), kAborted, "something else is writing");
  SW_ASSERT_OK(WriteWholeFile(staging->path(), "ours"));
  SW_ASSERT_OK(WriteWholeFile(path, "came meanwhile"));
  SW_EXPECT_ERROR(staging->Commit(/*replace=*/false, /*sync=*/false), kAlreadyExists, path);
  EXPECT_EQ(ReadWholeFile(path, 100).value(), "came meanwhile");
}

}  // namespace

}  // namespace shardwise
