#include "cc/coordinator/server_variable.h"

#include <algorithm>
#include <optional>
#include <string>

#include "cc/base/status.h"
#include "cc/coordinator/core.h"
#include "cc/data/numpy.h"
#include "cc/device/slice.h"
#include "cc/values/scopes.h"
#include "cc/values/sharded_variable.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace coordinator {
namespace {

constexpr int64_t kMaxShards = 4096;
// A first value is sent in pieces of about this size, which is all that a server has to stage.
constexpr int64_t kUploadBytes = int64_t{4} << 20;

struct Shard {
  remote::ShardRecipe recipe;
  std::shared_ptr<remote::RemoteStorage> storage;
};

absl::StatusOr<Layout> RowLayout(const Shape& shape, int64_t shards) {
  if (shape.empty()) return InvalidArgument("a scalar cannot be sharded");
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"shards", shards}}));
  std::vector<AxisLayout> axes(shape.size());
  axes[0].dims = {"shards"};
  axes[0].split = SplitRule::kBalanced;
  return Layout::Create(std::move(axes), std::move(mesh));
}

// Gives each shard a server: the shards go round the servers, the emptiest first.
absl::Status Place(const std::shared_ptr<ClusterCoordinator>& owner, const std::string& wanted,
                   std::vector<Shard>& shards) {
  Core& core = owner->core();
  Core::Section section(core);
  std::vector<Peer*> servers;
  for (const auto& server : core.membership().servers()) {
    if (server->member() && (wanted.empty() || server->name() == wanted)) {
      servers.push_back(server.get());
    }
  }
  if (servers.empty()) {
    return wanted.empty() ? FailedPrecondition("the cluster has no parameter server; start one")
                          : InvalidArgument("the cluster has no parameter server '", wanted, "'");
  }
  SW_RETURN_IF_ERROR(core.ended());
  core.Sweep();  // Variables that were just dropped make room for this one.
  core.catalog().SortEmptiestFirst(servers);
  servers.resize(std::min(servers.size(), shards.size()));
  for (const Peer* server : servers) {
    SW_RETURN_IF_ERROR(section.Await([&] { return server->up() || server->absent(); }));
    SW_RETURN_IF_ERROR(core.ended());
    if (server->gone()) return server->Unavailable();
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    Peer& server = *servers[i % servers.size()];
    const TensorSpec spec{shards[i].recipe.whole.dtype, shards[i].recipe.extents};
    const LeasePtr lease = core.ids().NewLease();
    core.catalog().Add(lease->id(), server, NumElements(spec.shape) * DTypeSize(spec.dtype));
    shards[i].storage = std::make_shared<remote::RemoteStorage>(
        remote::VariableId{core.session(), lease->id(), server.name()}, spec,
        absl::StrCat("/job:ps/replica:0/task:", server.index(), "/device:CPU:0"),
        std::make_shared<Home>(owner, lease));
  }
  return absl::OkStatus();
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
  const auto& [whole, offset, extents, initializer] = shard.recipe;
  const Home& home = HomeOf(*shard.storage);
  SW_RETURN_IF_ERROR(home.Create({whole, offset, extents, Initializer()})().status());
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
absl::Status Initialize(const Scope& scope, const std::vector<Shard>& shards) {
  const Initializer& initializer = shards[0].recipe.initializer;
  const std::shared_ptr<Function> function = initializer.function();
  const bool here = initializer.array() != nullptr || (function != nullptr && function->has_body());
  std::vector<Home::Reply> replies;
  for (const Shard& shard : shards) {
    replies.push_back(here ? nullptr : HomeOf(*shard.storage).Create(shard.recipe));
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    const absl::Status there = here ? absl::NotFoundError("") : replies[i]().status();
    SW_RETURN_IF_ERROR(absl::IsNotFound(there) ? Upload(scope, shards[i]) : there);
  }
  return absl::OkStatus();
}

}  // namespace

Storage::Pending Home::Start(absl::Span<const Part> parts) {
  return StartAs(Catalog::User::kAnyone, parts);
}

