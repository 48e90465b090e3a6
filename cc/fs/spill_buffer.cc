#include "cc/fs/spill_buffer.h"

#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<int64_t> SpillBuffer::Append(absl::string_view bytes) {
  constexpr size_t kMostInMemory = 1 << 20;
  if (tail_.size() >= kMostInMemory) {
    if (file_ == nullptr) {
      SW_ASSIGN_OR_RETURN(file_, File::Scratch());
    }
    SW_RETURN_IF_ERROR(file_->Write(spilled_, tail_));
    spilled_ += static_cast<int64_t>(tail_.size());
    tail_.clear();
  }
  const int64_t start = spilled_ + static_cast<int64_t>(tail_.size());
  tail_.append(bytes.data(), bytes.size());
  return start;
}

absl::StatusOr<std::string> SpillBuffer::Read(int64_t offset, int64_t size) const {
  if (offset < spilled_) return file_->Read(offset, size);
  return tail_.substr(offset - spilled_, size);
}

absl::Status SpillBuffer::Overwrite(int64_t offset, absl::string_view bytes) {
  if (offset < spilled_) return file_->Write(offset, bytes);
  bytes.copy(tail_.data() + (offset - spilled_), bytes.size());
  return absl::OkStatus();
}

}  // namespace shardwise
