#include "cc/data/reader.h"

#include <optional>
#include <utility>

#include "cc/base/fork.h"
#include "cc/base/status.h"
#include "cc/data/failures.h"
#include "cc/data/permutation.h"
#include "cc/data/stage.h"

namespace shardwise {
namespace {

// A reader that jumps about would throw away all that a thread computed ahead. So after a jump, it
// prefetches only once it has read this many elements in a row.
constexpr int64_t kReadsBeforePrefetch = 4;

}  // namespace

// An open stream, and the cursor that it has reached.
struct DatasetReader::Pass {
  Pass(data::StagePtr root, const Cursor& start, bool prefetch)
      : stage(std::move(root)),
        walk(*stage),
        stream(stage->Open(0, start.position, prefetch)),
        at(start) {}

  absl::StatusOr<std::optional<Value>> Step(bool want_value) {
    data::Stream::Result result = stream->Next(walk, want_value);
    if (!result.ok()) return data::ForReader(result.status());
    std::optional<data::Element>& next = *result;
    at.ignored_errors = walk.ignored_errors;
    if (!next) return std::nullopt;
    ++at.position;
    if (!stage->length().indexed) at.digest = data::Mix(at.digest, next->origin) | 1;
    return std::move(next->value);
  }

  data::StagePtr stage;
  data::Walk walk;
  std::unique_ptr<data::Stream> stream;
  Cursor at;
  int64_t prefetch_from = -1;  // Where a pass that began with a jump gets its thread.
  ForkWatch fork_watch = {};
};

// A pass from before a fork may refer to threads that this process lacks, so it is abandoned.
void DatasetReader::ClosePass::operator()(Pass* pass) const {
  if (!pass->fork_watch.forked()) delete pass;
}

DatasetReader::DatasetReader(Dataset dataset) : dataset_(std::move(dataset)) {}

// The pass is held outside `pass_` while it moves, so that an error or an exception drops it.
absl::StatusOr<Value> DatasetReader::Read(Cursor& cursor) {
  SW_RETURN_IF_ERROR(Seek(cursor));
  PassPtr pass = std::move(pass_);
  SW_ASSIGN_OR_RETURN(std::optional<Value> element, pass->Step(true));
  pass_ = std::move(pass);
  cursor.ignored_errors = pass_->at.ignored_errors;
  if (!element) return absl::OutOfRangeError("the dataset has no more elements");
  cursor = pass_->at;
  return *std::move(element);
}

bool DatasetReader::Wait(const Cursor& cursor, std::chrono::nanoseconds timeout) {
  // Opening the stream starts its thread. A failure to is left for Read to find again and report.
  if (pass_ == nullptr && cursor.position == 0 && !Seek(cursor).ok()) return true;
  if (pass_ == nullptr || pass_->fork_watch.forked()) return true;
  return pass_->at.position != cursor.position || pass_->stream->Wait(timeout);
}

absl::Status CheckContents(uint64_t saved, uint64_t current) {
  if (saved == current) return absl::OkStatus();
  return FailedPrecondition(
      "the dataset's files have changed since this position was saved: some were added, removed, "
      "reordered or rewritten. Read the files as they were, or start the dataset anew");
}

absl::Status DatasetReader::Seek(const Cursor& cursor) {
  if (pass_ != nullptr && pass_->fork_watch.forked()) pass_ = nullptr;
  const bool consecutive = pass_ != nullptr && pass_->at == cursor;
  if (consecutive && cursor.position != pass_->prefetch_from) return absl::OkStatus();
  if (cursor.position < 0) {
    return InvalidArgument("a position in a dataset cannot be negative, but got ", cursor.position);
  }
  const data::StagePtr& stage = dataset_.stage();
  SW_ASSIGN_OR_RETURN(const data::Length length, stage->Measure());
  if (!length.indexed) return Replay(cursor);

  const bool jumped =
      pass_ != nullptr && !consecutive && (length.prefetch > 0 || length.lookahead > 0);
  pass_ = nullptr;
  pass_ = PassPtr(new Pass(stage, cursor, /*prefetch=*/!jumped));
  if (jumped) {
    pass_->prefetch_from = data::MultiplyAdd(cursor.position, 1, kReadsBeforePrefetch).value_or(-1);
  }
  return absl::OkStatus();
}

absl::Status DatasetReader::Replay(const Cursor& cursor) {
  PassPtr pass = std::move(pass_);
  if (pass == nullptr || pass->at.position > cursor.position) {
    pass = nullptr;
    pass = PassPtr(new Pass(dataset_.stage(), {}, /*prefetch=*/true));
  }
  while (pass->at.position < cursor.position) {
    SW_ASSIGN_OR_RETURN(const std::optional<Value> skipped, pass->Step(false));
    if (!skipped) break;
  }
  if (cursor.digest != 0 && pass->at != cursor) {
    return FailedPrecondition(
        "cannot resume ", dataset_.ToString(), " at element ", cursor.position,
        ": a replay gave other elements than before. Its generators and filters must do the same "
        "every time; seed whatever is random in them");
  }
  pass_ = std::move(pass);
  return absl::OkStatus();
}

}  // namespace shardwise
