#include "cc/rpc/grpc/credentials.h"

#include <openssl/crypto.h>
#include <openssl/ec_key.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <mutex>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "cc/base/status.h"

namespace shardwise::rpc {
namespace {

// The names that Kubernetes gives the parts of a TLS secret.
constexpr char kTokenFile[] = "token";
constexpr char kAuthorityFile[] = "ca.crt";
constexpr char kCertificateFile[] = "tls.crt";
constexpr char kKeyFile[] = "tls.key";
constexpr char kClientCertificateFile[] = "client.crt";
constexpr char kClientKeyFile[] = "client.key";

constexpr size_t kMaxTokenSize = 1024;
constexpr long kDay = 24L * 60 * 60;
constexpr long kValidDays = 3650;

using Key = bssl::UniquePtr<EVP_PKEY>;
using Certificate = bssl::UniquePtr<X509>;

enum class Role : uint8_t { kAuthority = 1, kServer, kClient };  // Also the serial number.

// An absent file is empty.
absl::StatusOr<std::string> ReadPart(const std::string& folder, const char* name) {
  const std::string path = folder + "/" + name;
  std::ifstream file(path);
  if (!file && errno != ENOENT) return ErrnoError(errno, "cannot read " + path);
  std::ostringstream text;
  if (file) text << file.rdbuf();
  return text.str();
}

// Null if there is none in `pem`.
template <typename T>
bssl::UniquePtr<T> Parse(const std::string& pem, T* (*read)(BIO*, T**, pem_password_cb*, void*)) {
  const bssl::UniquePtr<BIO> text(BIO_new_mem_buf(pem.c_str(), -1));
  return bssl::UniquePtr<T>(text ? read(text.get(), nullptr, nullptr, nullptr) : nullptr);
}

// gRPC would report these faults only as failures to connect.
absl::Status CheckFolder(const std::string& folder, const Credentials& credentials) {
  constexpr char kAdvice[] = "; make a credentials folder with `shardwise credentials FOLDER`";
  if (!Parse(credentials.authority, PEM_read_bio_X509)) {
    const bool is_there = credentials.uses_tls();
    return Error(is_there ? absl::StatusCode::kDataLoss : absl::StatusCode::kNotFound, folder,
                 is_there ? " has a damaged " : " has no ", kAuthorityFile, kAdvice);
  }
  if (credentials.client_certificate.empty() && credentials.client_key.empty()) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      (void)std::fprintf(
          stderr,
          "shardwise: %s has no client certificate, so only the token keeps strangers "
          "out. To upgrade, run `shardwise credentials NEW_FOLDER`, and restart the "
          "whole cluster with that folder\n",
          folder.c_str());
    });
    return absl::OkStatus();
  }
  const Certificate certificate = Parse(credentials.client_certificate, PEM_read_bio_X509);
  const Key key = Parse(credentials.client_key, PEM_read_bio_PrivateKey);
  if (certificate && key && X509_check_private_key(certificate.get(), key.get()) == 1) {
    return absl::OkStatus();
  }
  return Error(absl::StatusCode::kDataLoss, folder, " lacks a matching pair of ",
               kClientCertificateFile, " and ", kClientKeyFile, kAdvice);
}

absl::Status ReadFolder(const std::string& folder, Credentials& into) {
  SW_ASSIGN_OR_RETURN(into.token, ReadPart(folder, kTokenFile));
  SW_ASSIGN_OR_RETURN(into.authority, ReadPart(folder, kAuthorityFile));
  SW_ASSIGN_OR_RETURN(into.certificate, ReadPart(folder, kCertificateFile));
  SW_ASSIGN_OR_RETURN(into.key, ReadPart(folder, kKeyFile));
  SW_ASSIGN_OR_RETURN(into.client_certificate, ReadPart(folder, kClientCertificateFile));
  SW_ASSIGN_OR_RETURN(into.client_key, ReadPart(folder, kClientKeyFile));
  return CheckFolder(folder, into);
}

// Null on failure.
Key NewKey() {
  const bssl::UniquePtr<EC_KEY> pair(EC_KEY_new_by_curve_name(NID_X9_62_prime256v1));
  Key key(EVP_PKEY_new());
  const bool ok = pair && key && EC_KEY_generate_key(pair.get()) == 1 &&
                  EVP_PKEY_set1_EC_KEY(key.get(), pair.get()) == 1;
  return ok ? std::move(key) : nullptr;
}

bool AddExtension(X509* certificate, X509* issuer, int id, const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  X509_EXTENSION* extension = X509V3_EXT_nconf_nid(nullptr, &context, id, value.c_str());
  const bool added = extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
  X509_EXTENSION_free(extension);
  return added;
}

