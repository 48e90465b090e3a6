// A Protobuf message that survives a failed allocation. On the heap, an element that was being
// added to a list is then leaked by some versions, and freed though it was never made by others.
//
// Copy into and out of it. A move would copy too, and abort if that failed.

#ifndef SHARDWISE_CC_BASE_ARENA_MESSAGE_H_
#define SHARDWISE_CC_BASE_ARENA_MESSAGE_H_

#include <google/protobuf/arena.h>

#include <cstddef>

namespace shardwise {

// The arena's first `kInlineBytes` lie inside this object.
template <typename Message, size_t kInlineBytes = 8>
class ArenaMessage {
 public:
  ArenaMessage() : arena_(first_block_, kInlineBytes) {}

  Message& operator*() const { return *message_; }
  Message* operator->() const { return message_; }

 private:
  alignas(8) char first_block_[kInlineBytes];
  google::protobuf::Arena arena_;
  Message* const message_ = Message::default_instance().New(&arena_);
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_ARENA_MESSAGE_H_
