#include "cc/coordinator/common/progress_meter.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kWindow = absl::Seconds(10);
constexpr absl::Duration kSampleInterval = absl::Milliseconds(100);

std::string FormatSeconds(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e12));
  const auto two_digits = [](int64_t number) { return absl::Dec(number % 60, absl::kZeroPad2); };
  if (whole < 3600) return absl::StrCat(whole / 60, ":", two_digits(whole));
  return absl::StrCat(whole / 3600, ":", two_digits(whole / 60), ":", two_digits(whole));
}

}  // namespace

void ProgressMeter::Add(const Sample& sample) {
  if (sample.done < recent_.back().done) *this = ProgressMeter(sample);  // New work has begun.
  // The window has few samples, and reaches back to the last change, however long a function takes.
  const auto before_last = recent_.rbegin() + 1;
  if (recent_.size() > 1 && (recent_.back().done == before_last->done ||
                             recent_.back().time - before_last->time < kSampleInterval)) {
    recent_.pop_back();
  }
  recent_.push_back(sample);
  while (recent_.size() > 2 && sample.time - recent_[1].time >= kWindow &&
         recent_[1].done < sample.done) {
    recent_.pop_front();
  }
}

double ProgressMeter::fraction() const {
  const Sample& last = recent_.back();
  return last.total > 0 ? static_cast<double>(last.done) / static_cast<double>(last.total) : 1;
}

double ProgressMeter::RateSince(const Sample& since) const {
  const Sample& last = recent_.back();
  const double seconds = absl::ToDoubleSeconds(last.time - since.time);
  return seconds > 0 ? static_cast<double>(last.done - since.done) / seconds : 0;
}

std::string ProgressMeter::CountAndRate(double rate) const {
  std::string text = absl::StrCat(recent_.back().done, "/", recent_.back().total);
  const double scale = rate < 1 ? 1000 : 10;
  if (rate >= 100) {
    absl::StrAppend(&text, ", ", std::llround(rate), "/s");
  } else if (rate > 0) {
    absl::StrAppend(&text, ", ", std::round(rate * scale) / scale, "/s");
  }
  return text;
}

std::string ProgressMeter::Label() const {
  const double rate = RateSince(recent_.front());
  if (rate <= 0) return CountAndRate(rate);
  const auto left = static_cast<double>(recent_.back().total - recent_.back().done);
  return absl::StrCat(CountAndRate(rate), ", ", FormatSeconds(left / rate), " left");
}

std::string ProgressMeter::LastLabel() const {
  return absl::StrCat(CountAndRate(RateSince(first_)), ", in ",
                      FormatSeconds(absl::ToDoubleSeconds(recent_.back().time - first_.time)));
}

}  // namespace shardwise::coordinator
