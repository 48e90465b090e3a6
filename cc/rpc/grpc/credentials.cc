#include "cc/rpc/grpc/credentials.h"

#include <openssl/crypto.h>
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

constexpr size_t kMaxTokenSize = 1024;
constexpr long kDay = 24L * 60 * 60;
constexpr long kValidDays = 3650;

using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

// An absent file is empty.
absl::StatusOr<std::string> ReadPart(const std::string& folder, const char* name) {
  const std::string path = folder + "/" + name;
  std::ifstream file(path);
  if (!file && errno != ENOENT) return ErrnoError(errno, "cannot read " + path);
  std::ostringstream text;
  if (file) text << file.rdbuf();
  return text.str();
}

// gRPC reports an authority that it cannot read as an "empty address list".
bool HasCertificate(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new_mem_buf(pem.c_str(), -1), BIO_free);
  return text != nullptr &&
         Certificate(PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free);
}

absl::Status ReadFolder(const std::string& folder, Credentials& into) {
  SW_ASSIGN_OR_RETURN(into.token, ReadPart(folder, kTokenFile));
  SW_ASSIGN_OR_RETURN(into.authority, ReadPart(folder, kAuthorityFile));
  SW_ASSIGN_OR_RETURN(into.certificate, ReadPart(folder, kCertificateFile));
  SW_ASSIGN_OR_RETURN(into.key, ReadPart(folder, kKeyFile));
  if (HasCertificate(into.authority)) return absl::OkStatus();
  return Error(into.uses_tls() ? absl::StatusCode::kDataLoss : absl::StatusCode::kNotFound, folder,
               into.uses_tls() ? " has a damaged " : " has no ", kAuthorityFile,
               "; make a credentials folder with `shardwise credentials FOLDER`");
}

bool AddExtension(X509* certificate, X509* issuer, int id, const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str());
  const bool added = extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
  X509_EXTENSION_free(extension);
  return added;
}

// Issues the server's certificate, or without an issuer the authority's own. Null on failure.
Certificate Issue(EVP_PKEY* subject_key, X509* issuer, EVP_PKEY* issuer_key) {
  Certificate made(X509_new(), X509_free);
  X509* x = made.get();
  const bool is_authority = issuer == nullptr;
  if (is_authority) issuer = x;
  const char* name = is_authority ? "shardwise cluster authority" : kTlsServerName;
  const bool ok =
      x != nullptr && X509_set_version(x, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set(X509_get_serialNumber(x), is_authority ? 1 : 2) == 1 &&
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
                 AddExtension(x, issuer, NID_ext_key_usage, "serverAuth")) &&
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

absl::Status WriteNewCredentials(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(const std::string token, GenerateToken());
  const auto new_key = [] {
    return Key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  };
  const Key authority_key = new_key();
  const Key key = new_key();
  if (!authority_key || !key) return absl::InternalError("OpenSSL could not make a key");
  const Certificate authority = Issue(authority_key.get(), nullptr, authority_key.get());
  const Certificate certificate = Issue(key.get(), authority.get(), authority_key.get());
  if (!authority || !certificate)
    return absl::InternalError("OpenSSL could not make a certificate");

  SW_RETURN_IF_ERROR(WritePart(folder, kTokenFile, [&](FILE* file) {
    return std::fprintf(file, "%s\n", token.c_str()) > 0;
  }));
  SW_RETURN_IF_ERROR(WritePart(folder, kAuthorityFile, [&](FILE* file) {
    return PEM_write_X509(file, authority.get()) == 1;
  }));
  SW_RETURN_IF_ERROR(WritePart(folder, kCertificateFile, [&](FILE* file) {
    return PEM_write_X509(file, certificate.get()) == 1;
  }));
  return WritePart(folder, kKeyFile, [&](FILE* file) {
    return PEM_write_PrivateKey(file, key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1;
  });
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
