// The pieces that shards are made of.

#ifndef SHARDWISE_CC_LAYOUT_BOX_H_
#define SHARDWISE_CC_LAYOUT_BOX_H_

#include "cc/base/shape.h"

namespace shardwise {

// A rectangular part of an array that one shard holds. Everything counts elements.
//
// A shard's boxes tile its local array. Most shards are one box; fused segments make several, and
// an empty shard has none.
struct Box {
  Shape offset;        // Of the first element, in the whole array.
  Shape extents;       // None is zero.
  Shape local_offset;  // Of the first element, in the shard's local array.
};

inline bool operator==(const Box& a, const Box& b) {
  return a.offset == b.offset && a.extents == b.extents && a.local_offset == b.local_offset;
}

}  // namespace shardwise

#endif  // SHARDWISE_CC_LAYOUT_BOX_H_
