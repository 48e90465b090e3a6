#include "cc/coordinator/common/trace.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "cc/base/status.h"
#include "nlohmann/json.hpp"

namespace shardwise::coordinator {

using nlohmann::json;

absl::Status Trace::Open(const std::string& path, absl::Duration origin) {
  path_ = path;
  origin_ = origin;
  file_ = std::fopen(path.c_str(), "we");
  Check(is_open());
  NameTrack(kCoordinatorTrack, "coordinator");
  return status_;
}

void Trace::Check(bool written) {
  if (!written) status_.Update(ErrnoError(errno, "cannot write the trace " + path_));
}

double Trace::Microseconds(absl::Duration time) const {
  return absl::ToDoubleMicroseconds(time - origin_);
}

template <typename Json>
void Trace::Write(Json event) {
  event["pid"] = 1;
  const std::string text =
      std::exchange(separator_, ",\n") + event.dump(-1, ' ', false, json::error_handler_t::replace);
  Check(std::fputs(text.c_str(), file_) >= 0);
}

void Trace::NameTrack(int track, absl::string_view name) {
  if (!is_open()) return;
  Write(json{{"ph", "M"},
             {"name", "thread_name"},
             {"tid", track},
             {"args", {{"name", std::string(name)}}}});
}

void Trace::Span(int track, absl::string_view name, absl::Duration start, absl::Duration length,
                 absl::string_view outcome, Parts parts) {
  if (!is_open()) return;
  json args{{"outcome", std::string(outcome)}};
  for (const auto& [part, time] : parts) args[part] = absl::ToDoubleMilliseconds(time);
  Write(json{{"ph", "X"},
             {"name", std::string(name)},
             {"tid", track},
             {"ts", Microseconds(start)},
             {"dur", absl::ToDoubleMicroseconds(length)},
             {"args", std::move(args)}});
}

// Not as one "X" event: programs that read traces count those as the functions.
void Trace::Phase(int track, absl::string_view name, absl::Duration start, absl::Duration end) {
  if (!is_open() || end <= start) return;
  for (const auto& [kind, time] : {std::pair("B", start), std::pair("E", end)}) {
    Write(json{
        {"ph", kind}, {"name", std::string(name)}, {"tid", track}, {"ts", Microseconds(time)}});
  }
}

void Trace::Overlapping(absl::string_view name, uint64_t id, absl::Duration start,
                        absl::Duration end, absl::string_view detail) {
  if (!is_open()) return;
  for (const auto& [kind, time] : {std::pair("b", start), std::pair("e", std::max(start, end))}) {
    Write(json{{"ph", kind},
               {"name", std::string(name)},
               {"cat", std::string(name)},
               {"id", id},
               {"tid", kCoordinatorTrack},
               {"ts", Microseconds(time)},
               {"args", {{"detail", std::string(detail)}}}});
  }
}

void Trace::Instant(int track, absl::string_view name, absl::Duration time,
                    absl::string_view detail) {
  if (!is_open()) return;
  Write(json{{"ph", "i"},
             {"name", std::string(name)},
             {"tid", track},
             {"ts", Microseconds(time)},
             {"args", {{"detail", std::string(detail)}}}});
}

void Trace::Counter(absl::string_view name, absl::Duration time, int64_t value) {
  if (!is_open()) return;
  Write(json{{"ph", "C"},
             {"name", std::string(name)},
             {"ts", Microseconds(time)},
             {"args", {{"count", value}}}});
}

void Trace::Flush() {
  if (is_open()) Check(std::fflush(file_) == 0);
}

absl::Status Trace::Close() {
  if (!is_open()) return status_;
  Check(std::fputs("\n]\n", file_) >= 0);
  Check(std::fclose(std::exchange(file_, nullptr)) == 0);
  return status_;
}

}  // namespace shardwise::coordinator
