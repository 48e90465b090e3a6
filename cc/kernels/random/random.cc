// A box is a set of runs: elements that are consecutive both in the whole array and in the output.
// Runs are queued until the groups that they touch fill a batch. The batch is then generated at
// once, in the first-level cache, and each run is copied out. Short runs thus keep the vectors as
// full as long ones do.

#include "cc/kernels/random/random.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cc/base/mix.h"
#include "cc/base/status.h"
#include "cc/base/thread_pool.h"
#include "cc/kernels/copy/copy.h"
#include "cc/kernels/random/sampler.h"

namespace shardwise {
namespace {

constexpr int64_t kGrain = int64_t{1} << 17;

// Where a box's elements come from and go to. Source strides count elements of the whole array.
struct Runs {
  Runs(ShapeView shape, ShapeView offset, const Tensor& out) : dst(out.data()) {
    const Shape strides = ContiguousStrides(shape, 1);
    for (size_t i = 0; i < shape.size(); ++i) {
      first += offset[i] * strides[i];
      const CopyAxis axis = {out.shape()[i], strides[i], out.byte_strides()[i]};
      if (axis.extent > 1) axes.push_back(axis);
    }
    while (!axes.empty() && axes.back().src_stride == length &&
           axes.back().dst_stride == length * out.element_size()) {
      length *= axes.back().extent;
      axes.pop_back();
    }
  }

  char* dst;
  int64_t first = 0;
  int64_t length = 1;
  CopyAxes axes;
};

class RunWriter {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the batch is scratch space.
  RunWriter(const PhiloxStream& stream, const Sampler& sampler, bool streaming)
      : stream_(stream),
        sampler_(sampler),
        element_size_(DTypeSize(sampler.dtype())),
        group_bits_(sampler.group_size() == 4 ? 2 : 1),
        streaming_(streaming) {}

  // Writes elements [begin, end) of the box, counted in C order.
  void Write(const Runs& runs, int64_t begin, int64_t end) {
    Shape index(runs.axes.size());
    int64_t from = runs.first;
    int64_t to = 0;
    int64_t rest = begin / runs.length;
    for (size_t i = index.size(); i-- > 0;) {
      index[i] = rest % runs.axes[i].extent;
      rest /= runs.axes[i].extent;
      from += index[i] * runs.axes[i].src_stride;
      to += index[i] * runs.axes[i].dst_stride;
    }
    for (int64_t skip = begin % runs.length; begin < end; skip = 0) {
      const int64_t count = std::min(runs.length - skip, end - begin);
      Queue(0, from + skip, count, runs.dst + to + skip * element_size_);
      begin += count;
      for (size_t i = index.size(); i-- > 0;) {
        const CopyAxis& axis = runs.axes[i];
        from += axis.src_stride;
        to += axis.dst_stride;
        if (++index[i] < axis.extent) break;
        from -= axis.extent * axis.src_stride;
        to -= axis.extent * axis.dst_stride;
        index[i] = 0;
      }
    }
    Flush();
    if (streaming_) FinishStreaming();
  }

  void WriteRows(absl::Span<const int64_t> keys, int64_t width, char* const* rows) {
    for (const int64_t key : keys) Queue(Mix(key), 0, width, *rows++);
    Flush();
  }

 private:
  static constexpr auto kCapacity = static_cast<int64_t>(Sampler::kMaxGroups);

  struct Piece {
    int64_t offset;  // In the batch, in bytes.
    int64_t bytes;
    char* dst;
  };

  // `first` counts elements from the start of the group `origin`.
  void Queue(uint64_t origin, int64_t first, int64_t count, char* dst) {
    while (count > 0) {
      const int64_t group = first >> group_bits_;
      const int64_t skip = first - (group << group_bits_);
      const int64_t taken = std::min(count, ((kCapacity - num_groups_) << group_bits_) - skip);
      const int64_t groups = ((skip + taken - 1) >> group_bits_) + 1;
      pieces_[num_pieces_++] = {((num_groups_ << group_bits_) + skip) * element_size_,
                                taken * element_size_, dst};
      uint64_t* const numbers = batch_.groups + num_groups_;
#pragma GCC unroll 4
      for (int64_t i = 0; i < groups; ++i) numbers[i] = origin + static_cast<uint64_t>(group + i);
      num_groups_ += groups;
      if (num_groups_ == kCapacity) Flush();
      first += taken;
      count -= taken;
      dst += taken * element_size_;
    }
  }

