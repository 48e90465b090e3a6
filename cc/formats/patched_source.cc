#include "cc/formats/patched_source.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <string>
#include <utility>

#include "cc/base/status.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

absl::Status DoesNotFit(const RowPatch& patch) {
  return Damaged(patch.rows->origin(), "the increment does not fit its base");
}

class PatchedReader final : public ArrayReader {
 public:
  PatchedReader(const ArraySource& base, const RowPatch& patch) : base_(base), patch_(patch) {}

  absl::Status Open() {
    SW_ASSIGN_OR_RETURN(loaded_, patch_.numbers->Load());
    numbers_ = {loaded_->as<uint32_t>(), static_cast<size_t>(loaded_->num_elements())};
    const int64_t gained = std::max<int64_t>(patch_.length - base_.shape()[0], 0);
    if ((!numbers_.empty() && numbers_.back() >= patch_.length) ||
        numbers_.end() - FirstFrom(base_.shape()[0]) != gained) {
      return DoesNotFit(patch_);
    }
    SW_ASSIGN_OR_RETURN(old_rows_, base_.NewReader());
    SW_ASSIGN_OR_RETURN(new_rows_, patch_.rows->NewReader());
    return absl::OkStatus();
  }

  absl::Status Read(const Region& region, char* out) override {
    const int64_t first = region.offset[0];
    Region part = region;
    part.extents[0] = std::min(region.extents[0], base_.shape()[0] - first);
    if (part.extents[0] > 0) {
      SW_RETURN_IF_ERROR(old_rows_->Read(part, out));
      for (int64_t i = 0, count = patch_.growth != 0 ? part.size() : 0; i < count; ++i) {
        uint64_t word = 0;
        std::memcpy(&word, out + i * sizeof word, sizeof word);
        word += patch_.growth;
        std::memcpy(out + i * sizeof word, &word, sizeof word);
      }
    }
    const uint32_t* const begin = FirstFrom(first);
    part.offset[0] = begin - numbers_.begin();
    part.extents[0] = FirstFrom(first + region.extents[0]) - begin;
    if (part.extents[0] == 0) return absl::OkStatus();
    const int64_t row_bytes = region.size() / region.extents[0] * base_.element_size();
    std::string rows(part.extents[0] * row_bytes, '\0');
    SW_RETURN_IF_ERROR(new_rows_->Read(part, rows.data()));
    for (int64_t i = 0; i < part.extents[0]; ++i) {
      rows.copy(out + (begin[i] - first) * row_bytes, row_bytes, i * row_bytes);
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    SW_RETURN_IF_ERROR(old_rows_->Finish());
    return new_rows_->Finish();
  }

 private:
  const uint32_t* FirstFrom(int64_t row) const {
    return std::lower_bound(numbers_.begin(), numbers_.end(), row);
  }

  const ArraySource& base_;
  const RowPatch& patch_;
  std::shared_ptr<const Tensor> loaded_;
  absl::Span<const uint32_t> numbers_;
  std::unique_ptr<ArrayReader> old_rows_;
  std::unique_ptr<ArrayReader> new_rows_;
};

class PatchedSource final : public ArraySource {
 public:
  PatchedSource(TensorSpec spec, SourcePtr base, RowPatch patch)
      : ArraySource(std::move(spec), patch.rows->origin()),
        base_(std::move(base)),
        patch_(std::move(patch)) {}

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    auto reader = std::make_unique<PatchedReader>(*base_, patch_);
    SW_RETURN_IF_ERROR(reader->Open());
    return reader;
  }

 private:
  const SourcePtr base_;
  const RowPatch patch_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const Tensor>> PatchNumbers::Load() {
  MutexLock lock(mutex_);
  if (auto loaded = loaded_.lock()) return loaded;
  lock.Unlock();
  SW_ASSIGN_OR_RETURN(Tensor numbers, ReadTensor(*source_));
  const bool is_list = numbers.dtype() == DType::kUint32 && numbers.rank() == 1;
  const uint32_t* const begin = is_list ? numbers.as<uint32_t>() : nullptr;
  const uint32_t* const end = is_list ? begin + numbers.num_elements() : nullptr;
  if (!is_list || std::adjacent_find(begin, end, std::greater_equal<>()) != end) {
    return Damaged(source_->origin(), "the numbers of an increment's rows do not rise");
  }
  const auto loaded = std::make_shared<const Tensor>(std::move(numbers));
  lock.Lock();
  loaded_ = loaded;
  return loaded;
}

absl::StatusOr<SourcePtr> PatchRows(SourcePtr base, RowPatch patch) {
  TensorSpec spec = base->spec();
  const Shape& count = patch.numbers->source()->shape();
  if (spec.shape.empty() || count.size() != 1 || patch.length < 0 ||
      patch.length - count[0] > spec.shape[0] ||
      (patch.growth != 0 && spec.dtype != DType::kInt64)) {
    return DoesNotFit(patch);
  }
  spec.shape[0] = count[0];
  if (patch.rows->spec() != spec) return DoesNotFit(patch);
  spec.shape[0] = patch.length;
  return std::make_shared<PatchedSource>(std::move(spec), std::move(base), std::move(patch));
}

}  // namespace shardwise
