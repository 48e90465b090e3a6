// S3, and services with its interface, as a store. A folder is all the keys that begin with its
// path and a slash.

#ifndef SHARDWISE_CC_FS_S3_S3_STORE_H_
#define SHARDWISE_CC_FS_S3_S3_STORE_H_

#include "cc/fs/store.h"

namespace shardwise::s3 {

Store& TheStore();

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_S3_STORE_H_
