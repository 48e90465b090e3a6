// One signed HTTP request, by way of libcurl, which is loaded when it is first needed.

#ifndef SHARDWISE_CC_FS_S3_HTTP_H_
#define SHARDWISE_CC_FS_S3_HTTP_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/fs/file.h"

namespace shardwise::s3 {

struct HttpRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  // Each is "Name: value".
  const File* body = nullptr;
  int64_t body_size = 0;
  int64_t max_response_bytes = 0;

  // For AWS Signature Version 4.
  std::string access_key;
  std::string secret_key;
  std::string region;

  std::string ca_bundle;  // Empty for the system's.
};

struct HttpResponse {
  // Empty if there is none. `name` is in lower case.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : "";
  }

  int status = 0;
  std::map<std::string, std::string> headers;
  std::string body;
};

// Thread-safe, and keeps connections for later requests. UNAVAILABLE if trying again may help, and
// CANCELLED if this thread was interrupted.
absl::StatusOr<HttpResponse> SendHttp(const HttpRequest& request);

// Percent-encoding, of all but letters, digits and "-._~".
absl::StatusOr<std::string> UrlEncode(absl::string_view text);
absl::StatusOr<std::string> UrlDecode(absl::string_view text);

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_HTTP_H_
