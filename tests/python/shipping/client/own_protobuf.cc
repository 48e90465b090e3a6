// Gives the client a Protobuf of its own, and in it a message that Shardwise has too. The two
// differ in layout, so if either used the other's code, the program would crash.

#include <google/protobuf/descriptor.h>

#include <cstdio>

namespace {

const bool kReported = [] {
  const auto* pool = google::protobuf::DescriptorPool::generated_pool();
  return pool->FindFileByName("proto/layout/layout.proto") != nullptr &&
         std::puts("own protobuf") >= 0;
}();

}  // namespace