// Null on failure. The authority has no issuer but itself.
Certificate Issue(Role role, EVP_PKEY* subject_key, X509* issuer, EVP_PKEY* issuer_key) {
  Certificate made(X509_new());
  X509* x = made.get();
  const bool is_authority = role == Role::kAuthority;
  const bool is_server = role == Role::kServer;
  if (is_authority) issuer = x;
  const char* name = is_authority ? "shardwise cluster authority"
                     : is_server  ? kTlsServerName
                                  : "shardwise-client";
  const bool ok =
      x != nullptr && X509_set_version(x, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set(X509_get_serialNumber(x), static_cast<int>(role)) == 1 &&
      X509_gmtime_adj(X509_getm_notBefore(x), -kDay) != nullptr &&  // Clocks differ.
      X509_gmtime_adj(X509_getm_notAfter(x), kValidDays * kDay) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(x), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name), -1, -1, 0) == 1 &&
      X509_set_issuer_name(x, X509_get_subject_name(issuer)) == 1 &&
      X509_set_pubkey(x, subject_key) == 1 &&
      (is_authority
           ? AddExtension(x, issuer, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
                 AddExtension(x, issuer, NID_key_usage, "critical,keyCertSign")
           : AddExtension(x, issuer, NID_subject_alt_name, absl::StrCat("DNS:", name)) &&
                 AddExtension(x, issuer, NID_ext_key_usage,
                              is_server ? "serverAuth" : "clientAuth")) &&
      X509_sign(x, issuer_key, EVP_sha256()) > 0;
  if (!ok) made.reset();
  return made;
}

template <typename Write>
absl::Status WritePart(const std::string& folder, const char* name, Write write) {
  const std::string path = folder + "/" + name;
  FILE* file = std::fopen(path.c_str(), "wxe");
  if (file == nullptr) return ErrnoError(errno, "cannot create " + path);
  const bool written = fchmod(fileno(file), 0600) == 0 && write(file);
  return std::fclose(file) == 0 && written ? absl::OkStatus()
                                           : ErrnoError(errno, "cannot write " + path);
}

absl::Status WriteCertificate(const std::string& folder, const char* name, X509* certificate) {
  if (certificate == nullptr) return absl::InternalError("could not make a certificate");
  return WritePart(folder, name,
                   [&](FILE* file) { return PEM_write_X509(file, certificate) == 1; });
}

absl::Status WriteNewCredentials(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(const std::string token, GenerateToken());
  SW_RETURN_IF_ERROR(WritePart(folder, kTokenFile, [&](FILE* file) {
    return std::fprintf(file, "%s\n", token.c_str()) > 0;
  }));
  const Key signer = NewKey();
  if (!signer) return absl::InternalError("could not make a key");
  const Certificate authority = Issue(Role::kAuthority, signer.get(), nullptr, signer.get());
  SW_RETURN_IF_ERROR(WriteCertificate(folder, kAuthorityFile, authority.get()));

  const auto write_pair = [&](Role role, const char* certificate_name, const char* key_name) {
    const Key key = NewKey();
    if (!key) return absl::InternalError("could not make a key");
    SW_RETURN_IF_ERROR(WriteCertificate(
        folder, certificate_name, Issue(role, key.get(), authority.get(), signer.get()).get()));
    return WritePart(folder, key_name, [&](FILE* file) {
      return PEM_write_PrivateKey(file, key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1;
    });
  };
  SW_RETURN_IF_ERROR(write_pair(Role::kServer, kCertificateFile, kKeyFile));
  return write_pair(Role::kClient, kClientCertificateFile, kClientKeyFile);
}

}  // namespace

bool Credentials::Accepts(absl::string_view offered_token) const {
  return token.empty() ? insecure
                       : offered_token.size() == token.size() &&
                             CRYPTO_memcmp(offered_token.data(), token.data(), token.size()) == 0;
}

absl::StatusOr<Credentials> LoadCredentials(std::string token, std::string folder, bool insecure) {
  if (token.empty() && folder.empty()) {
    token = std::string(absl::NullSafeStringView(std::getenv("SHARDWISE_TOKEN")));
    folder = std::string(absl::NullSafeStringView(std::getenv("SHARDWISE_CREDENTIALS")));
  }
  Credentials credentials;
  credentials.insecure = insecure;
  if (!folder.empty()) SW_RETURN_IF_ERROR(ReadFolder(folder, credentials));
  if (!token.empty()) credentials.token = std::move(token);
  absl::StripAsciiWhitespace(&credentials.token);
  if (credentials.token.empty() && !insecure) {
    return FailedPrecondition(
        "there is no token: run `shardwise credentials FOLDER` and set SHARDWISE_CREDENTIALS to "
        "that folder, or on one machine set SHARDWISE_TOKEN to a secret; or choose --insecure");
  }
  if (credentials.token.size() > kMaxTokenSize ||
      !std::all_of(credentials.token.begin(), credentials.token.end(), absl::ascii_isprint)) {
    return InvalidArgument("a token must be at most ", kMaxTokenSize,
                           " printable ASCII characters");
  }
  return credentials;
}

absl::StatusOr<std::string> GenerateToken() {
  std::string bits(32, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bits.data()), 32) != 1) {
    return absl::InternalError("the system gave no random bytes for a token");
  }
  return absl::BytesToHexString(bits);
}

absl::Status GenerateCredentials(const std::string& folder) {
  const std::string target = folder.substr(0, folder.find_last_not_of('/') + 1);
  if (target.empty()) return InvalidArgument("give the credentials a folder of their own");
  std::string staging = target + ".XXXXXX";
  if (mkdtemp(staging.data()) == nullptr) return ErrnoError(errno, "cannot create " + target);
  absl::Status status = WriteNewCredentials(staging);
  if (status.ok() && std::rename(staging.c_str(), target.c_str()) != 0) {
    status = errno == ENOTEMPTY || errno == EEXIST || errno == ENOTDIR
                 ? absl::AlreadyExistsError(target + " exists; remove it, or choose another folder")
                 : ErrnoError(errno, "cannot create " + target);
  }
  std::error_code ignored;
  if (!status.ok()) std::filesystem::remove_all(staging, ignored);
  return status;
}

}  // namespace shardwise::rpc
