// A sharded variable's operations on a mesh over a process group.
//
// Each rank checks and routes its own operation, and one exchange sends every task to the rank that
// holds its position. That exchange also spreads any rank's error, so nothing is applied unless
// everything is valid. Ranks run what they received in the order of the senders, which keeps all
// copies of a shard equal, and a second exchange returns results and errors.

#include <cstring>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cc/base/status.h"
#include "cc/collective/mesh_group.h"
#include "cc/kernels/copy/copy.h"
#include "cc/values/shard_router.h"
#include "cc/values/sharded_variable.h"

namespace shardwise {
namespace {

// Messages are 64-bit words, and never leave a job, whose ranks run one build on one kind of CPU.
constexpr size_t kWord = sizeof(int64_t);

size_t Padded(size_t bytes) { return (bytes + kWord - 1) / kWord * kWord; }

void AppendWord(int64_t word, std::string& message) {
  message.append(reinterpret_cast<const char*>(&word), kWord);
}

absl::Status AppendTensor(const std::optional<Tensor>& tensor, std::string& message) {
  AppendWord(tensor.has_value() ? static_cast<int64_t>(tensor->dtype()) : 0, message);
  if (!tensor.has_value()) return absl::OkStatus();
  AppendWord(tensor->rank(), message);
  for (const int64_t extent : tensor->shape()) AppendWord(extent, message);
  SW_ASSIGN_OR_RETURN(const Tensor dense, MakeContiguous(*tensor));
  message.append(dense.data(), dense.num_bytes());
  message.resize(Padded(message.size()));
  return absl::OkStatus();
}

// Its tensors are views of the message.
class MessageReader {
 public:
  explicit MessageReader(absl::string_view message) : rest_(message) {}

  bool done() const { return rest_.empty(); }

  absl::StatusOr<int64_t> ReadWord() {
    SW_ASSIGN_OR_RETURN(const char* const at, Take(kWord));
    int64_t word = 0;
    std::memcpy(&word, at, kWord);
    return word;
  }

  absl::StatusOr<std::optional<Tensor>> ReadTensor() {
    SW_ASSIGN_OR_RETURN(const int64_t number, ReadWord());
    if (number == 0) return std::nullopt;
    SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(number));
    SW_ASSIGN_OR_RETURN(const int64_t rank, ReadWord());
    Shape shape;
    for (int64_t i = 0; i < rank; ++i) {
      SW_ASSIGN_OR_RETURN(shape.emplace_back(), ReadWord());
    }
    SW_ASSIGN_OR_RETURN(const int64_t bytes, CheckedByteSize(shape, DTypeSize(dtype)));
    SW_ASSIGN_OR_RETURN(const char* const data, Take(Padded(bytes)));
    return Tensor::Wrap(dtype, shape, {}, data, nullptr, /*read_only=*/true);
  }

 private:
  absl::StatusOr<const char*> Take(size_t bytes) {
    if (bytes > rest_.size()) return absl::DataLossError("another rank's message is cut short");
    const char* at = rest_.data();
    rest_.remove_prefix(bytes);
    return at;
  }

  absl::string_view rest_;
};

absl::Status AppendTask(const ShardTask& task, std::string& message) {
  AppendWord(task.position, message);
  AppendWord(static_cast<int64_t>(task.operation.code), message);
  SW_RETURN_IF_ERROR(AppendTensor(task.operation.indices, message));
  return AppendTensor(task.operation.value, message);
}

absl::StatusOr<std::vector<ShardTask>> ReadTasks(absl::string_view message) {
  std::vector<ShardTask> tasks;
  for (MessageReader reader(message); !reader.done();) {
    ShardTask& task = tasks.emplace_back();
    SW_ASSIGN_OR_RETURN(task.position, reader.ReadWord());
    SW_ASSIGN_OR_RETURN(const int64_t code, reader.ReadWord());
    task.operation.code = static_cast<OpCode>(code);
    SW_ASSIGN_OR_RETURN(task.operation.indices, reader.ReadTensor());
    SW_ASSIGN_OR_RETURN(task.operation.value, reader.ReadTensor());
  }
  return tasks;
}

// Has `write` fill in a message for each rank, and exchanges them. If it fails anywhere, even by
// running out of memory, every rank gets that error.
absl::StatusOr<std::vector<std::string>> Exchange(
    Group& group, absl::string_view what,
    absl::FunctionRef<absl::Status(std::vector<std::string>&)> write) {
  std::vector<std::string> messages(group.size());
  const absl::Status status = CatchAll([&] { return write(messages); });
  return group.Exchange(what, std::vector<absl::string_view>(messages.begin(), messages.end()),
                        status);
}

}  // namespace

OpResult ShardedVariable::RunOnGroup(const Scope& scope, Group& group, const Operation& operation) {
  const OpInfo* info = FindOp(operation.code);
  const bool read_back = operation.writes() && operation.read_back;
  const std::string what = absl::StrCat(info != nullptr ? info->name : "an unknown operation",
                                        read_back ? " and a read" : "", " of ", description_);
  PreparedOperation prepared;
  ShardRouter::Route route;
  const auto ask = [&](std::vector<std::string>& messages) -> absl::Status {
    SW_RETURN_IF_ERROR(PrepareOperation(dtype(), shape(), operation, prepared));
    SW_ASSIGN_OR_RETURN(route, router_->Split(prepared));
    for (const ShardTask& task : route.tasks) {
      SW_RETURN_IF_ERROR(AppendTask(task, messages[RankOfPosition(layout_.mesh(), task.position)]));
    }
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> requests, Exchange(group, what, ask));

  const auto answer = [&](std::vector<std::string>& messages) -> absl::Status {
    std::unique_lock hold(write_hold(), std::defer_lock);
    if (operation.writes()) hold.lock();
    for (size_t sender = 0; sender < requests.size(); ++sender) {
      SW_ASSIGN_OR_RETURN(const std::vector<ShardTask> tasks, ReadTasks(requests[sender]));
      SW_ASSIGN_OR_RETURN(const std::vector<Tensor> results, RunTasks(scope, tasks));
      for (const Tensor& result : results) {
        SW_RETURN_IF_ERROR(AppendTensor(result, messages[sender]));
      }
    }
    return absl::OkStatus();
  };
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> replies, Exchange(group, what, answer));
  if (read_back) return AfterWrite(RunOnGroup(scope, group, Operation()));
  if (operation.writes()) return std::nullopt;

  std::vector<MessageReader> readers(replies.begin(), replies.end());
  std::vector<Tensor> results;
  for (const ShardTask& task : route.tasks) {
    SW_ASSIGN_OR_RETURN(std::optional<Tensor> result,
                        readers[RankOfPosition(layout_.mesh(), task.position)].ReadTensor());
    if (!result.has_value()) return absl::DataLossError("another rank sent no result");
    results.push_back(*std::move(result));
  }
  return router_->Join(prepared, route, results);
}

}  // namespace shardwise
