// The marks of failures.h, and the stage that skips what has them.

#include "cc/data/failures.h"

#include <utility>

#include "cc/base/interrupt.h"
#include "cc/base/status.h"
#include "cc/data/stages.h"

namespace shardwise::data {
namespace {

constexpr char kMark[] = "shardwise/element";

class IgnoringStream final : public Stream {
 public:
  IgnoringStream(std::unique_ptr<Stream> input, int64_t limit)
      : input_(std::move(input)), limit_(limit) {}

  bool Wait(std::chrono::nanoseconds timeout) override { return input_->Wait(timeout); }

 private:
  Result Produce(Walk& walk, bool /*want_value*/) override {
    while (true) {
      Result next = input_->Next(walk, true);
      if (!IsOfElement(next.status())) return next;
      if (skipped_ == limit_) {
        return Annotate(next.status(), absl::StrCat("ignore_errors has skipped its max_errors of ",
                                                    limit_, ", and met one more"));
      }
      if (Interrupted()) return absl::CancelledError("skipping errors was interrupted");
      ++skipped_;
      ++walk.ignored_errors;
    }
  }

  const std::unique_ptr<Stream> input_;
  const int64_t limit_;
  int64_t skipped_ = 0;
};

class IgnoreErrors final : public SequentialStage {
 public:
  using SequentialStage::SequentialStage;

 private:
  std::unique_ptr<Stream> OpenSequential(uint64_t epoch) const override {
    return std::make_unique<IgnoringStream>(input().Open(epoch), setting(0));
  }
};

}  // namespace

absl::Status OfElement(absl::Status error) {
  if (!absl::IsCancelled(error) && !absl::IsResourceExhausted(error)) error.SetPayload(kMark, {});
  return error;
}

bool IsOfElement(const absl::Status& error) { return error.GetPayload(kMark).has_value(); }

absl::Status ForReader(const absl::Status& error) {
  if (!IsOfElement(error)) return error;
  return Error(error.code(), error.message(),
               "\nTo skip the elements that fail, add ignore_errors() to the dataset.");
}

absl::StatusOr<StagePtr> NewIgnoreErrors(Recipe recipe) {
  return std::make_shared<IgnoreErrors>(std::move(recipe));
}

}  // namespace shardwise::data
