// One shard of a table, in this process's memory: rows, slots, admission and eviction.
//
// A write has two halves. Reserve finds the memory that it could need, and may fail; the write
// itself then allocates nothing. So a server can promise a commit when it stages an update.
//
// What it holds depends only on the order of the writes: no clock or hash has a say.

#ifndef SHARDWISE_CC_TABLE_SHARD_H_
#define SHARDWISE_CC_TABLE_SHARD_H_

#include <array>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/base/byte_budget.h"
#include "cc/kernels/update/pool.h"
#include "cc/table/changes.h"
#include "cc/table/initial_rows.h"
#include "cc/table/options.h"
#include "cc/table/records.h"
#include "cc/table/snapshot.h"

namespace shardwise {

// Where the rows of some keys were in a shard. Until it loses a row, only those that were absent
// need a second search.
struct RowNumbers {
  static absl::StatusOr<RowNumbers> ForKeys(int64_t count);

  Tensor numbers;        // A uint32 for each key.
  int64_t version = -1;  // Of the shard's numbering.
  int64_t size = 0;      // How many rows the shard had.
};

inline constexpr int64_t kLargestUnsummedRow = 4096;  // In bytes.

// A push has one of these, of SumType: a row for each key, or a bag of rows to sum for each.
struct PushedGradients {
  const char* rows;
  const Pooling* bags;
};

// Const methods may run on several threads at once. Large calls use the thread pool.
class TableShard {
 public:
  // A promise of room for more keys. It may be destroyed on any thread, and after the shard.
  struct Room {
    ByteBudget::Reservation rows;
    ByteBudget::Reservation kept_rows;  // For keys that have a row, but may lose it meanwhile.
    ByteBudget::Reservation counts;
  };

  // `options` are complete, and this shard's own.
  static absl::StatusOr<std::unique_ptr<TableShard>> Create(const TableOptions& options,
                                                            MemorySource memory = nullptr);

  const TableOptions& options() const { return options_; }
  TableState state() const;
  const InitialRows& initial_rows() const { return *initial_rows_; }

  // The address of each key's row, or null. Good until the next call that is not const.
  void Find(Keys keys, const char** rows, RowNumbers* found = nullptr) const;
  // Where a slot begins, counted from its row.
  int64_t offset_of(int32_t slot) const { return offsets_[slot]; }
  // What stands in the place of a row and its slots when it is new. The row itself is zeros.
  const char* blank_record() const { return blank_.data(); }

  // Copies `count` entries from `first` on, which are in range, to `out`, `stride` bytes apart.
  // Ages are as they were, or will be, after `steps` pushes.
  void ReadColumn(const Column& column, int64_t first, int64_t count, char* out, int64_t stride,
                  int64_t steps) const;

  // Takes no time to speak of. Until it is destroyed, writes first keep what they change for it, in
  // `memory`.
  std::shared_ptr<TableSnapshot> Snapshot(const MemorySource& memory);

  // Has writes note themselves in `next`, which may be null. Returns the last such, or null if that
  // has missed something: a reset, or a write for which it had no memory.
  std::unique_ptr<TableChanges> Track(std::unique_ptr<TableChanges> next) noexcept {
    return std::exchange(changes_, std::move(next));
  }

  // Finds room for a row for each of `row_keys`, and for `counts` more counts, whatever other
  // writes come first.
  absl::StatusOr<Room> Reserve(Keys row_keys, int64_t counts, RowNumbers& found);

  // The writes. Their keys are distinct, and `found` is for those keys.
  // `ages` and `counts` may be null, for zeros and ones.

  // Needs room for rows and, with a `min_count`, for counts.
  void Push(Keys keys, PushedGradients gradients, const int32_t* counts,
            RowNumbers& found) noexcept;
  // Needs room for rows. A row that is there keeps its slots.
  void Assign(Keys keys, const char* rows, const int64_t* ages, RowNumbers& found) noexcept;
  // Passes over keys without a row.
  void AssignSlot(int32_t slot, Keys keys, const char* values, RowNumbers& found) noexcept;
  // Needs room for counts. Passes over keys with a row.
  void SetCounts(Keys keys, const int32_t* counts, const int64_t* ages) noexcept;
  void Remove(Keys keys) noexcept;
  void SetLearningRate(double rate) noexcept { state_.learning_rate = rate; }
  // Empties it, keeping its memory, and takes the steps, learning rate and tallies of `state`.
  void Reset(const TableState& state, std::shared_ptr<const InitialRows> initial_rows) noexcept;

 private:
  using Offsets = std::array<int64_t, kMaxSlots + 2>;  // Of the row and each slot; then the end.

  TableShard(const TableOptions& options, const Offsets& offsets, MemorySource memory);

  absl::StatusOr<Room> Promise(int64_t new_rows, int64_t kept_rows, int64_t counts);
  void KeepOld(TableSnapshot::Change change, absl::Span<const uint32_t> numbers) noexcept;
  void RemoveRow(uint32_t number);
  void RemoveCount(uint32_t number);
  void FindAbsent(Keys keys, uint32_t* numbers) const;
  uint32_t* FindNumbers(Keys keys, RowNumbers& found) const;
  uint32_t AddRow(Keys keys, size_t i, int64_t time);
  // Counts a key that has no row, and says whether it has now earned one.
  bool Count(int64_t key, int32_t occurrences);
  void ForgetCount(int64_t key);
  int64_t TimeOf(const int64_t* ages, size_t i) const;
  // Initializes the slots of the rows from `first` on and, if asked, the rows too.
  void InitializeFrom(int64_t first, bool rows_too);
  void EvictExpired();
  void EvictExcess();

  const TableOptions options_;
  const Offsets offsets_;
  const MemorySource memory_;
  Tensor blank_;
  std::shared_ptr<const InitialRows> initial_rows_;
  TableState state_;  // But for what state() works out.
  Records rows_;      // Each is a row with its slots behind it.
  Records counts_;    // Each is an int32.
  ByteBudget promised_rows_{INT64_MAX};
  ByteBudget promised_kept_rows_{INT64_MAX};
  ByteBudget promised_counts_{INT64_MAX};
  std::vector<std::weak_ptr<TableSnapshot>> snapshots_;
  std::unique_ptr<TableChanges> changes_;
  int64_t version_ = 0;
  int64_t lost_rows_ = 0;  // At least as many as the kept rows that have been removed since.
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_TABLE_SHARD_H_
