// Opens a checkpoint of any format as a list of named arrays.
//
//   SW_ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenCheckpoint("gpt2"));
//   SW_ASSIGN_OR_RETURN(Tensor table, checkpoint.Read("wte.weight"));

#ifndef SHARDWISE_CC_RESHARD_READERS_CHECKPOINT_H_
#define SHARDWISE_CC_RESHARD_READERS_CHECKPOINT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/value.h"
#include "cc/formats/array.h"
#include "cc/formats/progress.h"
#include "cc/fs/messages.h"
#include "cc/reshard/readers/weight_names.h"
#include "cc/reshard/rules/rules.h"

namespace shardwise {

enum class Format : uint8_t {
  kNpy,
  kNpz,
  kSafetensors,
  kHuggingFace,
  kPyTorch,  // torch.distributed.checkpoint.
  kPerRank,
  kShardwise,
  kTorch,  // torch.save.
};

const char* FormatName(Format format);

// Everything but the elements, which are read on demand. Thread-safe once it is open.
struct Checkpoint {
  const NamedArray* Find(absl::string_view name) const;                 // Null if there is none.
  absl::StatusOr<const NamedArray*> Get(absl::string_view name) const;  // Or NOT_FOUND.
  absl::StatusOr<Tensor> Read(absl::string_view name, const ProgressCallback& progress = {}) const;
  int64_t num_bytes() const { return ArrayList::Of(arrays).TotalBytes(); }
  // Where a model's config.json would be: in the folder, or beside the file.
  std::string config_path() const;
  // See sw_checkpoint_describe.
  Value Describe() const;

  std::string path;
  std::string identity = "a checkpoint";  // Tells one save from another, if the format can.
  Format format = Format::kSafetensors;
  bool is_folder = false;
  bool has_checksums = false;
  bool has_untyped = false;        // Whether any dtype is the one that the caller stated.
  std::vector<NamedArray> arrays;  // In order of name.
  std::vector<std::string> files;  // In a folder, the names of those that were read.
  std::map<std::string, absl::Status> skipped;  // Why each of these is not among `arrays`.
  Metadata metadata;
  std::string outline;  // Of a saved state, as it is stored. Empty if it has none.
  Value job;            // None, unless it is a job's: see sw_checkpoint_describe.
  WeightsName weights_name;
  Warnings warnings;
};

struct OpenOptions {
  std::optional<DType> untyped;  // As in npy.h.
  std::optional<Rules> ranks;    // Makes a folder a set of per-rank files with this layout.
  // Leaves out what is no array, such as text in a .npz or an object in a pickle, in place of
  // refusing the file.
  bool skip_unsupported = false;
};

// A file's format is told from its contents. Every error names the file at fault: NOT_FOUND if it
// is missing, and DATA_LOSS if it is damaged.
absl::StatusOr<Checkpoint> OpenCheckpoint(const std::string& path, const OpenOptions& options = {});

// See sw_checkpoint_exists.
absl::StatusOr<bool> CheckpointExists(const std::string& path);

// As OpenCheckpoint, for the contents of one file.
absl::StatusOr<Checkpoint> OpenCheckpointInMemory(std::string name, std::string bytes,
                                                  const OpenOptions& options = {});

// A report's dict of tensors: for each array its dtype, shape and bytes, and the fields that `more`
// gives. Equal entries share their memory, since most of a large model's are.
using Fields = std::vector<std::pair<std::string, Value>>;
Value DescribeArrays(const ArrayList& arrays, absl::FunctionRef<Fields(size_t index)> more);
// "SPEC on MESH", or "whole".
std::string DescribeLayout(const Layout& layout);

}  // namespace shardwise

#endif  // SHARDWISE_CC_RESHARD_READERS_CHECKPOINT_H_
