// The operations of an exchange that are for servers. They leave together.

#ifndef SHARDWISE_CC_EXCHANGE_REMOTE_BATCH_H_
#define SHARDWISE_CC_EXCHANGE_REMOTE_BATCH_H_

#include <cstddef>
#include <deque>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/device/prepared.h"
#include "cc/device/storage.h"
#include "cc/exchange/feature.h"
#include "cc/values/shard_router.h"

namespace shardwise::exchange {

// All are reads, or all are writes. Sources must outlive it.
class RemoteBatch {
 public:
  // Each of these adds an item. Items are numbered from 0.
  absl::Status Add(AbstractVariable& variable, const Operation& operation);
  void Add(const Table& table, std::vector<Table::Task> tasks);

  void Start(const Scope& scope);

  // What an item read: one tensor for a variable, and one for each task of a table.
  absl::StatusOr<std::vector<Tensor>> AwaitRead(size_t item);
  // The writes all land, or none does.
  absl::Status AwaitWrites() { return AwaitAll(started_).status(); }

 private:
  struct Item {
    size_t first_part = 0;
    size_t num_parts = 0;
    Operation whole;                      // For a variable.
    const ShardRouter* router = nullptr;  // For a sharded one, as are the next two.
    PreparedOperation prepared;
    ShardRouter::Route route;
    std::vector<Table::Task> tasks;
  };

  Item& NewItem();
  void AddPart(Storage& storage, const Operation& operation);

  std::deque<Item> items_;  // The parts point into them.
  std::vector<Storage::Part> parts_;
  std::vector<Storage::Pending> started_;
};

}  // namespace shardwise::exchange

#endif  // SHARDWISE_CC_EXCHANGE_REMOTE_BATCH_H_
