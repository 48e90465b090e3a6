#include "cc/coordinator/scheduling/step_tracer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "cc/context/timeline.h"

namespace shardwise::coordinator {
namespace {

constexpr const char* kPhaseNames[Timeline::kPhases] = {"waiting", "pull", "push"};

absl::Duration StartOf(const Peer& worker, const wire::Done& done) {
  return absl::Nanoseconds(done.start_nanos()) + worker.clock_offset();
}

absl::Duration Total(const wire::Phases& phases, Timeline::Phase phase) {
  const int index = static_cast<int>(phase);
  return absl::Nanoseconds(index < phases.total_nanos_size() ? phases.total_nanos(index) : 0);
}

}  // namespace

absl::Duration StepTracer::EndOf(const Peer& worker, const wire::Done& done) {
  return StartOf(worker, done) + absl::Nanoseconds(std::max<int64_t>(done.run_nanos(), 0));
}

void StepTracer::OnDone(const Peer& worker, const wire::Done& done, absl::string_view label,
                        absl::string_view outcome) {
  if (!trace_.is_open()) return;
  const absl::Duration start = StartOf(worker, done);
  const absl::Duration end = EndOf(worker, done);
  // A worker of 1.0 reports no phases.
  if (!done.has_phases()) return trace_.Span(worker.track(), label, start, end - start, outcome);

  const int track = worker.track() + 1;
  const auto [last_end, is_first] = last_ends_.try_emplace(track, start);
  if (is_first) trace_.NameTrack(track, absl::StrCat(worker.name(), " phases"));
  const absl::Duration idle = std::max(start - last_end->second, absl::ZeroDuration());
  const wire::Phases& phases = done.phases();
  const absl::Duration input = Total(phases, Timeline::Phase::kInput);
  const absl::Duration pull = Total(phases, Timeline::Phase::kPull);
  const absl::Duration push = Total(phases, Timeline::Phase::kPush);
  trace_.Span(worker.track(), label, start, end - start, outcome,
              {{"waiting_for_task_ms", idle},
               {"waiting_for_input_ms", input},
               {"pull_ms", pull},
               {"compute_ms", end - start - input - pull - push},
               {"push_ms", push}});

  absl::Duration& at = last_end->second;
  const auto advance = [&](const char* phase, absl::Duration to) {
    to = std::max(at, std::min(to, end));
    trace_.Phase(track, phase, std::exchange(at, to), to);
  };
  advance("waiting", start);
  for (const wire::Phases::Interval& interval : phases.intervals()) {
    if (interval.phase() < 0 || interval.phase() >= Timeline::kPhases) continue;
    const absl::Duration from = start + absl::Nanoseconds(interval.offset_nanos());
    advance("compute", from);
    advance(kPhaseNames[interval.phase()], from + absl::Nanoseconds(interval.nanos()));
  }
  const bool lists_all = phases.intervals_size() < static_cast<int>(Timeline::kMaxIntervals);
  advance(lists_all ? "compute" : "mixed", end);
}

void StepTracer::OnCommitted(const Peer& worker, uint64_t attempt, absl::Duration end,
                             absl::Duration now) {
  trace_.Overlapping("commit", attempt, end, now, worker.name());
}

}  // namespace shardwise::coordinator
