// A dataset is a serializable function of an index: an immutable graph of stages over sources.
//
//   SW_ASSIGN_OR_RETURN(Dataset rows, Dataset::FromTensors(Value::Tuple({images, labels})));
//   SW_ASSIGN_OR_RETURN(Dataset shuffled, rows.Shuffle(/*seed=*/0));
//   SW_ASSIGN_OR_RETURN(Dataset batches, shuffled.Batch(256));
//   SW_ASSIGN_OR_RETURN(Value third, batches.At(2));
//
// An element is a nest of tensors, strings and Raggeds. A dataset is *indexed* when any element can
// be computed without the ones before it. Filter, IgnoreErrors, FromGenerator, a buffered Shuffle
// and an Unbatch of batches of unknown size are *sequential*, as is every stage after them: a
// position is reached by replay.
//
// Bad arguments are INVALID_ARGUMENT when a stage is added. A check that would have to open a file
// or call a function waits until the dataset is first read or described.

#ifndef SHARDWISE_CC_DATA_DATASET_H_
#define SHARDWISE_CC_DATA_DATASET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/value.h"
#include "cc/columns/arrow.h"
#include "cc/context/function.h"

namespace shardwise {
namespace data {
class Stage;
}  // namespace data

inline constexpr int64_t kInfiniteCardinality = -1;
inline constexpr int64_t kUnknownCardinality = -2;

// Passed to Shard as the number of shards, it marks the place for AutoShardPolicy::kHint.
inline constexpr int64_t kShardHint = -1;

// Rows that are decoded together, such as a row group of a Parquet file.
struct Part {
  int64_t rows = 0;
  std::string file = {};  // For messages, and sharding by file. A file's parts are consecutive.
  uint64_t stamp = 0;     // Changes when its contents do.
};

// Immutable, cheap to copy, and safe on any thread.
class Dataset {
 public:
  // Element i is the nest of rows i. The tensors are shared, not copied, and must not change.
  static absl::StatusOr<Dataset> FromTensors(const Value& nest);

  // Like FromTensors over memory-mapped files. `paths` is a nest whose leaves are lists of strings
  // (or one string); each list is joined along the first axis. The files are opened on first use,
  // by the process that reads them.
  static absl::StatusOr<Dataset> FromNpy(const Value& paths);

  // The rows of an Arrow stream, which is taken over and read to its end. A null that is not filled
  // is an error of its row.
  static absl::StatusOr<Dataset> FromArrow(ArrowArrayStream& stream,
                                           const ArrowOptions& options = {});

  // The rows of `parts`. `open(i)` gives part i as a nest of columns, or as a FromArrow dataset. It
  // is called when a row is needed: on the reading thread, and with several `parallel_calls` on
  // others too. Without an `element_spec`, an extra call learns it.
  static absl::StatusOr<Dataset> FromParts(std::shared_ptr<const Function> open,
                                           absl::Span<const Part> parts,
                                           const Value& element_spec = {},
                                           int64_t parallel_calls = 1);

  // The int64 scalars start, start + step, ... up to but without `stop`.
  static absl::StatusOr<Dataset> Range(int64_t start, int64_t stop, int64_t step = 1);

  // Each pass calls `open` without arguments. It returns a function that gives the next element on
  // every call, and none at the end. To be resumed or sharded, it must always give the same
  // elements.
  static absl::StatusOr<Dataset> FromGenerator(std::shared_ptr<const Function> open,
                                               const Value& element_spec = {});

  // Tuples of one element of each input, until the shortest ends.
  static absl::StatusOr<Dataset> Zip(const std::vector<Dataset>& inputs);

  // Stacks `size` elements along a new first axis. Rows of arrays are fetched by one gather.
  absl::StatusOr<Dataset> Batch(int64_t size, bool drop_remainder = false) const;
  absl::StatusOr<Dataset> Unbatch() const;

  // The elements whose position is `index` modulo `num_shards`. The shards of a dataset together
  // hold each of its elements exactly once.
  absl::StatusOr<Dataset> Shard(int64_t num_shards, int64_t index) const;

