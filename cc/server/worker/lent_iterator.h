// A per-worker iterator as a function sees it.

#ifndef SHARDWISE_CC_SERVER_WORKER_LENT_ITERATOR_H_
#define SHARDWISE_CC_SERVER_WORKER_LENT_ITERATOR_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "cc/data/dataset.h"
#include "cc/data/iterator.h"

namespace shardwise::server {

// Draws for the attempt in the scope of each call. Slot i reads `datasets[i % datasets.size()]`.
std::shared_ptr<Iterator> NewLentIterator(uint64_t id, std::vector<Dataset> datasets);

}  // namespace shardwise::server

#endif  // SHARDWISE_CC_SERVER_WORKER_LENT_ITERATOR_H_
