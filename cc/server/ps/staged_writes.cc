#include "cc/server/ps/staged_writes.h"

#include <algorithm>
#include <utility>

#include "cc/base/status.h"

namespace shardwise::server {
namespace {

// What a write and a read's round trip cost besides their elements, as bytes that take as long.
constexpr int64_t kCostOfAWrite = 1024;
constexpr int64_t kCostOfARead = int64_t{256} << 10;
// Larger writes are not compared, since the server's other requests wait meanwhile.
constexpr int64_t kMaxRepeatedBytes = int64_t{16} << 20;

int64_t CostOf(const PlannedWrite& write) { return write.bytes_written() + kCostOfAWrite; }

}  // namespace

void StagedWrites::Add(std::unique_ptr<StagedWrite> write) {
  const PlannedWrite& plan = write->plan;
  const MutexLock lock(mutex_);
  runs_.push_back({std::move(write), runs_.empty() ? 1 : runs_.back().end + 1});
  cost_ += CostOf(plan);
  only_rows_ &= plan.prepared().row_axes == 1 || IsGradient(plan.prepared().info->code);
}

bool StagedWrites::Repeat(const PlannedWrite& write, int32_t slot) {
  const MutexLock lock(mutex_);
  if (runs_.empty() || write.bytes_written() > kMaxRepeatedBytes ||
      slot != runs_.back().write->slot || !write.SameAs(runs_.back().write->plan)) {
    return false;
  }
  ++runs_.back().end;
  cost_ += CostOf(write);
  return true;
}

size_t StagedWrites::size() const {
  const MutexLock lock(mutex_);
  return runs_.empty() ? 0 : runs_.back().end;
}

int64_t StagedWrites::cost_to_apply() const {
  const MutexLock lock(mutex_);
  return cost_;
}

int64_t StagedWrites::cost_to_read(const Shard& shard) const {
  const MutexLock lock(mutex_);
  return cost_ + (only_rows_ ? 0 : shard.memory.bytes());
}

const StagedWrite& StagedWrites::at(size_t index) const {
  const MutexLock lock(mutex_);
  const auto is_before = [&](const Run& run) { return run.end <= index; };
  return *std::partition_point(runs_.begin(), runs_.end(), is_before)->write;
}

void StagedWrites::ApplyTo(Shard& shard) const noexcept {
  for (size_t i = 0, count = size(); i < count; ++i) {
    const StagedWrite& write = at(i);
    shard.Apply(write.plan, write.slot);
  }
}

absl::StatusOr<Tensor> StagedWrites::Read(const Shard& shard, size_t count,
                                          const PreparedOperation& read, int64_t bytes,
                                          int32_t slot) {
  const Tensor& array = shard.array_at(slot);
  std::unique_ptr<View>& kept = views_[slot];
  std::unique_ptr<View> view = std::move(kept);  // It is put back only if all goes well.
  if (view != nullptr && view->version != shard.version &&
      view->cost_of_reads >= view->cost_of_writes + view->overlay.bytes()) {
    view = nullptr;
  }
  if (view == nullptr) view = std::make_unique<View>(memory_, shard.version);
  for (; view->writes < count; ++view->writes) {
    const StagedWrite& write = at(view->writes);
    view->cost_of_writes += CostOf(write.plan);
    if (write.slot != slot || IsGradient(write.plan.prepared().info->code)) continue;
    SW_RETURN_IF_ERROR(view->overlay.Write(array, write.plan));
  }
  SW_ASSIGN_OR_RETURN(Tensor result, view->overlay.Read(array, read));
  view->cost_of_reads += bytes + kCostOfARead;
  kept = std::move(view);
  return result;
}

}  // namespace shardwise::server
