#include "cc/base/status.h"

#include <exception>
#include <new>
#include <stdexcept>
#include <system_error>

namespace shardwise {

absl::Status Annotate(const absl::Status& status, absl::string_view context) {
  return status.ok() ? status : Error(status.code(), context, ": ", status.message());
}

absl::Status ErrnoError(int error_number, absl::string_view context) {
  return absl::ErrnoToStatus(error_number, context);
}

absl::Status CurrentExceptionToStatus() noexcept {
  try {
    try {
      throw;
    } catch (const std::bad_alloc&) {
      return absl::ResourceExhaustedError("out of memory");
    } catch (const std::length_error&) {
      return absl::ResourceExhaustedError("a requested size is larger than memory can be");
    } catch (const std::system_error& error) {  // Such as a thread that could not start.
      return Error(absl::StatusCode::kResourceExhausted, "the system refused: ", error.what());
    } catch (const std::exception& error) {
      return Error(absl::StatusCode::kInternal, "unexpected exception: ", error.what());
    } catch (...) {
      return absl::InternalError("unexpected exception");
    }
  } catch (...) {
    return {absl::StatusCode::kResourceExhausted, ""};  // Needs no allocation.
  }
}

}  // namespace shardwise
