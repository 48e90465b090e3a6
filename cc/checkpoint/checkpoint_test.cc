#include "cc/checkpoint/checkpoint.h"

#include "cc/collective/mesh_group.h"
#include "cc/collective/thread_group.h"
#include "cc/dtensor/dtensor.h"
#include "cc/dtensor/pack.h"
#include "cc/dtensor/relayout.h"
#include "cc/formats/saveable.h"
#include "cc/formats/testing.h"
#include "cc/reshard/verify.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace {

struct Bookmark final : Object, Saveable {
  explicit Bookmark(std::string at) : page(std::move(at)) {}
  const char* type_name() const override { return "bookmark"; }
  absl::StatusOr<std::string> SaveState() const override { return page; }
  absl::Status CheckState(absl::string_view state) const override {
    return state == "torn" ? absl::InvalidArgumentError("no such page") : absl::OkStatus();
  }
  absl::Status RestoreState(absl::string_view state) override {
    page = std::string(state);
    return absl::OkStatus();
  }

  std::string page;
};

Value OnGroup(const Tensor& array, absl::string_view spec, absl::string_view mesh,
              const std::shared_ptr<Group>& group, const std::vector<int>& ranks = {}) {
  const Mesh spanning = MeshOnGroup(ParseMesh(mesh).value(), group, ranks).value();
  return Value(PackArray(array, ParseLayout(spec, spanning).value()).value());
}

std::vector<int32_t> Gathered(const Value& leaf) {
  return ValuesOf<int32_t>(ToArray(Scope(), *leaf.object<DTensor>()).value());
}

TEST(Restore, ChangesNothingUnlessEveryLeafAgrees) {
  const std::string path = FreshPath("state");
  const auto weights = Variable::FromTensor(Scope(), Counting({3})).value();
  const auto bookmark = std::make_shared<Bookmark>("torn");
  const Value state = Value::Dict({{"a", Value(weights)}, {"z", Value(bookmark)}});
  SW_ASSERT_OK(Save(Scope(), path, state));
  SW_ASSERT_OK(weights->Write(Scope(), {OpCode::kAssign, std::nullopt, Counting({3}, 7)}));
  SW_EXPECT_ERROR(Restore(Scope(), path, state), kInvalidArgument, "'z': no such page");
  EXPECT_EQ(ValuesOf<int32_t>(weights->Read(Scope()).value()), std::vector<int32_t>({7, 8, 9}));
}

TEST(Group, SavesOnSomeRanksAndRestoresOnOthers) {
  const std::string path = FreshPath("state");
  const Tensor array = Counting({6, 12});
  RunOnThreadGroup(4, [&](const std::shared_ptr<Group>& group) {
    const std::string page = absl::StrCat("page ", 5 * group->rank());
    const auto bookmark = std::make_shared<Bookmark>(page);
    const auto state = [&](const Value& w, int64_t step) {
      return Value::Dict({{"w", w}, {"step", Value::Int(step)}, {"at", Value(bookmark)}});
    };
    SW_ASSERT_OK(Save(Scope(), path, state(OnGroup(array, "x,y", "x=2,y=2", group, {3, 1}), 9)));
    bookmark->page = "";
    const Value model = OnGroup(Counting({6, 12}, 50), "-,x@1:1:1~ceil", "x=3", group, {0, 1, 2});
    SW_ASSERT_OK_AND_ASSIGN(const Value restored, Restore(Scope(), path, state(model, 0)));
    EXPECT_EQ(Gathered(*restored.Find("w")), ValuesOf<int32_t>(array));
    EXPECT_EQ(restored.Find("step")->int_value(), 9);
    EXPECT_EQ(bookmark->page, page);
  });
  SW_ASSERT_OK_AND_ASSIGN(const Checkpoint checkpoint, OpenCheckpoint(path));
  SW_EXPECT_OK(VerifyCheckpoint(checkpoint));
  EXPECT_EQ(checkpoint.Read("w")->bytes(), array.bytes());
  const Value alone = Value::Dict({{"at", Value(std::make_shared<Bookmark>(""))}});
  SW_EXPECT_ERROR(Restore(Scope(), path, alone), kFailedPrecondition, "each of 4 ranks");
}

TEST(Group, AllRanksFailOrNoneDoes) {
  const std::string path = FreshPath("state");
  RunOnThreadGroup(2, [&](const std::shared_ptr<Group>& group) {
    const int rank = group->rank();
    const Value w = OnGroup(Counting({4}), "x", "x=2", group);
    SW_EXPECT_ERROR(Save(Scope(), path, Value::Tuple({w, Value::Int(rank)})), kInvalidArgument,
                    "'1' differs between ranks");
    SW_EXPECT_ERROR(Save(Scope(), path, Value::Dict({{rank == 0 ? "a" : "b", w}})),
                    kInvalidArgument, "'b'");
    SW_EXPECT_ERROR(Save(Scope(), path, Value::Tuple({w, rank == 0 ? w : Value::Opaque("?")})),
                    kInvalidArgument, "a checkpoint holds");
    SW_EXPECT_ERROR(Save(Scope(), path + ".npz", w), kInvalidArgument, "save to a folder");
    EXPECT_EQ(KindOfPath(path), PathKind::kMissing);

    SW_ASSERT_OK(Save(Scope(), path, w));
    if (rank == 0) FlipByte(JoinPath(path, "shard-00002-of-00002.safetensors"), 1);
    SW_ASSERT_OK(group->Agree("wait for the damage"));
    SW_EXPECT_ERROR(Restore(Scope(), path, w), kDataLoss, "shard-00002-of-00002.safetensors");
  });
}

TEST(ReadDTensor, ReadsOnlyTheBlocksOfLocalShards) {
  const std::string path = FreshPath("state");
  constexpr int64_t kRow = 1 << 18;  // One block.
  SW_ASSERT_OK(Save(Scope(), path, Value(Counting({2, kRow}))));
  FlipByte(JoinPath(path, "shard-00001-of-00001.safetensors"), 1);
  SW_ASSERT_OK_AND_ASSIGN(const Checkpoint checkpoint, OpenCheckpoint(path));
  const auto read_row = [&](int64_t row) {
    MeshOptions options;
    options.dims = {{"x", 2}};
    options.local_ids = {row};
    options.local_devices = {"CPU:0"};
    const Layout layout = ParseLayout("x,-", Mesh::FromOptions(options).value()).value();
    return ReadDTensor(checkpoint, "value", layout);
  };
  SW_ASSERT_OK_AND_ASSIGN(const auto first, read_row(0));
  EXPECT_TRUE(first->Component(Scope(), 0)->bytes() == Counting({kRow}).bytes());
  SW_EXPECT_ERROR(read_row(1), kDataLoss, "block 1 of 'value'");
}

}  // namespace

}  // namespace shardwise
