#include "cc/coordinator/placement.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>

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
  std::vector<ServerPeer*> servers;
  for (const auto& server : core.context.servers) {
    if (server->member() && (wanted.empty() || server->name == wanted))
      servers.push_back(server.get());
  }
  if (servers.empty()) {
    return wanted.empty() ? FailedPrecondition("the cluster has no parameter server; start one")
                          : InvalidArgument("the cluster has no parameter server '", wanted, "'");
  }
  std::stable_sort(servers.begin(), servers.end(), [](const ServerPeer* a, const ServerPeer* b) {
    return std::tuple(a->bytes(), a->shards.size()) < std::tuple(b->bytes(), b->shards.size());
  });
  servers.resize(std::min(servers.size(), shards.size()));
  for (ServerPeer* server : servers) {
    SW_RETURN_IF_ERROR(section.Await([&] { return server->up() || server->absent(); }));
    SW_RETURN_IF_ERROR(core.ended());
    SW_RETURN_IF_ERROR(server->Health());
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    ServerPeer& server = *servers[i % servers.size()];
    const TensorSpec spec{shards[i].recipe.whole.dtype, shards[i].recipe.extents};
    const LeasePtr lease = core.context.NewLease();
    server.shards[lease->id()].bytes = NumElements(spec.shape) * DTypeSize(spec.dtype);
    shards[i].storage = std::make_shared<remote::RemoteStorage>(
        remote::VariableId{core.session(), lease->id(), server.name}, spec,
        absl::StrCat("/job:ps/replica:0/task:", server.index, "/device:CPU:0"),
        std::make_shared<Home>(owner, server, lease));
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
    Shape local(extents.size(), 0);
    Shape global = offset;
    Shape size = extents;
    if (!extents.empty()) {
      local[0] = row;
      global[0] += row;
      size[0] = std::min(step, rows - row);
    }
    SW_ASSIGN_OR_RETURN(Tensor slice,
                        initializer.MakeBox(scope, whole.dtype, whole.shape, global, size));
    const Operation assign{OpCode::kSliceAssign, BoxIndices(local, size), std::move(slice)};
    SW_RETURN_IF_ERROR(shard.storage->Run(Scope(), assign).status());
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

Storage::Pending Home::Start(const remote::VariableId& /*id*/, const Operation& operation) {
  {
    const Core::Glance glance(owner_->core());
    absl::Status usable = owner_->core().ended();
    usable.Update(server_.Health());
    if (!usable.ok()) return remote::Resolved(std::move(usable));
  }
  return StartRegardless(operation);
}

Storage::Pending Home::StartRegardless(const Operation& operation) const {
  return [reply = Send(false, remote::PackOperation(operation))] {
    return remote::ToOpResult(reply());
  };
}

Home::Reply Home::Create(const remote::ShardRecipe& recipe) const {
  return Send(true, remote::PackShardRecipe(recipe));
}

Home::Reply Home::Send(bool create, absl::StatusOr<remote::Packed> body) const {
  const auto reply = std::make_shared<std::optional<absl::StatusOr<remote::Packed>>>();
  const Core::Section section(owner_->core());
  if (!body.ok() || !owner_->core().ended().ok()) {
    *reply = body.ok() ? owner_->core().ended() : body.status();
  } else {
    wire::Request request;
    request.set_kind(create ? wire::Request::CREATE : wire::Request::RUN);
    request.set_variable(lease_->id());
    server_.Send(std::move(request), *std::move(body),
                 [reply, create, &server = server_, id = lease_->id()](const auto& result) {
                   *reply = result;
                   const auto shard = server.shards.find(id);
                   if (create && result.ok() && shard != server.shards.end())
                     shard->second.exists = true;
                 });
  }
  return [owner = owner_, reply]() -> absl::StatusOr<remote::Packed> {
    Core::Section waiting(owner->core());
    SW_RETURN_IF_ERROR(waiting.Await([&] { return reply->has_value(); }));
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
