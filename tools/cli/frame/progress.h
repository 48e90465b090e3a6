#ifndef SHARDWISE_TOOLS_CLI_FRAME_PROGRESS_H_
#define SHARDWISE_TOOLS_CLI_FRAME_PROGRESS_H_

#include <chrono>
#include <string_view>

namespace shardwise::cli {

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

 private:
  const bool is_terminal_;
  bool is_drawn_ = false;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_FRAME_PROGRESS_H_
