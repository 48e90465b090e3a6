// What the handle of table.h stands for.

#ifndef SHARDWISE_C_API_TABLE_HANDLES_H_
#define SHARDWISE_C_API_TABLE_HANDLES_H_

#include <memory>

#include "c_api/core/support.h"
#include "cc/table/table.h"
#include "shardwise/table.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_table, std::shared_ptr<Table>);

absl::StatusOr<TableOptions> TableOptionsArg(int64_t dim, const sw_table_options* options);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_TABLE_HANDLES_H_
