// Gives the client a Protobuf of its own, and in it a message that Shardwise has too. If the two
// shared a runtime, the second registration of that message would abort the program.

#include <google/protobuf/descriptor.h>

#include <cstdio>

namespace {

const bool kReported = [] {
  const auto* pool = google::protobuf::DescriptorPool::generated_pool();
  return pool->FindFileByName("proto/layout/layout.proto") != nullptr &&
         std::puts("own protobuf") >= 0;
}();

}  // namespace
