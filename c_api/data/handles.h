#ifndef SHARDWISE_C_API_DATA_HANDLES_H_
#define SHARDWISE_C_API_DATA_HANDLES_H_

#include <memory>

#include "c_api/core/support.h"
#include "cc/data/dataset.h"
#include "cc/data/iterator.h"
#include "shardwise/dataset.h"

namespace shardwise::c_api {

SW_DEFINE_HANDLE(sw_dataset, Dataset);
SW_DEFINE_HANDLE(sw_iterator, std::shared_ptr<Iterator>);

}  // namespace shardwise::c_api

#endif  // SHARDWISE_C_API_DATA_HANDLES_H_
