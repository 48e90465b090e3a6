#include "cc/base/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

namespace shardwise {
namespace {

constexpr int kBarWidth = 30;
constexpr std::chrono::milliseconds kRedrawInterval(50);
constexpr char kEraseLine[] = "\r\033[K";

// A line that wrapped could not be erased.
size_t UsableColumns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::Show(double fraction, std::string_view label) {
  const auto now = std::chrono::steady_clock::now();
  if (!is_terminal_ || (is_drawn_ && now - drawn_at_ < kRedrawInterval)) return;
  const int percent = fraction > 0 ? static_cast<int>(std::min(fraction, 1.0) * 100) : 0;
  // In a narrow terminal, the bar gives way to the label.
  const auto room = static_cast<int>(UsableColumns() - label.size() - sizeof "[] 100%");
  const int width = std::clamp(room, 0, kBarWidth);
  std::string bar(percent * width / 100, '#');
  bar.resize(width, '-');
  const std::string line = "[" + bar + "] " + std::to_string(percent) + "% " + std::string(label);
  (void)std::fputs((kEraseLine + line.substr(0, UsableColumns())).c_str(), stderr);
  is_drawn_ = true;
  drawn_at_ = now;
}

void ProgressBar::Clear() {
  if (is_drawn_) (void)std::fputs(kEraseLine, stderr);
  is_drawn_ = false;
}

void ProgressBar::Leave(double fraction, std::string_view label) {
  is_drawn_ = false;
  Show(fraction, label);
  if (is_drawn_) (void)std::fputs("\n", stderr);
  is_drawn_ = false;
}

}  // namespace shardwise
