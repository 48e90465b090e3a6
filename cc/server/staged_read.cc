#include "cc/server/staged_read.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/kernels/copy/copy.h"

namespace shardwise::server {
namespace {

bool AddressesRows(const Operation& operation) {
  const Addressing addressing = FindOp(operation.code)->addressing;
  return addressing == Addressing::kRows || addressing == Addressing::kBags;
}

// Gathers the rows that the operations touch, and points their indices at that smaller table.
OpResult Compact(Tensor& array, std::vector<Operation>& operations) {
  absl::flat_hash_map<int64_t, int64_t> places;
  std::vector<int64_t> rows;
  for (Operation& operation : operations) {
    SW_ASSIGN_OR_RETURN(const Tensor old, MakeContiguous(operation.indices.value_or(Tensor())));
    SW_ASSIGN_OR_RETURN(Tensor renumbered, Tensor::Allocate(DType::kInt64, old.shape()));
    for (int64_t i = 0; i < old.num_elements(); ++i) {
      const int64_t row =
          old.dtype() == DType::kInt32 ? old.as<int32_t>()[i] : old.as<int64_t>()[i];
      const auto [place, added] = places.try_emplace(row, rows.size());
      if (added) rows.push_back(row);
      renumbered.as<int64_t>()[i] = place->second;
    }
    operation.indices = std::move(renumbered);
  }
  SW_ASSIGN_OR_RETURN(Tensor picks,
                      Tensor::FromValues<int64_t>({static_cast<int64_t>(rows.size())}, rows));
  return ApplyOperation(array, {OpCode::kSparseRead, std::move(picks)});
}

}  // namespace

OpResult ReadAfter(Tensor array, absl::Span<const Operation> writes, const Operation& read) {
  if (writes.empty()) return ApplyOperation(array, read);
  std::vector<Operation> operations(writes.begin(), writes.end());
  operations.push_back(read);
  if (std::all_of(operations.begin(), operations.end(), AddressesRows)) {
    SW_ASSIGN_OR_RETURN(const std::optional<Tensor> rows, Compact(array, operations));
    array = rows.value_or(Tensor());
  } else {
    SW_ASSIGN_OR_RETURN(array, Clone(array));
  }
  for (size_t i = 0; i < writes.size(); ++i) {
    SW_RETURN_IF_ERROR(ApplyOperation(array, operations[i]).status());
  }
  if (read.code == OpCode::kReadValue) return std::optional(std::move(array));
  return ApplyOperation(array, operations.back());
}

}  // namespace shardwise::server
