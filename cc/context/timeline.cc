#include "cc/context/timeline.h"

#include <utility>

namespace shardwise {

Timeline::Timeline(std::function<int64_t()> now_nanos) : now_nanos_(std::move(now_nanos)) {
  record_.intervals.reserve(kMaxIntervals);  // So that the end of a span cannot fail.
}

std::shared_ptr<Timeline> Timeline::Of(const Scope& scope) {
  const Scope* found = scope.FindScope<Timeline>();
  return found == nullptr ? nullptr : std::static_pointer_cast<Timeline>(found->payload());
}

Timeline::Record Timeline::Read() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

Timeline::Span::Span(std::shared_ptr<Timeline> timeline, Phase phase)
    : timeline_(std::move(timeline)) {
  if (timeline_ == nullptr) return;
  const std::lock_guard lock(timeline_->mutex_);
  if (timeline_->open_spans_++ == 0) timeline_->open_ = {phase, timeline_->now_nanos_(), 0};
}

Timeline::Span::~Span() {
  if (timeline_ == nullptr) return;
  const std::lock_guard lock(timeline_->mutex_);
  if (--timeline_->open_spans_ > 0) return;
  Interval& ended = timeline_->open_;
  ended.end_nanos = timeline_->now_nanos_();
  Record& record = timeline_->record_;
  record.total_nanos[static_cast<int>(ended.phase)] += ended.end_nanos - ended.start_nanos;
  if (record.intervals.size() < kMaxIntervals) record.intervals.push_back(ended);
}

}  // namespace shardwise
