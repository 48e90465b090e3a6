// The nodes of a dataset's graph, and the two ways to get elements out of one: by index, or from a
// stream. Internal to this package.

#ifndef SHARDWISE_CC_DATA_STAGE_H_
#define SHARDWISE_CC_DATA_STAGE_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cc/base/value.h"
#include "cc/context/function.h"

namespace shardwise::data {

class PartCache;
class Stage;
using StagePtr = std::shared_ptr<const Stage>;

// The numbers are stored: see proto/data/dataset.proto, which also lists each kind's settings.
enum class StageKind : int32_t {
  kTensors = 1,
  kNpy = 2,
  kRange = 3,
  kCounter = 4,
  kGenerator = 5,
  kZip = 6,
  kConcatenate = 7,
  kBatch = 8,
  kUnbatch = 9,
  kShard = 10,
  kTake = 11,
  kSkip = 12,
  kRepeat = 13,
  kEpoch = 14,
  kShuffle = 15,
  kMap = 16,
  kFilter = 17,
  kPrefetch = 18,
  kCut = 19,
  kGroup = 20,
  // From here on, a graph has version 2.
  kArrow = 21,
  kParts = 22,
  kParallelMap = 23,
  kIgnoreErrors = 24,
  kPad = 25,
};

// All that defines a stage. Serializing, hashing and rewriting a graph look at nothing else.
struct Recipe {
  StageKind kind;
  std::vector<StagePtr> inputs;
  std::vector<int64_t> settings = {};
  std::shared_ptr<const Function> function = nullptr;
  Value nest = {};  // A source's arrays or paths, or the spec stated for a function.
};

struct Length {
  // If `indexed`, it is exact or infinite. Otherwise it is only what to tell the user.
  int64_t count = 0;
  bool indexed = true;
  // A Prefetch stage among indexed ones takes effect after the last of them, with this depth.
  int64_t prefetch = 0;
  // How many elements ahead a reader should announce with Expect, to keep parallel maps busy.
  int64_t lookahead = 0;
};

// A source of parts decodes a whole part to read any row of it. So the elements of every stage over
// it come in *blocks*: runs that are cheap to read together, and in any order.
struct Locality {
  // After a stage that makes `factor` elements of each one.
  Locality Scaled(double factor) const { return {parts, straddles, block * factor, pass * factor}; }

  int64_t parts = 0;       // How many a block needs. With none, there are no blocks.
  bool straddles = false;  // A block's last element may reach into the next one's parts.
  double block = 0;        // Elements in a block, on average.
  double pass = 0;         // Elements in an epoch, if there is a repeat.
};

// More than there can be, so that Locality::parts never overflows.
inline constexpr int64_t kMaxParts = int64_t{1} << 40;

// The positions, rising, at which blocks begin, without the first.
using Cuts = std::vector<int64_t>;

// INVALID_ARGUMENT if there are more than a shuffle will list.
absl::Status CheckCount(const Cuts& cuts);

// Moves each cut to the position that `move` gives, and keeps those in (0, limit), once each.
Cuts MoveCuts(Cuts cuts, int64_t limit, absl::FunctionRef<int64_t(int64_t)> move);

// Elements to fetch. Each has an epoch of its own, since a batch may straddle two. Stages that only
// reorder overwrite both lists on the way down.
struct Selection {
  absl::Span<int64_t> indices;
  absl::Span<uint64_t> epochs;

  size_t size() const { return indices.size(); }
};

// The state of one thread's walk through the graph of `root`, which must have been measured.
class Walk {
 public:
  explicit Walk(const Stage& root) : root_(root) {}
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk();

  // CANCELLED once `stop` is set.
  absl::Status CheckStop() const;

  // What a stage keeps from one element to the next. Each stage always asks for the same type.
  template <typename T>
  T& StateOf(const Stage* stage) {
    std::shared_ptr<void>& state = states_[stage];
    if (state == nullptr) state = std::make_shared<T>();
    return *static_cast<T*>(state.get());
  }

  // The decoded parts. They pass from each walk of `root` to the next, so a jump does not lose
  // them.
  PartCache& parts();

  const std::atomic<bool>* stop = nullptr;
  int64_t ignored_errors = 0;

 private:
  const Stage& root_;
  std::map<const Stage*, std::shared_ptr<void>> states_;
  std::shared_ptr<PartCache> parts_;
};

struct Element {
  Value value;
  uint64_t origin = 0;  // A hash of the source elements that it was made from.
};

class Stream {
 public:
  using Result = absl::StatusOr<std::optional<Element>>;

  virtual ~Stream() = default;

  // The next element, or nothing from the end on. Without `want_value` only the origin is needed,
  // which saves the work of skipped elements. An error that IsOfElement takes its element's place,
  // and the stream goes on; after any other it must be dropped.
  Result Next(Walk& walk, bool want_value);

