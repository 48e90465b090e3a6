// Where a scheduled function's time goes, for a trace. Its scope has one only if that is wanted.
//
//   const Timeline::Span span(Timeline::Of(scope), Timeline::Phase::kPull);

#ifndef SHARDWISE_CC_CONTEXT_TIMELINE_H_
#define SHARDWISE_CC_CONTEXT_TIMELINE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "cc/context/scope.h"

namespace shardwise {

// Thread-safe. Spans that nest or overlap count as one, with the phase of the first.
class Timeline final : public ScopePayload {
 public:
  // All other time is the function's own computing. The numbers are those of the wire.
  enum class Phase : uint8_t { kInput = 0, kPull = 1, kPush = 2 };
  static constexpr int kPhases = 3;
  // Later ones count only in the totals.
  static constexpr size_t kMaxIntervals = 256;

  struct Interval {
    Phase phase;
    int64_t start_nanos;
    int64_t end_nanos;
  };

  struct Record {
    std::vector<Interval> intervals;
    std::array<int64_t, kPhases> total_nanos{};
  };

  // Covers the rest of its block. With a null timeline it does nothing.
  class Span {
   public:
    Span(std::shared_ptr<Timeline> timeline, Phase phase);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span();

   private:
    const std::shared_ptr<Timeline> timeline_;
  };

  explicit Timeline(std::function<int64_t()> now_nanos);

  // The scope's, or null.
  static std::shared_ptr<Timeline> Of(const Scope& scope);

  // Of the spans that have ended.
  Record Read() const;

 private:
  const std::function<int64_t()> now_nanos_;
  mutable std::mutex mutex_;
  int open_spans_ = 0;
  Interval open_{};
  Record record_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CONTEXT_TIMELINE_H_
