#include "cc/collective/function_group.h"

#include <algorithm>
#include <vector>

#include "cc/base/status.h"

namespace shardwise {
namespace {

struct Staged {
  Tensor bytes;
  Value sizes;
};

// One buffer with room for all of `runs`. The function may keep it, so it cannot be a loan.
template <typename Bytes>
absl::StatusOr<Staged> Stage(absl::Span<const Bytes> runs) {
  std::vector<Value> sizes;
  int64_t total = 0;
  for (const Bytes& run : runs) {
    sizes.push_back(Value::Int(static_cast<int64_t>(run.size())));
    total += sizes.back().int_value();
  }
  SW_ASSIGN_OR_RETURN(Tensor bytes, Tensor::Allocate(DType::kUint8, {total}));
  return Staged{std::move(bytes), Value::List(std::move(sizes))};
}

class FunctionGroup final : public Group {
 public:
  FunctionGroup(int rank, int size, std::shared_ptr<Function> all_to_all)
      : Group(rank, size), all_to_all_(std::move(all_to_all)) {}

 private:
  absl::Status DoAllToAll(absl::Span<const ConstBytes> send,
                          absl::Span<const MutableBytes> receive) override {
    SW_ASSIGN_OR_RETURN(const Staged out, Stage(send));
    SW_ASSIGN_OR_RETURN(const Staged in, Stage(receive));
    char* at = out.bytes.data();
    for (const ConstBytes run : send) at = std::copy(run.begin(), run.end(), at);

    const Value args = Value::Tuple({Value(in.bytes), Value(out.bytes), in.sizes, out.sizes});
    SW_RETURN_IF_ERROR(
        Annotate(all_to_all_->Call(Scope(), args).status(), "the group's all-to-all failed"));

    at = in.bytes.data();
    for (const MutableBytes run : receive) {
      std::copy_n(at, run.size(), run.begin());
      at += run.size();
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<Function> all_to_all_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Group>> GroupFromFunction(int rank, int size,
                                                         std::shared_ptr<Function> all_to_all) {
  if (all_to_all == nullptr) return InvalidArgument("the all-to-all function is null");
  if (rank < 0 || rank >= size) return InvalidArgument("a group of ", size, " has no rank ", rank);
  return std::make_shared<FunctionGroup>(rank, size, std::move(all_to_all));
}

}  // namespace shardwise
