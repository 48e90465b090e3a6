#include "cc/collective/mailbag.h"

#include <cstring>

#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise {
namespace {

// Where in a message each tensor starts (aligned for any type), followed by the message's length.
std::vector<int64_t> Offsets(absl::Span<const TensorSpec> specs) {
  constexpr int64_t kAlignment = 16;
  std::vector<int64_t> offsets;
  offsets.reserve(specs.size() + 1);
  int64_t end = 0;
  for (const TensorSpec& spec : specs) {
    offsets.push_back((end + kAlignment - 1) / kAlignment * kAlignment);
    end = offsets.back() + NumElements(spec.shape) * DTypeSize(spec.dtype);
  }
  offsets.push_back(end);
  return offsets;
}

// Allocates a message, and gives a view into it for each spec.
absl::StatusOr<Tensor> LayOut(absl::Span<const TensorSpec> specs, std::vector<Tensor>& views) {
  const std::vector<int64_t> offsets = Offsets(specs);
  SW_ASSIGN_OR_RETURN(Tensor message, Tensor::Allocate(DType::kUint8, {offsets.back()}));
  for (size_t i = 0; i < specs.size(); ++i) {
    const TensorSpec& spec = specs[i];
    views.push_back(message.View(spec.dtype, spec.shape,
                                 ContiguousStrides(spec.shape, DTypeSize(spec.dtype)), offsets[i]));
    const int64_t end = offsets[i] + views.back().num_bytes();
    std::memset(message.data() + end, 0, offsets[i + 1] - end);
  }
  return message;
}

}  // namespace

absl::Status Mailbag::Deliver(const absl::Status& local) {
  std::vector<Tensor> messages;  // Keeps alive what the spans point to.
  std::vector<ConstBytes> send;
  std::vector<MutableBytes> receive;
  const auto prepare = [&]() -> absl::Status {
    SW_RETURN_IF_ERROR(local);
    for (int rank = 0; rank < group_.size(); ++rank) {
      SW_ASSIGN_OR_RETURN(const Tensor out, Pack(outgoing_[rank]));
      SW_ASSIGN_OR_RETURN(const Tensor in, MakeRoom(incoming_[rank]));
      send.emplace_back(out.data(), out.num_bytes());
      receive.emplace_back(in.data(), in.num_bytes());
      messages.insert(messages.end(), {out, in});
    }
    return absl::OkStatus();
  };
  SW_RETURN_IF_ERROR(group_.Agree("move the data of collectives", prepare()));
  return group_.AllToAll(send, receive);
}

absl::StatusOr<Tensor> Mailbag::Pack(const std::vector<Tensor>& tensors) {
  if (tensors.size() == 1 && tensors[0].IsContiguous()) return tensors[0];
  std::vector<TensorSpec> specs;
  specs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) specs.push_back(tensor.spec());
  std::vector<Tensor> views;
  SW_ASSIGN_OR_RETURN(Tensor message, LayOut(specs, views));
  for (size_t i = 0; i < tensors.size(); ++i) SW_RETURN_IF_ERROR(Copy(tensors[i], views[i]));
  return message;
}

absl::StatusOr<Tensor> Mailbag::MakeRoom(const std::vector<Expected>& expected) {
  std::vector<TensorSpec> specs;
  specs.reserve(expected.size());
  for (const Expected& item : expected) specs.push_back(item.spec);
  std::vector<Tensor> views;
  SW_ASSIGN_OR_RETURN(Tensor message, LayOut(specs, views));
  for (size_t i = 0; i < expected.size(); ++i) *expected[i].slot = std::move(views[i]);
  return message;
}

}  // namespace shardwise
