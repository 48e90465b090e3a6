#include "cc/coordinator/home.h"

#include <algorithm>
#include <optional>

#include "cc/base/status.h"

namespace shardwise::coordinator {

std::vector<Storage::Pending> Home::Start(absl::Span<const Part> parts) {
  return StartAs(Catalog::User::kAnyone, parts);
}

std::vector<Storage::Pending> Home::StartAs(Catalog::User user,
                                            absl::Span<const Part> parts) const {
  std::vector<OwnOperations::Part> packed;
  std::vector<LeasePtr> leases;
  for (const auto& [storage, given] : parts) {
    if (storage->home() == nullptr) {
      return remote::Resolved(
          parts,
          FailedPrecondition(
              "a shard of this variable can be used only within a scheduled function's scope"));
    }
    Operation operation = *given;
    operation.read_back = false;
    absl::StatusOr<remote::Packed> body = remote::PackOperation(operation);
    if (!body.ok()) return remote::Resolved(parts, body.status());
    packed.push_back({storage->id().number, *std::move(body)});
    leases.push_back(HomeOf(*storage).lease());
  }
  const Operation& first = *parts[0].operation;
  const bool writes = first.writes();
  std::optional<OwnOperations::Part> read_back;
  if (writes && first.read_back) {
    absl::StatusOr<remote::Packed> read = remote::PackOperation({});
    if (!read.ok()) return remote::Resolved(parts, read.status());
    read_back = {packed[0].shard, *std::move(read)};
  }

  std::vector<Storage::Pending> started;
  std::vector<OnReply> on_replies(writes ? 1 : parts.size());
  for (size_t i = 0; i < on_replies.size(); ++i) {
    Reply reply = Expect(writes ? leases : std::vector{leases[i]}, writes, on_replies[i]);
    started.emplace_back([reply = std::move(reply)] { return remote::ToOpResult(reply()); });
  }
  Core& core = *core_;
  Core::Section section(core);
  const Checkpointer& checkpointer = core.checkpointer();
  absl::Status usable = section.Await([&] { return !writes || !checkpointer.holds_this_thread(); });
  usable.Update(section.ended());
  if (!usable.ok()) return remote::Resolved(parts, usable);
  OwnOperations& own = core.own_operations();
  if (writes) {
    own.Write(std::move(packed), std::move(read_back), user, std::move(on_replies[0]));
    return started;
  }
  for (size_t i = 0; i < packed.size(); ++i) {
    own.Read(std::move(packed[i]), user, std::move(on_replies[i]));
  }
  return started;
}

Home::Reply Home::Create(const absl::StatusOr<remote::Packed>& recipe) const {
  OnReply on_reply;
  Reply reply = Expect({}, /*writes=*/false, on_reply);
  Core& core = *core_;
  const Core::Section section(core);
  absl::Status usable = section.ended();
  usable.Update(recipe.status());
  for (const Peer* server : core.catalog().shard(lease_->id()).current) {
    if (needs_1_1_ && !server->knows_1_1()) usable.Update(server->TooOld());
  }
  usable.ok() ? core.catalog().Create(lease_->id(), *recipe, std::move(on_reply))
              : on_reply(usable);
  return reply;
}

Home::Reply Home::CreateBlank() const {
  Core& core = *core_;
  remote::Packed blank;
  {
    const Core::ReadSection section(core);
    blank = core.catalog().shard(lease_->id()).blank;
  }
  return Create(std::move(blank));
}

Home::Reply Home::Expect(std::vector<LeasePtr> leases, bool writes, OnReply& on_reply) const {
  const auto reply = std::make_shared<std::optional<absl::StatusOr<remote::Packed>>>();
  on_reply = [reply, leases = std::move(leases)](const auto& result) { *reply = result; };
  return [core = core_, reply, writes]() -> absl::StatusOr<remote::Packed> {
    Core::Section waiting(*core);
    const absl::Status waited = waiting.Await([&] { return reply->has_value(); });
    SW_RETURN_IF_ERROR(writes ? Annotate(waited, "the write may still land") : waited);
    return **reply;
  };
}

std::vector<std::shared_ptr<remote::RemoteStorage>> HomeStoragesOf(const Value& leaf) {
  auto storages = remote::RemoteStoragesOf(leaf);
  const auto homeless = [](const auto& storage) { return storage->home() == nullptr; };
  if (!storages.ok() || std::any_of(storages->begin(), storages->end(), homeless)) return {};
  return *std::move(storages);
}

const Home& HomeOf(const remote::RemoteStorage& storage) {
  return static_cast<const Home&>(*storage.home());
}

}  // namespace shardwise::coordinator
