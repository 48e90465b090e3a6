#include "cc/formats/shard_table.h"

#include <utility>

#include "cc/base/status.h"
#include "cc/formats/endian.h"

namespace shardwise {

absl::Status ShardTable::Add(absl::string_view checksums) {
  SW_ASSIGN_OR_RETURN(const int64_t start, digits_.Append(checksums));
  const Row row = {0, start, static_cast<int64_t>(checksums.size())};
  ++size_;
  return rows_.Append({reinterpret_cast<const char*>(&row), sizeof row}).status();
}

absl::Status ShardTable::SetOffset(int64_t shard, int64_t offset) {
  return rows_.Overwrite(shard * int64_t{sizeof(Row)}, ToLittleEndian(offset, sizeof offset));
}

absl::Status ShardTable::SetChecksums(int64_t shard, absl::string_view checksums) {
  SW_ASSIGN_OR_RETURN(const Row row, RowOf(shard));
  if (static_cast<int64_t>(checksums.size()) != row.digits_size) {
    return FailedPrecondition("a shard does not have the size that was planned for it");
  }
  return digits_.Overwrite(row.digits_start, checksums);
}

absl::StatusOr<ShardTable::Shard> ShardTable::Get(int64_t shard) const {
  SW_ASSIGN_OR_RETURN(const Row row, RowOf(shard));
  SW_ASSIGN_OR_RETURN(std::string checksums, digits_.Read(row.digits_start, row.digits_size));
  return Shard{row.offset, std::move(checksums)};
}

absl::StatusOr<ShardTable::Row> ShardTable::RowOf(int64_t shard) const {
  SW_ASSIGN_OR_RETURN(const std::string bytes,
                      rows_.Read(shard * int64_t{sizeof(Row)}, sizeof(Row)));
  Row row = {};
  bytes.copy(reinterpret_cast<char*>(&row), sizeof row);
  return row;
}

}  // namespace shardwise
