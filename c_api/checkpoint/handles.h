// What the handles and options of checkpoint.h stand for.

#ifndef SHARDWISE_C_API_CHECKPOINT_HANDLES_H_
#define SHARDWISE_C_API_CHECKPOINT_HANDLES_H_

#include "c_api/core/support.h"
#include "cc/checkpoint/checkpoint.h"
#include "cc/reshard/readers/checkpoint.h"
#include "cc/reshard/rules/rules.h"
#include "shardwise/checkpoint.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_rules, Rules);
SW_DEFINE_HANDLE(sw_checkpoint, Checkpoint);
SW_DEFINE_HANDLE(sw_saving, std::shared_ptr<Saving>);

// Each takes null.
ProgressCallback ProgressArg(const sw_function* progress);
absl::StatusOr<SaveOptions> SaveOptionsArg(const sw_save_options* given);

// Calls `restore` with the options, and gives its result and its warnings.
using Restoring = absl::FunctionRef<absl::StatusOr<Value>(const RestoreOptions&)>;
absl::Status RestoreWithOptions(const sw_restore_options* given, Restoring restore, sw_value** out,
                                sw_value** out_warnings);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_CHECKPOINT_HANDLES_H_
