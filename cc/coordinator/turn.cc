#include "cc/coordinator/turn.h"

#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/remote/transfer.h"

namespace shardwise::coordinator {

absl::Status Turn::Take(absl::FunctionRef<void(Checkpointer&)> begin) {
  Core::Section section(core_);
  Checkpointer& checkpointer = core_.checkpointer();
  SW_RETURN_IF_ERROR(
      section.Await([&] { return checkpointer.phase() == Checkpointer::Phase::kIdle; }));
  begin(checkpointer);
  taken_ = true;
  return absl::OkStatus();
}

Turn::~Turn() {
  if (!taken_) return;
  const Core::Section section(core_);
  core_.checkpointer().End();
  core_.RequestRepair();
}

absl::Status RepeatIfCopiesAreLost(Core& core, absl::FunctionRef<absl::Status()> work) {
  const auto losses = [&] {
    const Core::ReadSection section(core);
    return core.catalog().copies_lost();
  };
  while (true) {
    const int64_t before = losses();
    absl::Status status = work();
    if (!absl::IsUnavailable(status) || losses() == before) return status;
  }
}

absl::Status HoldCommitsIfNoRoom(absl::FunctionRef<absl::Status(bool hold)> save) {
  absl::Status saved = save(/*hold=*/false);
  return absl::StrContains(saved.message(), remote::kNoRoomForSnapshot) ? save(/*hold=*/true)
                                                                        : saved;
}

}  // namespace shardwise::coordinator
