#include "cc/data/iterator.h"

#include <mutex>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/data/reader.h"

namespace shardwise {
namespace {

class LocalIterator final : public Iterator {
 public:
  explicit LocalIterator(Dataset dataset) : reader_(std::move(dataset)) {}

  absl::StatusOr<Value> Next(const Scope& /*scope*/) override {
    const std::lock_guard lock(mutex_);
    return reader_.Read(cursor_);
  }

  bool Wait(std::chrono::nanoseconds timeout) override {
    const std::lock_guard lock(mutex_);
    return reader_.Wait(cursor_, timeout);
  }

  absl::StatusOr<Value> ElementSpec() const override { return reader_.dataset().ElementSpec(); }

  absl::StatusOr<int64_t> IgnoredErrors() const override {
    const std::lock_guard lock(mutex_);
    return cursor_.ignored_errors;
  }

  absl::StatusOr<std::string> SaveState() const override {
    const std::lock_guard lock(mutex_);
    return EncodeCursor(reader_.dataset(), cursor_);
  }

  absl::Status CheckState(absl::string_view state) const override {
    return DecodeCursor(reader_.dataset(), state).status();
  }

  absl::Status RestoreState(absl::string_view state) override {
    SW_ASSIGN_OR_RETURN(const Cursor cursor, DecodeCursor(reader_.dataset(), state));
    const std::lock_guard lock(mutex_);
    cursor_ = cursor;
    return absl::OkStatus();
  }

 private:
  mutable std::mutex mutex_;
  DatasetReader reader_;
  Cursor cursor_;
};

}  // namespace

std::shared_ptr<Iterator> MakeIterator(Dataset dataset) {
  return std::make_shared<LocalIterator>(std::move(dataset));
}

}  // namespace shardwise