  // A negative `count` means all, or for Repeat forever.
  absl::StatusOr<Dataset> Take(int64_t count) const;
  absl::StatusOr<Dataset> Skip(int64_t count) const;
  absl::StatusOr<Dataset> Repeat(int64_t count = -1) const;

  // Pass number `epoch` of Repeat(), alone. Epoch(0) has the elements of this dataset.
  absl::StatusOr<Dataset> Epoch(int64_t epoch) const;

  absl::StatusOr<Dataset> Enumerate(int64_t start = 0) const;
  absl::StatusOr<Dataset> Concatenate(const Dataset& other) const;

  // A permutation of all elements in constant memory, fixed by `seed` and different in each epoch.
  // A sequential or infinite input cannot be permuted: it needs a positive `buffer_size`, and is
  // drawn at random from a window of that many elements. Over FromParts it permutes the parts, and
  // then the elements in each window of at least 4 parts and about `buffer_size` elements.
  absl::StatusOr<Dataset> Shuffle(int64_t seed, int64_t buffer_size = 0) const;

  // `function` takes a tuple's items as its arguments, and any other element as the only one. It
  // runs on the reading thread, outside any scope. Its results are checked against `element_spec`;
  // without one, ElementSpec calls it once to learn the dtypes and ranks. With several
  // `parallel_calls` it runs on as many other threads, and the results keep their order.
  absl::StatusOr<Dataset> Map(std::shared_ptr<const Function> function,
                              const Value& element_spec = {}, int64_t parallel_calls = 1) const;

  // Skips the elements that fail: in a map or a filter, or for a null or a damaged part. In each
  // pass, one more than `max_errors` is an error, unless that is negative.
  absl::StatusOr<Dataset> IgnoreErrors(int64_t max_errors = -1) const;

  // Keeps the elements for which `predicate`, called as in Map, returns true.
  absl::StatusOr<Dataset> Filter(std::shared_ptr<const Function> predicate) const;

  // Lets a thread of each reader compute up to `count` elements ahead.
  absl::StatusOr<Dataset> Prefetch(int64_t count) const;

  // The number of elements, kInfiniteCardinality or kUnknownCardinality. May open files.
  absl::StatusOr<int64_t> Cardinality() const;

  // A nest of LeafSpecs. May open files, and call functions that were given no spec.
  absl::StatusOr<Value> ElementSpec() const;

  // The element at `index`, or OUT_OF_RANGE. A sequential dataset is replayed up to there; to visit
  // many of its elements, keep a DatasetReader.
  absl::StatusOr<Value> At(int64_t index) const;

  // A hash of the stages, their settings and the arrays' shapes, equal in every process. It covers
  // neither data, folders nor functions, and opens no file.
  uint64_t Fingerprint() const;

  // A hash of the lengths and stamps of its parts, or 0 if it has no FromParts.
  uint64_t Contents() const;

  // A hash of the elements of its FromTensors stages, which reads them all. Arrow's tables are left
  // out, since the same one may come in other chunks.
  absl::StatusOr<uint64_t> HashOfArrays() const;

  // How a dataset over FromParts is best shared out. Both are 0 for any other, or a sequential one.
  struct Grain {
    double block = 0;  // About this many consecutive elements need the same parts.
    double pass = 0;   // An epoch has about this many.
  };
  absl::StatusOr<Grain> FindGrain() const;

  // Such as "range(0, 10, 1).batch(4)".
  std::string ToString() const;

  // A dataset as a leaf of a nest, and back. FromValue gives nothing for any other value.
  Value ToValue() const;
  static std::optional<Dataset> FromValue(const Value& value);

  explicit Dataset(std::shared_ptr<const data::Stage> stage) : stage_(std::move(stage)) {}
  const std::shared_ptr<const data::Stage>& stage() const { return stage_; }

 private:
  std::shared_ptr<const data::Stage> stage_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_DATA_DATASET_H_
