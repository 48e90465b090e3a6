// Saves a nest of live objects, and restores it onto any layout.
//
//   const Value state = Value::Dict({{"table", Value(table)}, {"at", Value(iterator)}});
//   SW_RETURN_IF_ERROR(Save(scope, "run/state", state));
//   SW_RETURN_IF_ERROR(Restore(scope, "run/state", state).status());
//
// A leaf is a tensor, a DTensor, any variable, a table, a Saveable, a number, a string, bytes or
// none. Its name is its keys and indices joined by dots; a leaf by itself is "value". A table, and
// a variable with an optimizer, are several tensors whose names go on from that.
//
// These functions block. If a leaf is on a mesh over a group they are collective: all ranks
// call them with the same nest, in a store that they share, and all fail or none does.

#ifndef SHARDWISE_CC_CHECKPOINT_CHECKPOINT_H_
#define SHARDWISE_CC_CHECKPOINT_CHECKPOINT_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/value.h"
#include "cc/checkpoint/saving.h"
#include "cc/context/scope.h"
#include "cc/reshard/readers/checkpoint.h"

namespace shardwise {

class DTensor;
class ServerLoaders;

struct SaveOptions {
  Metadata metadata;
  bool sync = true;
  bool force = false;  // Replace even a folder that Shardwise did not write.
  ProgressCallback progress;
  // What a Value cannot say of the state: int keys, the order of keys, scalars and big ints.
  std::optional<Value> outline;
};

// Writes a sharded folder, or one file if `path` ends in .safetensors, .npz or .npy. It replaces an
// earlier save in one step, and keeps whatever else is in that save's folder.
//
// A table or variable in host memory, or a sharded variable, is saved as it was at one moment. For
// one moment across leaves, or on a device or a server, the caller must hold back writes.
//
// It first calls WaitForSaves, and returns that error in place of saving.
absl::Status Save(const Scope& scope, const std::string& path, const Value& state,
                  const SaveOptions& options = {});

// The same, but it returns once the state may change, and writes on a thread of its own, which also
// calls `progress`. It copies all but tables in this process, which keep only what changes. A
// collective save has ended when this returns.
absl::StatusOr<std::shared_ptr<Saving>> StartSave(const Scope& scope, const std::string& path,
                                                  const Value& state,
                                                  const SaveOptions& options = {});

// BackgroundSaves::Drain, for all that StartSave has started.
absl::Status WaitForSaves();

struct RestoreOptions {
  ProgressCallback progress;      // It cannot stop a restore that has begun to change things.
  bool strict = false;            // A saved leaf that the state does not take is INVALID_ARGUMENT.
  bool big_ints_as_text = false;  // An int leaf takes a saved big int, and becomes its text.
  // If set, hears of saved leaves that are left behind under a none or an empty container, of
  // optimizers that start afresh, and of rows that a table cannot keep. If not, the last two go to
  // standard error.
  Warnings* warnings = nullptr;
  ServerLoaders* servers = nullptr;  // For a coordinator.
  bool while_serving = false;        // Tables are overwritten where they can be: see TableRestore.
};

// Reads a checkpoint of any format, and returns `state` with what was saved. Variables, tables
// and Saveables change in place. Any other leaf, or a spec, is the model for a new one. Tensors
// that `state` does not name are ignored.
//
// Names, dtypes, shapes and checksums are all checked before anything changes: NOT_FOUND,
// INVALID_ARGUMENT or DATA_LOSS. Only a device, server or disk that fails later can leave a restore
// half done; repeat it then.
absl::StatusOr<Value> Restore(const Scope& scope, const std::string& path, const Value& state,
                              const RestoreOptions& options = {});

struct LoadedState {
  Value state;
  Value outline;  // As in outline.h.
};

// The nest that was saved, with tensors for variables, dicts of them for tables, and bytes for
// Saveables. A checkpoint without an outline gives a dict of its tensors.
absl::StatusOr<LoadedState> LoadState(const Checkpoint& checkpoint,
                                      const ProgressCallback& progress = nullptr);

// One tensor, on `layout`.
absl::StatusOr<std::shared_ptr<DTensor>> ReadDTensor(const Checkpoint& checkpoint,
                                                     absl::string_view name, const Layout& layout,
                                                     const ProgressCallback& progress = nullptr);

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_CHECKPOINT_H_
