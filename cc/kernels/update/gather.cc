#include "cc/kernels/update/gather.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "cc/base/thread_pool.h"
#include "cc/kernels/update/row_kernel.h"

namespace shardwise {
namespace {

// How many rows are worth a thread's while. However short, a row costs a cache line.
int64_t RowsPerTask(int64_t row_bytes) {
  return 1 + (int64_t{512} << 10) / std::max<int64_t>(row_bytes, 32);
}

}  // namespace

void GatherRows(const void* table, int64_t row_stride, int64_t row_bytes,
                absl::Span<const int64_t> rows, void* out) {
  const auto count = static_cast<int64_t>(rows.size());
  ParallelFor(count, RowsPerTask(row_bytes), [&](int64_t begin, int64_t end) {
    RowJob job;
    job.old = job.out = static_cast<char*>(out) + begin * row_bytes;
    job.updates = static_cast<const char*>(table);
    job.update_rows = rows.data() + begin;
    job.update_stride = row_stride;
    job.count = end - begin;
    job.row_bytes = row_bytes;
    CopyRows(job);
  });
}

void SumRows(DType dtype, const void* table, int64_t width, absl::Span<const int64_t> rows,
             absl::Span<const int64_t> bounds, void* out) {
  const int64_t row_bytes = width * DTypeSize(dtype);
  const auto bags = static_cast<int64_t>(bounds.size()) - 1;
  if (bags == 0) return;
  const int64_t rows_per_bag = 1 + static_cast<int64_t>(rows.size()) / bags;
  const RowKernel add = FindRowKernel(Combine::kAdd, dtype, width);
  ParallelFor(bags, 1 + RowsPerTask(row_bytes) / rows_per_bag, [&](int64_t begin, int64_t end) {
    std::vector<int64_t> bag_of_row;
    bag_of_row.reserve(bounds[end] - bounds[begin]);
    for (int64_t bag = begin; bag < end; ++bag) {
      bag_of_row.insert(bag_of_row.end(), bounds[bag + 1] - bounds[bag], bag);
    }
    RowJob job;
    job.old = job.out = static_cast<char*>(out);
    job.rows = bag_of_row.data();
    job.updates = static_cast<const char*>(table);
    job.update_rows = rows.data() + bounds[begin];
    job.update_stride = job.row_bytes = row_bytes;
    job.count = bounds[end] - bounds[begin];
    std::memset(job.out + begin * row_bytes, 0, (end - begin) * row_bytes);
    add(job);
  });
}

}  // namespace shardwise
