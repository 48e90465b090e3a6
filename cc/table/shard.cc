// A write finds its keys in parallel, changes the index on one thread, in the order of the keys,
// and then works on the rows in parallel again.

#include "cc/table/shard.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/update/pool.h"
#include "cc/optim/state.h"
#include "cc/optim/step.h"

namespace shardwise {
namespace {

using Change = TableSnapshot::Change;

constexpr uint32_t kAbsent = KeyIndex::kAbsent;
constexpr int64_t kKeysPerTask = 4096;
constexpr size_t kKeysAhead = 12;
constexpr int64_t kBlock = 256;  // Of scratch space on the stack.

int64_t SizeOf(Keys keys) { return static_cast<int64_t>(keys.size()); }

std::vector<Column> SlotsOf(const TableOptions& options) {
  const std::vector<Column> all = options.columns();
  const size_t count = options.optimizer ? options.optimizer->slots().size() : 0;
  return {all.begin() + 1, all.begin() + 1 + count};
}

}  // namespace

absl::StatusOr<RowNumbers> RowNumbers::ForKeys(int64_t count) {
  SW_ASSIGN_OR_RETURN(Tensor numbers, Tensor::Allocate(DType::kUint32, {count}));
  return RowNumbers{std::move(numbers)};
}

TableShard::TableShard(const TableOptions& options, const Offsets& offsets, MemorySource memory)
    : options_(options),
      offsets_(offsets),
      memory_(std::move(memory)),
      rows_(offsets.back(), options.ttl > 0 || options.max_rows > 0),
      counts_(sizeof(int32_t), options.ttl > 0) {}

absl::StatusOr<std::unique_ptr<TableShard>> TableShard::Create(const TableOptions& options,
                                                               MemorySource memory) {
  const std::vector<Column> slots = SlotsOf(options);
  Offsets offsets = {0, slots.empty() ? options.row_bytes() : (options.row_bytes() + 3) / 4 * 4};
  for (size_t i = 0; i < kMaxSlots; ++i) {
    offsets[i + 2] = offsets[i + 1] + (i < slots.size() ? slots[i].entry_bytes() : 0);
  }
  std::unique_ptr<TableShard> shard(new TableShard(options, offsets, std::move(memory)));
  SW_ASSIGN_OR_RETURN(shard->initial_rows_,
                      InitialRows::Create(*options.initializer, options.dtype, options.dim));
  SW_ASSIGN_OR_RETURN(shard->blank_, Tensor::Zeros(DType::kUint8, {offsets.back()}));
  for (const Column& slot : slots) {
    const Optimizer& optimizer = *options.optimizer;
    const double first = optimizer.InitialValue(optimizer.slots()[slot.number - 1]);
    SW_ASSIGN_OR_RETURN(Tensor value, InitialValue({slot.name, slot.entry, first}));
    SW_ASSIGN_OR_RETURN(value, MakeContiguous(value));
    std::memcpy(shard->blank_.data() + offsets[slot.number], value.data(), value.num_bytes());
  }
  if (options.optimizer) shard->state_.learning_rate = options.optimizer->lr;
  return shard;
}

TableState TableShard::state() const {
  TableState state = state_;
  state.rows = rows_.size();
  state.counted = counts_.size();
  state.bytes = rows_.bytes() + counts_.bytes();
  state.initializer = initial_rows_->recipe();
  return state;
}

void TableShard::Find(Keys keys, const char** rows, RowNumbers* found) const {
  ParallelFor(SizeOf(keys), kKeysPerTask, [&](int64_t begin, int64_t end) {
    std::array<uint32_t, kKeysPerTask> scratch;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t count = 0; (count = std::min(kKeysPerTask, end - begin)) > 0; begin += count) {
      uint32_t* numbers = found != nullptr ? found->numbers.as<uint32_t>() + begin : scratch.data();
      rows_.index().Find(keys.subspan(begin, count), numbers);
      for (int64_t i = 0; i < count; ++i) {
        rows[begin + i] = numbers[i] != kAbsent ? rows_[numbers[i]] : nullptr;
      }
    }
  });
  if (found == nullptr) return;
  found->version = version_;
  found->size = rows_.size();
}

