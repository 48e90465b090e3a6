// Creating variables and tables on parameter servers.

#include <algorithm>
#include <optional>
#include <string>

#include "cc/base/status.h"
#include "cc/coordinator/core.h"
#include "cc/coordinator/home.h"
#include "cc/data/numpy.h"
#include "cc/device/slice.h"
#include "cc/optim/state.h"
#include "cc/values/scopes.h"
#include "cc/values/sharded_variable.h"
#include "cc/values/variable.h"

namespace shardwise {
namespace coordinator {
namespace {

constexpr int64_t kMaxShards = 4096;
// A first value is sent in pieces of about this size, which is all that a server has to stage.
constexpr int64_t kUploadBytes = int64_t{4} << 20;

// What a shard needs a server for.
struct Need {
  TensorSpec spec;  // A table's has no rows.
  std::optional<Optimizer> optimizer;
  Home::Blank blank;
};

// Of a variable.
struct Shard {
  remote::ShardRecipe recipe;
  std::shared_ptr<remote::RemoteStorage> storage;
};

using Storages = std::vector<std::shared_ptr<remote::RemoteStorage>>;

absl::Status CheckShardCount(int64_t shards) {
  if (shards >= 0 && shards <= kMaxShards) return absl::OkStatus();
  return InvalidArgument("shards must be from 1 to ", kMaxShards, ", not ", shards);
}

int64_t CountServers(Core& core) {
  const Core::ReadSection section(core);
  const Peers& servers = core.membership().servers();
  return std::count_if(servers.begin(), servers.end(), [](auto& one) { return one->member(); });
}

absl::StatusOr<Layout> RowLayout(const Shape& shape, int64_t shards) {
  if (shape.empty()) return InvalidArgument("a scalar cannot be sharded");
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"shards", shards}}));
  std::vector<AxisLayout> axes(shape.size());
  axes[0].dims = {"shards"};
  axes[0].split = SplitRule::kBalanced;
  return Layout::Create(std::move(axes), std::move(mesh));
}

int64_t BytesOf(const Need& shard) {
  // No server has this much, and the sum must not overflow before it says so.
  const auto bytes = [](const TensorSpec& spec) {
    return std::min(NumElements(spec.shape) * DTypeSize(spec.dtype), int64_t{1} << 48);
  };
  int64_t total = bytes(shard.spec);
  if (!shard.optimizer) return total;
  for (const StateArray& array : DescribeState(*shard.optimizer, shard.spec)) {
    total += bytes(array.spec);
  }
  return total;
}

// Gives each shard a server: the shards go round the servers, the emptiest first. `table` is the
// name of the table that they make up, if they do.
absl::StatusOr<Storages> Place(const std::shared_ptr<ClusterCoordinator>& owner,
                               const std::string& wanted, const std::vector<Need>& shards,
                               const std::string* table = nullptr) {
  Storages storages;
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
    const auto& [spec, optimizer, blank] = shards[i];
    const LeasePtr lease = core.ids().NewLease();
    core.catalog().Add(lease->id(), server, BytesOf(shards[i]));
    storages.push_back(std::make_shared<remote::RemoteStorage>(
        remote::VariableId{core.session(), lease->id(), server.name()}, spec,
        absl::StrCat("/job:ps/replica:0/task:", server.index(), "/device:CPU:0"), optimizer,
        std::make_shared<Home>(owner, lease, blank)));
    if (table != nullptr) core.catalog().AddToTable(lease->id(), storages[0]->id().number, *table);
  }
  return storages;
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
absl::Status Initialize(const Scope& scope, const std::vector<Shard>& shards) {
  const Initializer& initializer = shards[0].recipe.initializer;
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

}  // namespace

}  // namespace coordinator

absl::StatusOr<std::shared_ptr<AbstractVariable>> ClusterCoordinator::CreateVariable(
    const Scope& scope, DType dtype, const Shape& shape, const Initializer& initializer,
    const PlacementOptions& options) {
  SW_RETURN_IF_ERROR(CheckVariableCreation(scope));
  SW_RETURN_IF_ERROR(CheckedByteSize(shape, DTypeSize(dtype)).status());
  SW_RETURN_IF_ERROR(initializer.Check(dtype, shape));
  SW_RETURN_IF_ERROR(coordinator::CheckShardCount(options.shards));
  const std::optional<Optimizer>& optimizer = options.optimizer;
  if (optimizer) SW_RETURN_IF_ERROR(CheckTrainable(dtype));
  SW_ASSIGN_OR_RETURN(const Layout layout, options.shards == 0
                                               ? Layout::Whole()
                                               : coordinator::RowLayout(shape, options.shards));
  std::vector<coordinator::Shard> shards;
  std::vector<coordinator::Need> needs;
  const Shape origin(shape.size(), 0);
  Shape offset = origin;
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    SW_ASSIGN_OR_RETURN(const Shape extents, layout.LocalShape(shape, position));
    shards.push_back({{{dtype, shape}, offset, extents, initializer, optimizer}, nullptr});
    SW_ASSIGN_OR_RETURN(
        remote::Packed zeros,
        remote::PackShardRecipe({{dtype, extents}, origin, extents, {}, optimizer}));
    needs.push_back({{dtype, extents}, optimizer, {std::move(zeros), optimizer.has_value()}});
    if (!shape.empty()) offset[0] += extents[0];
  }
  SW_ASSIGN_OR_RETURN(const auto storages,
                      coordinator::Place(shared_from_this(), options.server, needs));
  for (size_t i = 0; i < shards.size(); ++i) shards[i].storage = storages[i];
  SW_RETURN_IF_ERROR(coordinator::Initialize(scope, shards));

  VariableOptions variable_options;
  variable_options.optimizer = optimizer;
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

absl::StatusOr<std::shared_ptr<Table>> ClusterCoordinator::CreateTable(TableOptions options,
                                                                       int64_t shards) {
  SW_RETURN_IF_ERROR(coordinator::CheckShardCount(shards));
  if (shards == 0) shards = std::max<int64_t>(coordinator::CountServers(*core_), 1);
  SW_ASSIGN_OR_RETURN(options, TableOptions::Complete(std::move(options), shards));
  SW_ASSIGN_OR_RETURN(remote::Packed recipe, remote::PackTableRecipe(options.ForShard(shards)));
  const std::vector<coordinator::Need> needs(
      shards, {{options.dtype, {0, options.dim}}, std::nullopt, {std::move(recipe), true}});
  SW_ASSIGN_OR_RETURN(const auto storages,
                      coordinator::Place(shared_from_this(), "", needs, &options.name));
  std::vector<coordinator::Home::Reply> replies;
  for (const auto& storage : storages)
    replies.push_back(coordinator::HomeOf(*storage).CreateBlank());
  for (const auto& reply : replies) SW_RETURN_IF_ERROR(reply().status());
  return Table::FromShards(std::move(options), {storages.begin(), storages.end()});
}

}  // namespace shardwise
