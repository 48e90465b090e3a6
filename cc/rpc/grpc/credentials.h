// What a process needs to be let into a cluster, and to know that it has reached the right one.

#ifndef SHARDWISE_CC_RPC_GRPC_CREDENTIALS_H_
#define SHARDWISE_CC_RPC_GRPC_CREDENTIALS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise::rpc {

// Servers move between hosts, so a cluster has an authority of its own, and one name for them all.
inline constexpr char kTlsServerName[] = "shardwise";

struct Credentials {
  std::string token;
  // The rest is PEM text. Only a server needs `certificate` and `key`.
  std::string authority;
  std::string certificate;
  std::string key;
  // A client shows these, and a server that has them lets in no client without a certificate.
  std::string client_certificate;
  std::string client_key;
  bool insecure = false;

  bool uses_tls() const { return !authority.empty(); }
  bool is_mutual() const { return !client_certificate.empty(); }
  // Compares in constant time.
  bool Accepts(absl::string_view offered_token) const;
};

// Reads `folder`, if any, and lays `token` over its own. With neither, they are the environment's
// SHARDWISE_CREDENTIALS and SHARDWISE_TOKEN. Warns once of a folder without a client certificate.
absl::StatusOr<Credentials> LoadCredentials(std::string token, std::string folder, bool insecure);

// 256 random bits, as text.
absl::StatusOr<std::string> GenerateToken();

// Writes a new token and certificates to a new or empty folder, whole or not at all. The
// authority's key is thrown away, so no other certificate can ever be issued.
absl::Status GenerateCredentials(const std::string& folder);

}  // namespace shardwise::rpc

#endif  // SHARDWISE_CC_RPC_GRPC_CREDENTIALS_H_
