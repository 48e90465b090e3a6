#include "c_api/core/support.h"
#include "cc/base/buffer_pool.h"
#include "cc/base/byte_size.h"
#include "cc/base/interrupt.h"
#include "cc/base/limits.h"
#include "cc/base/segment_pool.h"
#include "cc/base/thread_pool.h"
#include "cc/base/version.h"

namespace shardwise::c_api {
extern "C" {

void sw_abi_version(int32_t* out_major, int32_t* out_minor) {
  if (out_major != nullptr) *out_major = SW_ABI_MAJOR;
  if (out_minor != nullptr) *out_minor = SW_ABI_MINOR;
}

const char* sw_version() { return kVersion; }

void sw_set_interrupt_check(sw_interrupt_fn check, void* user_data) {
  SetInterruptCheck({check, user_data});
}

int32_t sw_thread_count() { return ThreadCount(); }

sw_error* sw_set_thread_count(int32_t count) {
  return Guard([&]() -> absl::Status {
    if (count < 0 || count > kMaxThreads) {
      return InvalidArgument("the thread count is ", count, "; give 1 to ", kMaxThreads,
                             ", or 0 for the default");
    }
    SetThreadCount(count);
    return absl::OkStatus();
  });
}

int64_t sw_pool_retained_bytes() { return PoolRetainedBytes(); }

int64_t sw_pool_limit() { return PoolLimit(); }

sw_error* sw_set_pool_limit(int64_t bytes) {
  return Guard([&]() -> absl::Status {
    if (bytes < 0) return InvalidArgument("the pool's limit is ", bytes, "; give 0 or more bytes");
    SetPoolLimit(bytes);
    TrimSegments();
    return absl::OkStatus();
  });
}

void sw_trim_pool() {
  TrimSegments();
  TrimPool();
}

uint8_t sw_shared_memory_enabled() { return SharedMemoryEnabled() ? 1 : 0; }

void sw_set_shared_memory_enabled(uint8_t enabled) { SetSharedMemoryEnabled(enabled != 0); }

sw_error* sw_parse_byte_size(const char* text, size_t text_size, int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const absl::string_view typed, StringArg(text, text_size, "text"));
    SW_ASSIGN_OR_RETURN(*out, ParseByteSize(typed));
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
