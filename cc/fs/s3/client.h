// Requests about one path in S3: their addresses, their retries and their errors.

#ifndef SHARDWISE_CC_FS_S3_CLIENT_H_
#define SHARDWISE_CC_FS_S3_CLIENT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cc/fs/s3/http.h"
#include "cc/fs/s3/settings.h"
#include "cc/fs/s3/xml.h"

namespace shardwise::s3 {

struct Request {
  std::string method;
  std::string key;                                // Empty for the bucket.
  std::map<std::string, std::string> query = {};  // Sorted, as a signature needs it.
  std::vector<std::string> headers = {};
  const File* body = nullptr;
  int64_t body_size = 0;
  // The root of the XML that it answers with. Without one, the answer has up to `data_size` bytes.
  const char* answer = nullptr;
  int64_t data_size = 0;
  int max_attempts = INT32_MAX;  // The settings may allow fewer.
};

struct Response : HttpResponse {
  XmlElement xml;
};

// Thread-safe. It has the settings as they were when it was made.
class Client {
 public:
  // INVALID_ARGUMENT unless `path` is s3://bucket or s3://bucket/key.
  static absl::StatusOr<std::shared_ptr<const Client>> For(const std::string& path);

  const std::string& path() const { return path_; }
  const std::string& key() const { return key_; }

  // Tries again, after ever longer pauses, when the service or the network may recover. Then:
  //   NOT_FOUND      no such bucket or key    OUT_OF_RANGE  a range of an empty file
  //   ABORTED        a condition has failed   UNAVAILABLE   every attempt has failed
  absl::StatusOr<Response> Send(const Request& request) const;

 private:
  struct Failure;

  Client() = default;

  absl::StatusOr<HttpRequest> Prepare(const Request& request) const;
  std::string EndpointFor(const std::string& region) const;
  Failure Explain(const Response& response, const std::string& region) const;

  std::string path_;
  std::string bucket_;
  std::string key_;
  Settings settings_;
};

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_CLIENT_H_
