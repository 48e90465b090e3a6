// A run's timeline, written as it happens in the JSON trace format that Perfetto opens. A file that
// a crash has cut short is still valid there. Not thread-safe.

#ifndef SHARDWISE_CC_COORDINATOR_COMMON_TRACE_H_
#define SHARDWISE_CC_COORDINATOR_COMMON_TRACE_H_

#include <cstdint>
#include <cstdio>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"

namespace shardwise::coordinator {

// Until it is opened, it records nothing.
class Trace {
 public:
  static constexpr int kCoordinatorTrack = 1;

  Trace() = default;
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { Close().IgnoreError(); }

  // Times are on the coordinator's clock, and shown from `origin`.
  absl::Status Open(const std::string& path, absl::Duration origin);
  bool is_open() const { return file_ != nullptr; }

  void NameTrack(int track, absl::string_view name);
  // `parts` are shown with it, in milliseconds.
  using Parts = absl::Span<const std::pair<const char*, absl::Duration>>;
  void Span(int track, absl::string_view name, absl::Duration start, absl::Duration length,
            absl::string_view outcome, Parts parts = {});
  // A part of a span, for a track of its own on which none overlap.
  void Phase(int track, absl::string_view name, absl::Duration start, absl::Duration end);
  // One that may overlap others. They share a track, which has their name.
  void Overlapping(absl::string_view name, uint64_t id, absl::Duration start, absl::Duration end,
                   absl::string_view detail);
  void Instant(int track, absl::string_view name, absl::Duration time, absl::string_view detail);
  void Counter(absl::string_view name, absl::Duration time, int64_t value);
  void Flush();

  // Returns the first failure to write.
  absl::Status Close();

 private:
  template <typename Json>
  void Write(Json event);
  double Microseconds(absl::Duration time) const;
  void Check(bool written);

  std::FILE* file_ = nullptr;
  std::string path_;
  absl::Duration origin_;
  const char* separator_ = "[\n";
  absl::Status status_;
};

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_COMMON_TRACE_H_
