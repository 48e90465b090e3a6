// Creating variables and tables on parameter servers, or attaching to those that a job has.

#include <algorithm>
#include <optional>
#include <string>

#include "cc/base/status.h"
#include "cc/coordinator/coordinator.h"
#include "cc/coordinator/home.h"
#include "cc/coordinator/job.h"
#include "cc/coordinator/objects.h"
#include "cc/data/numpy.h"
#include "cc/device/slice.h"
#include "cc/optim/state.h"
#include "cc/values/scopes.h"

namespace shardwise {
namespace coordinator {
namespace {

// A first value is sent in pieces of about this size, which is all that a server has to stage.
constexpr int64_t kUploadBytes = int64_t{4} << 20;

// Of a variable.
struct Shard {
  remote::ShardRecipe recipe;
  std::shared_ptr<remote::RemoteStorage> storage;
};

absl::Status CheckShardCount(int64_t shards) {
  if (shards >= 0 && shards <= kMaxShards) return absl::OkStatus();
  return InvalidArgument("shards must be from 1 to ", kMaxShards, ", not ", shards);
}

// Writes `rows` to the shard, from its row `first` on.
absl::Status SendRows(Storage& shard, const Tensor& rows, int64_t first) {
  if (rows.rank() == 0) return shard.Run(Scope(), {OpCode::kAssign, std::nullopt, rows}).status();
  const int64_t count = rows.shape()[0];
  const int64_t step = std::max<int64_t>(kUploadBytes / (rows.num_bytes() / count), 1);
  for (int64_t row = 0; row < count; row += step) {
    const Tensor piece = rows.Rows(row, std::min(step, count - row));
    Shape start(piece.rank(), 0);
    start[0] = first + row;
    SW_RETURN_IF_ERROR(
        shard.Run(Scope(), {OpCode::kSliceAssign, BoxIndices(start, piece.shape()), piece})
            .status());
  }
  return absl::OkStatus();
}

// Makes the shard's value here, a slice at a time.
absl::Status Upload(const Scope& scope, const Shard& shard) {
  const auto& [whole, offset, extents, initializer, optimizer] = shard.recipe;
  SW_RETURN_IF_ERROR(HomeOf(*shard.storage).CreateBlank()().status());
  if (NumElements(extents) == 0) return absl::OkStatus();
  const int64_t rows = extents.empty() ? 1 : extents[0];
  const int64_t row_bytes = NumElements(extents) / rows * DTypeSize(whole.dtype);
  const int64_t step = (kInitSliceBytes + row_bytes - 1) / row_bytes;
  for (int64_t row = 0; row < rows; row += step) {
    Shape global = offset;
    Shape size = extents;
    if (!extents.empty()) {
      global[0] += row;
      size[0] = std::min(step, rows - row);
    }
    SW_ASSIGN_OR_RETURN(const Tensor slice,
                        initializer.MakeBox(scope, whole.dtype, whole.shape, global, size));
    SW_RETURN_IF_ERROR(SendRows(*shard.storage, slice, row));
  }
  return absl::OkStatus();
}

// The servers follow the recipe themselves, unless it is an array or a function that they lack.
absl::Status Initialize(const Scope& scope, const ObjectSpec& object,
                        const Initializer& initializer, const Value& variable) {
  SW_ASSIGN_OR_RETURN(const std::vector<ShardSpec> specs, ShardsOf(object));
  std::vector<Shard> shards;
  for (auto& storage : HomeStoragesOf(variable)) {
    const ShardSpec& spec = specs[shards.size()];
    shards.push_back({{object.spec, spec.offset, spec.spec.shape, initializer, object.optimizer},
                      std::move(storage)});
  }
  const std::shared_ptr<Function> function = initializer.function();
  const bool here = initializer.array() != nullptr || (function != nullptr && function->has_body());
  std::vector<Home::Reply> replies;
  for (const Shard& shard : shards) {
    replies.push_back(here ? nullptr
                           : HomeOf(*shard.storage).Create(remote::PackShardRecipe(shard.recipe)));
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    const absl::Status there = here ? absl::NotFoundError("") : replies[i]().status();
    SW_RETURN_IF_ERROR(absl::IsNotFound(there) ? Upload(scope, shards[i]) : there);
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> Make(const CorePtr& core, const ObjectSpec& object,
                           const PlaceOptions& options,
                           absl::FunctionRef<absl::Status(const Value&)> initialize) {
  SW_ASSIGN_OR_RETURN(PlacedObject placed, Place(*core, object, options));
  SW_ASSIGN_OR_RETURN(Value made, Open(core, placed));
  SW_RETURN_IF_ERROR(initialize(made));
  Core& locked = *core;
  Core::Section section(locked);
  if (options.one_copy) {
    locked.RequestRepair();
    const Refills& refills = locked.refills();
    SW_RETURN_IF_ERROR(section.Await([&] { return !refills.due && !refills.running; }));
  }
  if (!locked.job().exists()) return made;
  SW_RETURN_IF_ERROR(locked.job().CheckFits(object.name, object.has_parts()));
  locked.job().Add(std::move(placed));
  SW_RETURN_IF_ERROR(AwaitRecord(locked, section));
  return made;
}

absl::StatusOr<Value> MakeOrAttach(const CorePtr& core, const ObjectSpec& object,
                                   const PlaceOptions& options,
                                   absl::FunctionRef<absl::Status(const Value&)> initialize) {
  if (core->options().job.empty()) return Make(core, object, options, initialize);
  if (object.name.empty()) {
    return InvalidArgument(
        "in a job, a variable or table needs a name, by which the next run of the "
        "program finds it");
  }
  NameClaim claim(*core);
  SW_RETURN_IF_ERROR(claim.Take(object.name));
  std::optional<PlacedObject> known;
  {
    Core& locked = *core;
    Core::Section section(locked);
    const auto found = locked.job().objects().find(object.name);
    if (found == locked.job().objects().end()) {
      SW_RETURN_IF_ERROR(locked.job().CheckFits(object.name, object.has_parts()));
    } else {
      known = found->second;
      SW_ASSIGN_OR_RETURN(std::string warning, known->spec.Compare(object));
      if (!warning.empty()) locked.Warn(std::move(warning));
      SW_RETURN_IF_ERROR(AwaitRequestedRecords(locked, section));
    }
  }
  SW_ASSIGN_OR_RETURN(Value made,
                      known ? Open(core, *known) : Make(core, object, options, initialize));
  claim.Keep();
  return made;
}

}  // namespace
}  // namespace coordinator

absl::StatusOr<std::shared_ptr<AbstractVariable>> ClusterCoordinator::CreateVariable(
    const Scope& scope, DType dtype, const Shape& shape, const Initializer& initializer,
    const PlacementOptions& options) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  SW_RETURN_IF_ERROR(CheckedByteSize(shape, DTypeSize(dtype)).status());
  SW_RETURN_IF_ERROR(initializer.Check(dtype, shape));
  SW_RETURN_IF_ERROR(coordinator::CheckShardCount(options.shards));
  if (options.optimizer) SW_RETURN_IF_ERROR(CheckTrainable(dtype));
  const coordinator::ObjectSpec object{
      options.name, {dtype, shape}, options.shards, options.optimizer};
  // A function that two servers call need not give both the same.
  const std::shared_ptr<Function> function = initializer.function();
  const bool one_copy =
      core_->options().replicas > 1 && function != nullptr && !function->has_body();
  SW_ASSIGN_OR_RETURN(const Value made,
                      coordinator::MakeOrAttach(KeptCore(), object, {options.server, one_copy},
                                                [&](const Value& variable) {
                                                  return coordinator::Initialize(
                                                      scope, object, initializer, variable);
                                                }));
  return made.object<AbstractVariable>();
}

absl::StatusOr<std::shared_ptr<Table>> ClusterCoordinator::CreateTable(TableOptions options,
                                                                       int64_t shards) {
  SW_RETURN_IF_ERROR(coordinator::CheckShardCount(shards));
  const bool on_every_server = shards == 0;
  if (on_every_server) shards = std::max<int64_t>(CountServers(*core_), 1);
  if (options.name.empty() && core_->options().job.empty()) options.name = TableOptions().name;
  SW_ASSIGN_OR_RETURN(options, TableOptions::Complete(std::move(options), shards));
  const auto object = coordinator::ObjectSpec::OfTable(std::move(options), shards, on_every_server);
  SW_ASSIGN_OR_RETURN(const Value made,
                      coordinator::MakeOrAttach(KeptCore(), object, {}, coordinator::CreateBlank));
  return made.object<Table>();
}

}  // namespace shardwise