void TableShard::FindAbsent(Keys keys, uint32_t* numbers) const {
  std::array<int64_t, kBlock> absent{};
  std::array<uint32_t, kBlock> places{};
  std::array<uint32_t, kBlock> now{};
  for (size_t i = 0; i < keys.size();) {
    size_t count = 0;
    for (; i < keys.size() && count < kBlock; ++i) {
      absent[count] = keys[i];
      places[count] = static_cast<uint32_t>(i);
      count += numbers[i] == kAbsent ? 1 : 0;
    }
    rows_.index().Find(Keys(absent.data(), count), now.data());
    for (size_t j = 0; j < count; ++j) numbers[places[j]] = now[j];
  }
}

uint32_t* TableShard::FindNumbers(Keys keys, RowNumbers& found) const {
  uint32_t* const numbers = found.numbers.as<uint32_t>();
  if (keys.empty()) return numbers;
  const bool none_moved = std::exchange(found.version, version_) == version_;
  if (std::exchange(found.size, rows_.size()) == rows_.size() && none_moved) return numbers;
  ParallelFor(SizeOf(keys), kKeysPerTask, [&](int64_t begin, int64_t end) {
    const Keys some = keys.subspan(begin, end - begin);
    none_moved ? FindAbsent(some, numbers + begin) : rows_.index().Find(some, numbers + begin);
  });
  return numbers;
}

void TableShard::ReadColumn(const Column& column, int64_t first, int64_t count, char* out,
                            int64_t stride, int64_t steps) const {
  const Records& records = column.is_of_counts() ? counts_ : rows_;
  const bool keys = column.number == Column::kKeys || column.number == Column::kCountedKeys;
  const bool ages = column.number == Column::kAges || column.number == Column::kCountAges;
  const int64_t offset = column.number <= kMaxSlots ? offsets_[column.number] : 0;
  const int64_t bytes = column.entry_bytes();
  for (int64_t i = first; i < first + count; ++i, out += stride) {
    const auto number = static_cast<uint32_t>(i);
    if (keys || ages) {
      const int64_t word = keys ? records.index().key(number) : steps - records.time(number);
      std::memcpy(out, &word, sizeof word);
    } else {
      std::memcpy(out, records[number] + offset, bytes);
    }
  }
}

std::shared_ptr<TableSnapshot> TableShard::Snapshot(const MemorySource& memory) {
  const auto has_ended = [](const auto& snapshot) { return snapshot.expired(); };
  snapshots_.erase(std::remove_if(snapshots_.begin(), snapshots_.end(), has_ended),
                   snapshots_.end());
  auto snapshot = std::make_shared<TableSnapshot>(*this, memory);
  snapshots_.push_back(snapshot);
  return snapshot;
}

void TableShard::KeepOld(Change change, absl::Span<const uint32_t> numbers) noexcept {
  for (const std::weak_ptr<TableSnapshot>& weak : snapshots_) {
    if (const auto snapshot = weak.lock()) snapshot->Keep(*this, change, numbers);
  }
  if (changes_ != nullptr && !changes_->Note(change, numbers, rows_.index())) changes_ = nullptr;
}

absl::StatusOr<TableShard::Room> TableShard::Reserve(Keys row_keys, int64_t counts,
                                                     RowNumbers& found) {
  // Taking every key for new saves a search, and is worth a little memory that stays untouched.
  const int64_t count = SizeOf(row_keys);
  if (promised_rows_.used() + count <= rows_.size() / 16) {
    if (absl::StatusOr<Room> room = Promise(count, 0, counts); room.ok()) return room;
  }
  const uint32_t* const numbers = FindNumbers(row_keys, found);
  const int64_t absent = std::count(numbers, numbers + count, kAbsent);
  return Promise(absent, count - absent, counts);
}

absl::StatusOr<TableShard::Room> TableShard::Promise(int64_t new_rows, int64_t kept_rows,
                                                     int64_t counts) {
  lost_rows_ = std::min(lost_rows_, promised_kept_rows_.used());
  Room room{promised_rows_.Charge(new_rows), promised_kept_rows_.Charge(kept_rows),
            promised_counts_.Charge(counts)};
  absl::Status status = counts_.Reserve(counts_.size() + promised_counts_.used(), memory_);
  if (status.ok())
    status = rows_.Reserve(rows_.size() + promised_rows_.used() + lost_rows_, memory_);
  if (status.ok()) return room;
  return Annotate(status, absl::StrCat(options_.label(), " cannot grow past ", rows_.size(),
                                       " rows in this shard"));
}

