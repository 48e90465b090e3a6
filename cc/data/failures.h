// Which errors belong to one element, and so may be skipped. Internal to this package.

#ifndef SHARDWISE_CC_DATA_FAILURES_H_
#define SHARDWISE_CC_DATA_FAILURES_H_

#include "absl/status/status.h"

namespace shardwise::data {

// Marks an error as one element's own. A cancellation or a lack of memory never is.
absl::Status OfElement(absl::Status error);
bool IsOfElement(const absl::Status& error);

// An error as it leaves the package: unmarked, and saying how it could have been skipped.
absl::Status ForReader(const absl::Status& error);

}  // namespace shardwise::data

#endif  // SHARDWISE_CC_DATA_FAILURES_H_
