#include "cc/exchange/remote_batch.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/values/sharded_variable.h"

namespace shardwise::exchange {

RemoteBatch::Item& RemoteBatch::NewItem() {
  Item& item = items_.emplace_back();
  item.first_part = parts_.size();
  return item;
}

void RemoteBatch::AddPart(Storage& storage, const Operation& operation) {
  parts_.push_back({&storage, &operation});
  ++items_.back().num_parts;
}

absl::Status RemoteBatch::Add(AbstractVariable& variable, const Operation& operation) {
  Item& item = NewItem();
  item.whole = operation;
  if (variable.kind() != VariableKind::kSharded) {
    AddPart(*static_cast<Variable&>(variable).storage(), item.whole);
    return absl::OkStatus();
  }
  item.router = &static_cast<ShardedVariable&>(variable).router();
  SW_RETURN_IF_ERROR(
      PrepareOperation(variable.dtype(), variable.shape(), item.whole, item.prepared));
  SW_ASSIGN_OR_RETURN(item.route, item.router->Split(item.prepared));
  for (ShardTask& task : item.route.tasks) {  // On servers, each position has a component.
    task.operation.may_be_stale = operation.may_be_stale;
    task.operation.may_narrow = operation.may_narrow;
    AddPart(*variable.components()[task.position]->storage(), task.operation);
  }
  return absl::OkStatus();
}

void RemoteBatch::Add(const Table& table, std::vector<Table::Task> tasks) {
  Item& item = NewItem();
  item.tasks = std::move(tasks);
  for (const Table::Task& task : item.tasks) {
    AddPart(*table.remote_shards()[task.shard], task.operation);
  }
}

void RemoteBatch::Start(const Scope& scope) { started_ = StartAll(scope, parts_); }

absl::StatusOr<std::vector<Tensor>> RemoteBatch::AwaitRead(size_t index) {
  const Item& item = items_[index];
  SW_ASSIGN_OR_RETURN(std::vector<Tensor> results, AwaitAll(absl::MakeConstSpan(started_).subspan(
                                                       item.first_part, item.num_parts)));
  if (results.size() != item.num_parts) return absl::DataLossError("a server sent no result");
  if (item.router == nullptr) return results;
  SW_ASSIGN_OR_RETURN(Tensor joined, item.router->Join(item.prepared, item.route, results));
  return std::vector<Tensor>{std::move(joined)};
}

}  // namespace shardwise::exchange
