#include "tools/cli/frame/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <string>

namespace shardwise::cli {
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
  std::string bar(percent * kBarWidth / 100, '#');
  bar.resize(kBarWidth, '-');
  const std::string line = "[" + bar + "] " + std::to_string(percent) + "% " + std::string(label);
  std::cerr << kEraseLine + line.substr(0, UsableColumns());
  is_drawn_ = true;
  drawn_at_ = now;
}

void ProgressBar::Clear() {
  if (is_drawn_) std::cerr << kEraseLine;
  is_drawn_ = false;
}

}  // namespace shardwise::cli
