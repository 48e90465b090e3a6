#include "cc/coordinator/objects.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/coordinator/home.h"
#include "cc/optim/state.h"
#include "cc/table/table.h"
#include "cc/values/sharded_variable.h"
#include "cc/values/variable.h"

namespace shardwise::coordinator {
namespace {

absl::StatusOr<Layout> LayoutOf(const ObjectSpec& variable) {
  if (variable.shards == 0) return Layout::Whole();
  if (variable.spec.shape.empty()) return InvalidArgument("a scalar cannot be sharded");
  SW_ASSIGN_OR_RETURN(Mesh mesh, Mesh::Create({{"shards", variable.shards}}));
  std::vector<AxisLayout> axes(variable.spec.shape.size());
  axes[0].dims = {"shards"};
  axes[0].split = SplitRule::kBalanced;
  return Layout::Create(std::move(axes), std::move(mesh));
}

int64_t BytesOf(const TensorSpec& shard, const std::optional<Optimizer>& optimizer) {
  // No server has this much, and the sum must not overflow before it says so.
  const auto bytes = [](const TensorSpec& spec) {
    return std::min(NumElements(spec.shape) * DTypeSize(spec.dtype), int64_t{1} << 48);
  };
  int64_t total = bytes(shard);
  if (!optimizer) return total;
  for (const StateArray& array : DescribeState(*optimizer, shard)) total += bytes(array.spec);
  return total;
}

// With copies or a job, a server that is down is passed over. These are the rest, the emptiest
// first.
absl::StatusOr<std::vector<Peer*>> ServersThatAreUp(Core& core, Core::Section& section) {
  core.AssumeLocked();
  const Peers& all = core.membership().servers();
  const bool awaits_all = core.job().resumed() != Resumed::kFromServers;
  SW_RETURN_IF_ERROR(section.Await([&] {
    const auto is_up = [](const auto& server) { return server->up(); };
    const bool any_up = std::any_of(all.begin(), all.end(), is_up);
    return std::none_of(all.begin(), all.end(), [&](const auto& server) {
      return !server->up() && !server->absent() &&
             (!any_up || (awaits_all && !server->was_ever_up()));
    });
  }));
  SW_RETURN_IF_ERROR(core.ended());
  std::vector<Peer*> servers;
  absl::Status down;
  for (const auto& server : all) {
    if (server->member() && server->refuses() && !server->was_ever_up()) return server->Refusal();
    if (server->up()) servers.push_back(server.get());
    if (!server->up() && server->member()) down.Update(server->Unavailable());
  }
  if (servers.empty()) SW_RETURN_IF_ERROR(down);
  return servers;
}

}  // namespace

absl::StatusOr<std::vector<ShardSpec>> ShardsOf(const ObjectSpec& object) {
  const DType dtype = object.spec.dtype;
  const Shape& shape = object.spec.shape;
  if (object.table) {
    SW_ASSIGN_OR_RETURN(remote::Packed blank,
                        remote::PackTableRecipe(object.table->ForShard(object.shards)));
    const ShardSpec each{{dtype, {0, shape[0]}}, {}, std::move(blank), 0};
    return std::vector<ShardSpec>(object.shards, each);
  }
  SW_ASSIGN_OR_RETURN(const Layout layout, LayoutOf(object));
  std::vector<ShardSpec> shards;
  const Shape origin(shape.size(), 0);
  Shape offset = origin;
  for (int64_t position = 0; position < layout.num_positions(); ++position) {
    SW_ASSIGN_OR_RETURN(const Shape extents, layout.LocalShape(shape, position));
    const TensorSpec spec{dtype, extents};
    SW_ASSIGN_OR_RETURN(remote::Packed zeros,
                        remote::PackShardRecipe({spec, origin, extents, {}, object.optimizer}));
    shards.push_back({spec, offset, std::move(zeros), BytesOf(spec, object.optimizer)});
    if (!shape.empty()) offset[0] += extents[0];
  }
  return shards;
}

int64_t CountServers(Core& core) {
  const Core::ReadSection section(core);
  const Peers& servers = core.membership().servers();
  return std::count_if(servers.begin(), servers.end(), [](auto& one) { return one->member(); });
}

absl::StatusOr<PlacedObject> Place(Core& core, const ObjectSpec& object,
                                   const PlaceOptions& options) {
  SW_ASSIGN_OR_RETURN(std::vector<ShardSpec> shards, ShardsOf(object));
  for (ShardSpec& shard : shards) shard.bytes = std::max(shard.bytes, options.shard_bytes);
  Core::Section section(core);
  std::vector<Peer*> servers;
  if (core.options().has_copies_or_job()) {
    SW_ASSIGN_OR_RETURN(servers, ServersThatAreUp(core, section));
  } else {
    for (const auto& server : core.membership().servers()) {
      if (server->member()) servers.push_back(server.get());
    }
  }
  const auto staying_end = std::stable_partition(
      servers.begin(), servers.end(),
      [&placer = core.placer()](const Peer* server) { return !placer.is_draining(*server); });
  if (staying_end != servers.begin()) servers.erase(staying_end, servers.end());
  core.Sweep();  // Variables that were just dropped make room for this one.
  core.catalog().SortEmptiestFirst(servers);

  std::vector<Peer*> firsts = servers;
  if (!options.server.empty()) {
    firsts = {core.membership().Find(rpc::Role::kParameterServer, options.server)};
    if (firsts[0] == nullptr || !firsts[0]->member()) {
      return InvalidArgument("the cluster has no parameter server '", options.server, "'");
    }
  }
  if (firsts.empty()) return FailedPrecondition("the cluster has no parameter server; start one");
  SW_RETURN_IF_ERROR(core.ended());
  firsts.resize(std::min(firsts.size(), shards.size()));
  for (const Peer* server : firsts) {
    SW_RETURN_IF_ERROR(section.Await([&] { return server->up() || server->absent(); }));
    SW_RETURN_IF_ERROR(core.ended());
    if (server->gone()) return server->Unavailable();
  }
  if (options.one_copy) servers.clear();
  PlacedObject placed{object, {}};
  for (size_t i = 0; i < shards.size(); ++i) {
    placed.shards.push_back(core.ids().NewLease());
    AddToCatalog(core, placed, i, shards[i],
                 core.placer().Spread(*firsts[i % firsts.size()], servers, i),
                 /*has_value=*/false);
  }
  return placed;
}

void AddToCatalog(Core& core, const PlacedObject& object, size_t index, const ShardSpec& shard,
                  std::vector<Peer*> servers, bool has_value) {
  core.AssumeLocked();
  const uint64_t id = object.shards[index]->id();
  core.catalog().Add(id, {std::move(servers), shard.bytes, object.spec.name, shard.blank, has_value,
                          object.spec.table.has_value()});
  if (object.spec.table) core.catalog().AddToTable(id, object.shards[0]->id(), object.spec.name);
}

absl::StatusOr<Value> Open(const CorePtr& core, const PlacedObject& object) {
  const ObjectSpec& spec = object.spec;
  SW_ASSIGN_OR_RETURN(const std::vector<ShardSpec> shards, ShardsOf(spec));
  std::vector<std::shared_ptr<Storage>> storages;
  for (size_t i = 0; i < shards.size(); ++i) {
    const LeasePtr& lease = object.shards[i];
    Core& locked = *core;
    const Core::ReadSection section(locked);
    const Peer& server = locked.catalog().server(lease->id());
    storages.push_back(std::make_shared<remote::RemoteStorage>(
        remote::VariableId{core->session(), lease->id(), server.name()}, shards[i].spec,
        absl::StrCat("/job:ps/replica:0/task:", server.index(), "/device:CPU:0"),
        spec.table ? std::nullopt : spec.optimizer,
        std::make_shared<Home>(core, lease, spec.table || spec.optimizer)));
  }
  if (spec.table) return Value(Table::FromShards(*spec.table, std::move(storages)));

  VariableOptions options;
  options.optimizer = spec.optimizer;
  if (!spec.name.empty()) options.name = spec.name;
  std::vector<std::shared_ptr<Variable>> components;
  components.reserve(storages.size());
  for (std::shared_ptr<Storage>& storage : storages) {
    components.push_back(Variable::FromStorage(std::move(storage), options));
  }
  if (spec.shards == 0) return Value(components[0]);
  SW_ASSIGN_OR_RETURN(const Layout layout, LayoutOf(spec));
  SW_ASSIGN_OR_RETURN(auto sharded,
                      ShardedVariable::FromComponents(layout, spec.spec.dtype, spec.spec.shape,
                                                      std::move(components), options));
  return Value(std::move(sharded));
}

absl::Status CreateBlank(const Value& object) {
  std::vector<Home::Reply> replies;
  for (const auto& storage : HomeStoragesOf(object))
    replies.push_back(HomeOf(*storage).CreateBlank());
  for (const Home::Reply& reply : replies) SW_RETURN_IF_ERROR(reply().status());
  return absl::OkStatus();
}

}  // namespace shardwise::coordinator
