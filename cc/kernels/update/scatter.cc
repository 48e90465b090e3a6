// Threads share a scatter by ownership: a hash deals out the table's rows, and each thread walks
// all the indices and applies those that are its own. So there are no atomics, every row sees its
// updates in order, and a run of popular neighbouring rows is spread over the threads.

#include "cc/kernels/update/scatter.h"

#include <algorithm>
#include <array>

#include "cc/base/thread_pool.h"
#include "cc/kernels/update/row_kernel.h"

namespace shardwise {
namespace {

constexpr int64_t kBytesPerOwner = int64_t{512} << 10;
// Every owner reads every index, which pays only while it has this much of a row to itself.
constexpr int64_t kRowBytesPerOwner = 32;

int64_t OwnerOf(int64_t row, int64_t owners) {
  const uint64_t hash = (static_cast<uint64_t>(row) * 0x9E3779B97F4A7C15) >> 32;
  return static_cast<int64_t>((hash * static_cast<uint64_t>(owners)) >> 32);
}

// As with an index that pads a batch. One owner would then have nearly all the work.
bool IsMostlyOneRow(absl::Span<const int64_t> rows) {
  constexpr size_t kSamples = 32;
  size_t same = 0;
  for (size_t i = 0; i < kSamples; ++i) {
    same += rows[i * rows.size() / kSamples] == rows[rows.size() / 2] ? 1 : 0;
  }
  return same > kSamples * 3 / 4;
}

void ScatterOwnRows(RowKernel kernel, const RowJob& whole, int64_t owner, int64_t owners) {
  constexpr int64_t kBatch = 2048;
  std::array<int64_t, kBatch> rows;
  std::array<int64_t, kBatch> update_rows;
  RowJob job = whole;
  job.rows = rows.data();
  job.update_rows = update_rows.data();
  for (int64_t i = 0; i < whole.count;) {
    int64_t count = 0;
    for (; i < whole.count && count < kBatch; ++i) {
      rows[count] = whole.rows[i];
      update_rows[count] = i;
      count += static_cast<int64_t>(OwnerOf(whole.rows[i], owners) == owner);
    }
    job.count = count;
    kernel(job);
  }
}

}  // namespace

void ScatterRows(Combine combine, DType dtype, void* table, int64_t width,
                 absl::Span<const int64_t> rows, const void* updates, int64_t update_stride) {
  RowJob job;
  job.old = job.out = static_cast<char*>(table);
  job.rows = rows.data();
  job.updates = static_cast<const char*>(updates);
  job.update_stride = update_stride;
  job.count = static_cast<int64_t>(rows.size());
  job.row_bytes = width * DTypeSize(dtype);
  const RowKernel kernel = FindRowKernel(combine, dtype, width);
  const int64_t owners = std::min({int64_t{ThreadCount()}, job.row_bytes / kRowBytesPerOwner,
                                   job.count * job.row_bytes / kBytesPerOwner});
  if (owners < 2 || IsMostlyOneRow(rows)) return kernel(job);
  ParallelFor(owners, 1, [&](int64_t begin, int64_t end) {
    if (end - begin == owners) return kernel(job);  // The pool is busy.
    for (int64_t owner = begin; owner < end; ++owner) ScatterOwnRows(kernel, job, owner, owners);
  });
}

}  // namespace shardwise