  // Whether nothing follows `next`: it is the end, or an error that is not one element's own.
  static bool IsLast(const Result& next);

  // True when Next would not wait for another thread.
  virtual bool Wait(std::chrono::nanoseconds /*timeout*/) { return true; }

 private:
  virtual Result Produce(Walk& walk, bool want_value) = 0;

  bool ended_ = false;
};

// Immutable apart from its caches; safe on any thread. It must outlive its streams.
class Stage : public Object, public std::enable_shared_from_this<Stage> {
 public:
  explicit Stage(Recipe recipe);

  const char* type_name() const final { return "dataset"; }
  const Recipe& recipe() const { return recipe_; }
  uint64_t fingerprint() const { return fingerprint_; }
  // A hash of what its sources of parts say that their files hold; 0 if it has none.
  uint64_t contents() const { return contents_; }
  int depth() const { return depth_; }

  // Whether measuring or describing it may open a file or call a function.
  bool deferred() const { return deferred_; }

  // Each is computed once, on first success.
  absl::StatusOr<Length> Measure() const;
  absl::StatusOr<Value> Describe() const;

  // Everything below requires that Measure has succeeded, which covers all inputs too.
  const Length& length() const { return length_; }
  const Locality& locality() const { return locality_; }

  // Only an indexed stage may start anywhere but at 0, or go without its prefetch thread.
  std::unique_ptr<Stream> Open(uint64_t epoch, int64_t start = 0, bool prefetch = true) const;

  // For indexed stages, and indices in range. Results share no memory with the sources.
  virtual absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const = 0;
  // One or more elements, stacked. By default it fetches them one by one.
  virtual absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const;
  // Says that this element will be fetched, after those that were announced before it.
  virtual void Expect(Walk& /*walk*/, uint64_t /*epoch*/, int64_t /*index*/) const {}
  // For an indexed stage that has blocks: its cuts below `limit`. By default, the first input's.
  virtual absl::StatusOr<Cuts> FindCuts(uint64_t epoch, int64_t limit) const;

 protected:
  const Stage& input(size_t which = 0) const { return *recipe_.inputs[which]; }
  int64_t setting(size_t which) const { return recipe_.settings[which]; }

  // The spec, or nothing if it had to be learned from a first element and there was none.
  absl::StatusOr<std::optional<Value>> DescribeInputIfPossible(size_t which) const;

  // Runs `source` on a thread of its own, at most `depth` elements ahead.
  std::unique_ptr<Stream> Prefetched(std::unique_ptr<Stream> source, int64_t depth) const;

 private:
  friend class Walk;

  // The inputs have been measured.
  virtual absl::StatusOr<Length> ComputeLength() const = 0;
  // These two are by default the first input's.
  virtual absl::StatusOr<Locality> ComputeLocality(const Length& length) const;
  virtual absl::StatusOr<Value> ComputeSpec() const;
  // Called only if the stage is not indexed. By default, the first input's.
  virtual std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const;

  const Recipe recipe_;
  uint64_t fingerprint_ = 0;
  uint64_t contents_ = 0;
  int depth_ = 1;
  bool deferred_ = false;
  bool probes_ = false;  // Describing it calls a function.

  mutable std::mutex mutex_;
  mutable bool measured_ = false;
  mutable Length length_;
  mutable Locality locality_;
  mutable std::optional<Value> spec_;
  mutable std::shared_ptr<PartCache> parked_;  // Between walks.
};

// A source for which one element is just the smallest gather.
class GatheringStage : public Stage {
 public:
  using Stage::Stage;
  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const final;
  absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const override = 0;
};

// A stage that only chooses and orders the elements of its input. Over an indexed input it is a
// translation of indices, so a whole chain of them leaves a batch as one gather at the source.
class Reordering : public Stage {
 public:
  using Stage::Stage;
  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const final;
  absl::StatusOr<Value> Gather(Walk& walk, Selection selection) const final;
  void Expect(Walk& walk, uint64_t epoch, int64_t index) const final;

 private:
  // Turns places in this stage into places in its input.
  virtual absl::Status Translate(Selection selection) const = 0;
};

// A stage that has no index.
class SequentialStage : public Stage {
 public:
  using Stage::Stage;
  absl::StatusOr<Value> Fetch(Walk& walk, uint64_t epoch, int64_t index) const final;

 private:
  absl::StatusOr<Length> ComputeLength() const final;
};

// For a positive `b`.
inline int64_t DivideRoundingUp(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

// `a * b + c`, for counts and indices, or INVALID_ARGUMENT past int64.
absl::StatusOr<int64_t> MultiplyAdd(int64_t a, int64_t b, int64_t c = 0);

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_STAGE_H_