void TableShard::Push(Keys keys, PushedGradients gradients, const int32_t* counts,
                      RowNumbers& found) noexcept {
  state_.steps = std::min(state_.steps + 1, kMaxSteps);
  uint32_t* const numbers = FindNumbers(keys, found);
  KeepOld(Change::kValues, {numbers, keys.size()});
  const int64_t before = rows_.size();
  const bool keeps_times = rows_.keeps_times();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (numbers[i] != kAbsent) {
      if (keeps_times) rows_.SetTime(numbers[i], state_.steps);
    } else if (Count(keys[i], counts != nullptr ? counts[i] : 1)) {
      numbers[i] = AddRow(keys, i, state_.steps);
    }
  }
  state_.admissions += rows_.size() - before;
  InitializeFrom(before, /*rows_too=*/true);

  const std::array<int64_t, 2>& seed = initial_rows_->recipe().seed;
  const Step step(*options_.optimizer, state_.learning_rate, state_.steps, Step::Extent::kByRows,
                  options_.dtype, options_.dim, Mix(seed[0]) ^ static_cast<uint64_t>(seed[1]));
  const int64_t gradient_bytes = options_.dim * DTypeSize(SumType(options_.dtype));
  const auto apply = [&](int64_t begin, int64_t end, const char* first_gradient) {
    step.ApplyEach(begin, end, [&](int64_t i, RowUpdate& update) {
      if (numbers[i] == kAbsent) return false;
      char* const row = rows_[numbers[i]];
      const char* const gradient = first_gradient + (i - begin) * gradient_bytes;
      update = {row, {row + offsets_[1], row + offsets_[2]}, gradient, keys[i]};
      return true;
    });
  };
  ParallelFor(SizeOf(keys), GrainOfRows(offsets_.back()), [&](int64_t begin, int64_t end) {
    if (gradients.bags == nullptr)
      return apply(begin, end, gradients.rows + begin * gradient_bytes);
    alignas(64) char sums[8 * kLargestUnsummedRow];
    const int64_t block = int64_t{sizeof sums} / gradient_bytes;
    for (; begin < end; begin += block) {
      PoolRows(*gradients.bags, begin, std::min(begin + block, end), sums);
      apply(begin, std::min(begin + block, end), sums);
    }
  });
  EvictExpired();
  EvictExcess();
}

uint32_t TableShard::AddRow(Keys keys, size_t i, int64_t time) {
  if (i + kKeysAhead < keys.size()) rows_.index().PrepareToAdd(keys[i + kKeysAhead]);
  return rows_.Add(keys[i], time);
}

bool TableShard::Count(int64_t key, int32_t occurrences) {
  if (options_.min_count == 1) return true;
  const uint32_t number = counts_.index().Find(key);
  const auto count_of = [&](uint32_t at) -> int32_t& {
    return *reinterpret_cast<int32_t*>(counts_[at]);
  };
  const int64_t total =
      int64_t{std::max(occurrences, 0)} + (number != kAbsent ? count_of(number) : 0);
  if (total >= options_.min_count) {
    ForgetCount(key);
    return true;
  }
  KeepOld(Change::kAllOfACount, {number});
  if (number != kAbsent) counts_.SetTime(number, state_.steps);
  count_of(number != kAbsent ? number : counts_.Add(key, state_.steps)) =
      static_cast<int32_t>(total);
  return false;
}

void TableShard::ForgetCount(int64_t key) {
  const uint32_t number = counts_.index().Find(key);
  if (number != kAbsent) RemoveCount(number);
}

void TableShard::RemoveCount(uint32_t number) {
  KeepOld(Change::kAllOfACount, {number, static_cast<uint32_t>(counts_.size() - 1)});
  counts_.Remove(number);
  ++state_.moves;
}

int64_t TableShard::TimeOf(const int64_t* ages, size_t i) const {
  return state_.steps - (ages != nullptr ? std::clamp<int64_t>(ages[i], 0, kMaxSteps) : 0);
}

void TableShard::InitializeFrom(int64_t first, bool rows_too) {
  const int64_t slot_bytes = offsets_.back() - offsets_[1];
  if (slot_bytes == 0 && !rows_too) return;
  ParallelFor(
      rows_.size() - first, GrainOfRows(4 * offsets_.back()), [&](int64_t begin, int64_t end) {
        std::array<int64_t, kBlock> keys{};
        std::array<char*, kBlock> rows{};
        for (int64_t count = 0; (count = std::min(kBlock, end - begin)) > 0; begin += count) {
          for (int64_t i = 0; i < count; ++i) {
            const auto number = static_cast<uint32_t>(first + begin + i);
            keys[i] = rows_.index().key(number);
            rows[i] = rows_[number];
            std::memcpy(rows[i] + offsets_[1], blank_.data() + offsets_[1], slot_bytes);
          }
          if (rows_too) initial_rows_->Fill(Keys(keys.data(), count), rows.data());
        }
      });
}