  void Flush() {
    sampler_.Generate(stream_, static_cast<size_t>(num_groups_), batch_);
    const char* const values = reinterpret_cast<const char*>(batch_.blocks);
    for (const Piece& piece : absl::MakeConstSpan(pieces_, num_pieces_)) {
      if (streaming_ && piece.bytes >= kShortestStream) {
        StreamBlock({values + piece.offset, piece.dst, piece.bytes, {}, {}});
      } else {
        std::memcpy(piece.dst, values + piece.offset, static_cast<size_t>(piece.bytes));
      }
    }
    num_groups_ = 0;
    num_pieces_ = 0;
  }

  Sampler::Batch batch_;
  Piece pieces_[kCapacity];
  int64_t num_groups_ = 0;
  size_t num_pieces_ = 0;
  const PhiloxStream& stream_;
  const Sampler& sampler_;
  const int64_t element_size_;
  const int group_bits_;
  const bool streaming_;
};

bool Contains(ShapeView shape, ShapeView offset, ShapeView extents) {
  if (offset.size() != shape.size() || extents.size() != shape.size()) return false;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (offset[i] < 0 || offset[i] > shape[i] - extents[i]) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<RandomGenerator> RandomGenerator::Create(const RandomSpec& spec) {
  SW_ASSIGN_OR_RETURN(const Sampler sampler, Sampler::Create(spec));
  return RandomGenerator(PhiloxStream::FromSeed(spec.seed[0], spec.seed[1]),
                         std::make_shared<const Sampler>(sampler));
}

DType RandomGenerator::dtype() const { return sampler_->dtype(); }

absl::Status RandomGenerator::CheckShape(ShapeView shape) const {
  SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, DTypeSize(dtype())));
  return bytes == 0 ? absl::OkStatus() : sampler_->CheckNotEmpty();
}

absl::Status RandomGenerator::Fill(ShapeView shape, ShapeView offset, const Tensor& out,
                                   CopyOptions options) const {
  SW_RETURN_IF_ERROR(CheckShape(shape));
  SW_RETURN_IF_ERROR(CheckWritable(out));
  if (out.dtype() != dtype()) {
    return InvalidArgument("cannot write ", DTypeName(dtype()), " values to ",
                           out.spec().ToString());
  }
  if (!Contains(shape, offset, out.shape())) {
    return InvalidArgument("a box of ", ShapeToString(out.shape()), " at ", ShapeToString(offset),
                           " does not lie in an array of shape ", ShapeToString(shape));
  }
  const int64_t count = out.num_elements();
  if (count == 0) return absl::OkStatus();
  const Runs runs(shape, offset, out);
  const bool streaming = options.Streams(out.num_bytes());
  ParallelFor(count, options.parallel ? kGrain : count, [&](int64_t begin, int64_t end) {
    RunWriter(stream_, *sampler_, streaming).Write(runs, begin, end);
  });
  return absl::OkStatus();
}

void RandomGenerator::FillRows(absl::Span<const int64_t> keys, int64_t width,
                               char* const* rows) const {
  RunWriter(stream_, *sampler_, /*streaming=*/false).WriteRows(keys, width, rows);
}

absl::StatusOr<Tensor> RandomGenerator::Generate(ShapeView shape) const {
  SW_RETURN_IF_ERROR(CheckShape(shape));
  SW_ASSIGN_OR_RETURN(Tensor out, Tensor::Allocate(dtype(), shape));
  SW_RETURN_IF_ERROR(Fill(shape, Shape(shape.size(), 0), out));
  return out;
}

RandomGenerator RandomGenerator::ForShard(int64_t shard) const {
  PhiloxStream stream = stream_;
  stream.key[0] ^= static_cast<uint32_t>(shard) * 65536 + 65521;
  return {stream, sampler_};
}

std::string RandomGenerator::ToString() const {
  return absl::StrCat(sampler_->ToString(), " from stream ", absl::StrJoin(stream_.key, "."), ".",
                      absl::StrJoin(stream_.counter_high, "."));
}

}  // namespace shardwise
