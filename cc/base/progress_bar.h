#ifndef SHARDWISE_CC_BASE_PROGRESS_BAR_H_
#define SHARDWISE_CC_BASE_PROGRESS_BAR_H_

#include <chrono>
#include <string_view>

namespace shardwise {

// A bar on standard error if that is a terminal, and otherwise nothing. One caller at a time.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar() { Clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // `fraction` is from 0 to 1. Call it as often as you like: it draws at most 20 times a second.
  void Show(double fraction, std::string_view label);

  // Erases the bar, so that a line can be printed.
  void Clear();
  // Draws it a last time, and leaves that line on the terminal.
  void Leave(double fraction, std::string_view label);

 private:
  const bool is_terminal_;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_PROGRESS_BAR_H_