Storage::Pending Home::StartAs(Catalog::User user, absl::Span<const Part> parts) const {
  std::vector<OwnOperations::Part> packed;
  std::vector<LeasePtr> leases;
  for (const auto& [storage, operation] : parts) {
    if (storage->home() == nullptr) {
      return remote::Resolved(FailedPrecondition(
          "a shard of this variable can be used only within a scheduled function's scope"));
    }
    absl::StatusOr<remote::Packed> body =
        remote::PackOperation({operation->code, operation->indices, operation->value});
    if (!body.ok()) return remote::Resolved(body.status());
    packed.push_back({storage->id().number, *std::move(body)});
    leases.push_back(HomeOf(*storage).lease());
  }
  const Operation& first = *parts[0].operation;
  std::optional<OwnOperations::Part> read_back;
  if (first.writes() && first.read_back) {
    absl::StatusOr<remote::Packed> read = remote::PackOperation({});
    if (!read.ok()) return remote::Resolved(read.status());
    read_back = {packed[0].shard, *std::move(read)};
  }
  Core& core = owner_->core();
  const auto send = [&](OnReply on_reply) {
    core.AssumeLocked();
    OwnOperations& own = core.own_operations();
    first.writes() ? own.Write(std::move(packed), std::move(read_back), user, std::move(on_reply))
                   : own.Read(std::move(packed[0]), user, std::move(on_reply));
  };
  return [reply = Request(std::move(leases), first.writes(), send)] {
    return remote::ToOpResult(reply());
  };
}

Home::Reply Home::Create(const remote::ShardRecipe& recipe) const {
  absl::StatusOr<remote::Packed> body = remote::PackShardRecipe(recipe);
  Core& core = owner_->core();
  return Request({}, /*writes=*/false, [&](OnReply on_reply) {
    if (!body.ok()) return on_reply(body);
    core.AssumeLocked();
    core.catalog().Create(lease_->id(), *std::move(body), std::move(on_reply));
  });
}

Home::Reply Home::Request(std::vector<LeasePtr> leases, bool writes,
                          absl::FunctionRef<void(OnReply)> send) const {
  const auto reply = std::make_shared<std::optional<absl::StatusOr<remote::Packed>>>();
  const Core::Section section(owner_->core());
  if (absl::Status ended = section.ended(); !ended.ok()) {
    *reply = std::move(ended);
  } else {
    send([reply, leases = std::move(leases)](const auto& result) { *reply = result; });
  }
  return [owner = owner_, reply, writes]() -> absl::StatusOr<remote::Packed> {
    Core::Section waiting(owner->core());
    const absl::Status waited = waiting.Await([&] { return reply->has_value(); });
    SW_RETURN_IF_ERROR(writes ? Annotate(waited, "the write may still land") : waited);
    return **reply;
  };
}

std::vector<std::shared_ptr<remote::RemoteStorage>> HomeStoragesOf(const Value& leaf) {
  const auto variable = leaf.object<AbstractVariable>();
  if (variable == nullptr) return {};
  auto storages = remote::RemoteStoragesOf(*variable);
  const auto homeless = [](const auto& storage) { return storage->home() == nullptr; };
  if (!storages.ok() || std::any_of(storages->begin(), storages->end(), homeless)) return {};
  return *std::move(storages);
}

const Home& HomeOf(const remote::RemoteStorage& storage) {
  return static_cast<const Home&>(*storage.home());
}

}  // namespace coordinator

absl::StatusOr<std::shared_ptr<AbstractVariable>> ClusterCoordinator::CreateVariable(
    const Scope& scope, DType dtype, const Shape& shape, const Initializer& initializer,
    const PlacementOptions& options) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  SW_RETURN_IF_ERROR(CheckedByteSize(shape, DTypeSize(dtype)).status());
  SW_RETURN_IF_ERROR(initializer.Check(dtype, shape));
  if (options.shards < 0 || options.shards > coordinator::kMaxShards) {
    return InvalidArgument("shards must be from 1 to ", coordinator::kMaxShards, ", not ",
                           options.shards);
  }
  SW_ASSIGN_OR_RETURN(const Layout layout, options.shards == 0
                                               ? Layout::Whole()
                                               : coordinator::RowLayout(shape, options.shards));
  std::vector<coordinator::Shard> shards;
  Shape offset(shape.size(), 0);
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    SW_ASSIGN_OR_RETURN(const Shape extents, layout.LocalShape(shape, position));
    shards.push_back({{{dtype, shape}, offset, extents, initializer}, nullptr});
    if (!shape.empty()) offset[0] += extents[0];
  }
  SW_RETURN_IF_ERROR(coordinator::Place(shared_from_this(), options.server, shards));
  SW_RETURN_IF_ERROR(coordinator::Initialize(scope, shards));

  VariableOptions variable_options;
  if (!options.name.empty()) variable_options.name = options.name;
  std::vector<std::shared_ptr<Variable>> components;
  components.reserve(shards.size());
  for (const coordinator::Shard& shard : shards) {
    components.push_back(Variable::FromStorage(shard.storage, variable_options));
  }
  if (options.shards == 0) return components[0];
  return ShardedVariable::FromComponents(layout, dtype, shape, std::move(components),
                                         variable_options);
}

}  // namespace shardwise