void TableShard::Assign(Keys keys, const char* rows, const int64_t* ages,
                        RowNumbers& found) noexcept {
  uint32_t* const numbers = FindNumbers(keys, found);
  KeepOld(Change::kRowsOnly, {numbers, keys.size()});
  const int64_t before = rows_.size();
  for (size_t i = 0; i < keys.size(); ++i) {
    if (numbers[i] != kAbsent) {
      rows_.SetTime(numbers[i], TimeOf(ages, i));
    } else {
      ForgetCount(keys[i]);
      numbers[i] = AddRow(keys, i, TimeOf(ages, i));
    }
  }
  const int64_t bytes = options_.row_bytes();
  // Two threads that touch one fresh huge page would both clear it.
  const int64_t grain = GrainOfRows(bytes) * (rows_.size() > before ? 8 : 1);
  ParallelFor(SizeOf(keys), grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) std::memcpy(rows_[numbers[i]], rows + i * bytes, bytes);
  });
  InitializeFrom(before, /*rows_too=*/false);
  EvictExcess();
}

void TableShard::AssignSlot(int32_t slot, Keys keys, const char* values,
                            RowNumbers& found) noexcept {
  uint32_t* const numbers = FindNumbers(keys, found);
  KeepOld(Change::kValues, {numbers, keys.size()});
  const int64_t bytes = offsets_[slot + 1] - offsets_[slot];
  for (size_t i = 0; i < keys.size(); ++i, values += bytes) {
    if (numbers[i] != kAbsent) std::memcpy(rows_[numbers[i]] + offsets_[slot], values, bytes);
  }
}

void TableShard::SetCounts(Keys keys, const int32_t* counts, const int64_t* ages) noexcept {
  for (size_t i = 0; i < keys.size(); ++i) {
    if (rows_.index().Find(keys[i]) != kAbsent) continue;
    ForgetCount(keys[i]);
    const int32_t count = std::max(counts[i], 0);
    std::memcpy(counts_[counts_.Add(keys[i], TimeOf(ages, i))], &count, sizeof count);
  }
}

void TableShard::RemoveRow(uint32_t number) {
  KeepOld(Change::kAllOfARow, {number, static_cast<uint32_t>(rows_.size() - 1)});
  rows_.Remove(number);
  ++state_.moves;
  ++version_;
  ++lost_rows_;
}

void TableShard::Remove(Keys keys) noexcept {
  for (const int64_t key : keys) {
    const uint32_t number = rows_.index().Find(key);
    if (number == kAbsent) {
      ForgetCount(key);
    } else {
      RemoveRow(number);
    }
  }
}

void TableShard::EvictExpired() {
  if (options_.ttl == 0) return;
  const auto has_expired = [&](const Records& records) {
    return records.size() > 0 && state_.steps - records.time(records.oldest()) >= options_.ttl;
  };
  for (; has_expired(rows_); ++state_.evictions) RemoveRow(rows_.oldest());
  while (has_expired(counts_)) RemoveCount(counts_.oldest());
}

void TableShard::EvictExcess() {
  while (options_.max_rows > 0 && rows_.size() > options_.max_rows) {
    RemoveRow(rows_.oldest());
    ++state_.evictions;
  }
}

void TableShard::Reset(const TableState& state,
                       std::shared_ptr<const InitialRows> initial_rows) noexcept {
  changes_ = nullptr;
  if (std::any_of(snapshots_.begin(), snapshots_.end(), [](auto& one) { return !one.expired(); })) {
    for (uint32_t number = 0; number < rows_.size(); ++number)
      KeepOld(Change::kAllOfARow, {number});
    for (uint32_t number = 0; number < counts_.size(); ++number)
      KeepOld(Change::kAllOfACount, {number});
  }
  ++version_;
  lost_rows_ += rows_.size();
  rows_.Clear();
  counts_.Clear();
  initial_rows_ = std::move(initial_rows);
  const auto tally = [](int64_t count) { return std::clamp<int64_t>(count, 0, kMaxSteps); };
  state_.steps = tally(state.steps);
  state_.admissions = tally(state.admissions);
  state_.evictions = tally(state.evictions);
  state_.learning_rate = state.learning_rate;
  ++state_.moves;
}

}  // namespace shardwise
