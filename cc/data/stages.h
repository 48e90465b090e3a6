// Turns recipes into stages. Internal to this package.

#ifndef SHARDWISE_CC_DATA_STAGES_H_
#define SHARDWISE_CC_DATA_STAGES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/data/dataset.h"
#include "cc/data/stage.h"

namespace shardwise::data {

// The longest chain of stages. Reading recurses once for each.
inline constexpr int kMaxStageDepth = 256;

// The only way to make a stage. It checks everything, so `recipe` may come from outside.
absl::StatusOr<Dataset> Build(Recipe recipe);

// As the Python method is spelled.
const char* StageName(StageKind kind);

// Every stage of the graph once, inputs before their users, so `root` is last.
std::vector<StagePtr> InputsFirst(const StagePtr& root);

// Build calls these once it has checked the numbers of inputs and settings.
absl::StatusOr<StagePtr> NewTensors(Recipe recipe);       // sources.cc
absl::StatusOr<StagePtr> NewRange(Recipe recipe);         // sources.cc: range and counter
absl::StatusOr<StagePtr> NewNpy(Recipe recipe);           // npy_source.cc
absl::StatusOr<StagePtr> NewGenerator(Recipe recipe);     // functions.cc
absl::StatusOr<StagePtr> NewMap(Recipe recipe);           // functions.cc
absl::StatusOr<StagePtr> NewFilter(Recipe recipe);        // functions.cc
absl::StatusOr<StagePtr> NewZip(Recipe recipe);           // joining.cc
absl::StatusOr<StagePtr> NewConcatenate(Recipe recipe);   // joining.cc
absl::StatusOr<StagePtr> NewBatch(Recipe recipe);         // collecting.cc
absl::StatusOr<StagePtr> NewGroup(Recipe recipe);         // collecting.cc
absl::StatusOr<StagePtr> NewUnbatch(Recipe recipe);       // splitting.cc
absl::StatusOr<StagePtr> NewCut(Recipe recipe);           // splitting.cc
absl::StatusOr<StagePtr> NewSlice(Recipe recipe);         // ordering.cc: shard, take and skip
absl::StatusOr<StagePtr> NewRepeat(Recipe recipe);        // ordering.cc: repeat and epoch
absl::StatusOr<StagePtr> NewShuffle(Recipe recipe);       // shuffle.cc
absl::StatusOr<StagePtr> NewPrefetch(Recipe recipe);      // ordering.cc
absl::StatusOr<StagePtr> NewArrow(Recipe recipe);         // sources.cc
absl::StatusOr<StagePtr> NewParts(Recipe recipe);         // parts_source.cc
absl::StatusOr<StagePtr> NewParallelMap(Recipe recipe);   // parallel_map.cc
absl::StatusOr<StagePtr> NewIgnoreErrors(Recipe recipe);  // failures.cc
absl::StatusOr<StagePtr> NewPad(Recipe recipe);           // padding.cc

// The rows in each file of a kNpy stage, for each of its lists. Opens the files.
absl::StatusOr<std::vector<std::vector<int64_t>>> RowsPerFile(const Stage& npy);

// A kNpy recipe's nest with only the files numbered `index` modulo `count`.
absl::StatusOr<Value> KeepFiles(const Value& paths, int64_t count, int64_t index);

// The nest of a kParts recipe, and what can be learned from one that NewParts has checked.
absl::StatusOr<Value> NestOfParts(absl::Span<const Part> parts, const Value& element_spec);
uint64_t ContentsOfParts(const Value& nest);
bool HasStatedSpec(const Value& nest);
std::vector<int64_t> RowsPerFileOfParts(const Value& nest);
// As KeepFiles.
absl::StatusOr<Value> KeepFilesOfParts(const Value& nest, int64_t count, int64_t index);

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_STAGES_H_
