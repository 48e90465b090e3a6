#include <utility>

#include "cc/base/status.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/checkpoint/prepared_save.h"
#include "cc/context/frame.h"

namespace shardwise {
namespace {

BackgroundSaves& SavesOfProcess() {
  static auto* const saves = new BackgroundSaves();
  return *saves;
}

}  // namespace

absl::Status WaitForSaves() { return SavesOfProcess().Drain(); }

absl::Status Save(const Scope& scope, const std::string& path, const Value& state,
                  const SaveOptions& options) {
  SW_ASSIGN_OR_RETURN(const auto save,
                      PreparedSave::Create(scope, path, state, options, PreparedSave::Writing::kNow,
                                           nullptr, WaitForSaves()));
  return save->Write();
}

absl::StatusOr<std::shared_ptr<Saving>> StartSave(const Scope& scope, const std::string& path,
                                                  const Value& state, const SaveOptions& options) {
  // A second thread's collectives would mix with the program's own. And nobody would wait for the
  // save of a scheduled function that has returned.
  if (IsOnGroup(state) || CurrentFrame(scope) != nullptr) {
    SW_RETURN_IF_ERROR(Save(scope, path, state, options));
    return Saving::Succeeded();
  }
  SW_ASSIGN_OR_RETURN(std::shared_ptr<PreparedSave> save,
                      PreparedSave::Create(scope, path, state, options,
                                           PreparedSave::Writing::kLater, nullptr, WaitForSaves()));
  return SavesOfProcess().Start(path, [save = std::move(save)] { return save->Write(); });
}

}  // namespace shardwise
