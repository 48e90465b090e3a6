// Turns the leaves of a state into the arrays that a save writes.

#ifndef SHARDWISE_CC_CHECKPOINT_COLLECTOR_H_
#define SHARDWISE_CC_CHECKPOINT_COLLECTOR_H_

#include <map>
#include <memory>
#include <set>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/checkpoint/leaves.h"
#include "cc/checkpoint/live_source.h"
#include "cc/checkpoint/servers.h"
#include "cc/context/scope.h"
#include "cc/formats/array.h"

namespace shardwise {

class AbstractVariable;
class DistributedVariable;
class Table;

// Until it is destroyed, on the thread that made it, it holds back writes to each variable that is
// more than one array and is in no snapshot.
class Collector {
 public:
  // `group` and `servers` may be null.
  Collector(Scope scope, std::shared_ptr<Group> group, ServerSnapshot* servers)
      : scope_(std::move(scope)), group_(std::move(group)), servers_(servers) {}

  absl::Status AddAll(const std::vector<NamedLeaf>& leaves);
  std::string Summary() const;

  // The arrays in order of name, with only the shards that this process is to write. Collective.
  absl::StatusOr<std::vector<NamedArray>> Finish();
  // Replaces each of their shards that is in no snapshot with a copy.
  absl::Status Detach(std::vector<NamedArray>& arrays) const;

 private:
  absl::Status AddTensor(const std::string& name, absl::StatusOr<Tensor> tensor);
  template <typename T>
  absl::Status AddScalar(const std::string& name, T number);
  absl::Status AddBytes(const std::string& name, absl::string_view bytes);
  absl::Status Add(const std::string& name, const Value& leaf);
  absl::Status AddOptimizerState(const std::string& name, const Value& leaf);
  absl::Status AddObject(const std::string& name, const Value& leaf);
  absl::Status AddTable(const std::string& name, const std::shared_ptr<Table>& table);
  absl::Status AddShards(const std::string& name, const TensorSpec& spec, const Layout& layout,
                         absl::FunctionRef<SourcePtr(int64_t index, TensorSpec)> source_of);
  absl::Status AddCopies(const std::string& name, DistributedVariable& variable);
  absl::Status AddState(const std::string& name, const std::string& state);
  absl::Status CheckSameOnAllRanks(const NamedArray& array) const;

  void Hold(std::shared_mutex& hold) { holds_.try_emplace(&hold, hold); }
  bool IsOnServers(const AbstractVariable& variable) const;
  SourcePtr SourceOf(std::shared_ptr<AbstractVariable> variable, LiveSource::Fetching fetching);

  const Scope scope_;
  const std::shared_ptr<Group> group_;
  ServerSnapshot* const servers_;
  std::vector<NamedArray> arrays_;
  std::vector<std::pair<std::string, std::string>> states_;
  std::set<const ArraySource*> in_snapshots_;
  std::map<const std::shared_mutex*, std::shared_lock<std::shared_mutex>> holds_;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_CHECKPOINT_COLLECTOR_H_
