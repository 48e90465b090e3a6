// Credentials and addresses, from AWS's variables and profile files.

#ifndef SHARDWISE_CC_FS_S3_SETTINGS_H_
#define SHARDWISE_CC_FS_S3_SETTINGS_H_

#include <string>

#include "absl/status/statusor.h"

namespace shardwise::s3 {

struct Settings {
  // Reads them anew, so that keys which have been rotated are used. UNAUTHENTICATED if there are no
  // keys. It asks no service for any.
  static absl::StatusOr<Settings> Find();

  // `text` with the keys and the token taken out.
  std::string WithoutSecrets(std::string text) const;

  std::string access_key;
  std::string secret_key;
  std::string session_token;
  std::string key_source;  // For messages.

  std::string region;
  std::string endpoint;  // Empty for AWS itself.
  std::string ca_bundle;
  int max_attempts = 0;
};

bool IsRegionName(const std::string& text);

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_SETTINGS_H_
