#include "cc/fs/s3/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "cc/base/interrupt.h"
#include "cc/base/mutex.h"
#include "cc/base/status.h"
#include "cc/fs/s3/threads.h"

namespace shardwise::s3 {
namespace {

constexpr unsigned kOldestCurl = 0x075800;  // 7.88. Earlier ones do not sign as S3 requires.
constexpr char kCurlAdvice[] =
    "; install libcurl 7.88 or later (Debian's libcurl4, or conda-forge's libcurl), and if it is "
    "not the system's, set SHARDWISE_CURL_LIBRARY to the path of libcurl.so.4";
constexpr long kConnectSeconds = 10;  // NOLINT(google-runtime-int): libcurl's type.
// To put a large file together takes S3 minutes, in which it sends a space now and then.
constexpr long kLongestPostSeconds = 3600;  // NOLINT(google-runtime-int)
constexpr std::chrono::seconds kLongestSilence(30);
constexpr size_t kMaxIdleHandles = 32;

// clang-format off
#define SW_CURL_FUNCTIONS(X) \
  X(version_info) X(global_init) X(easy_init) X(easy_reset) X(easy_cleanup) X(easy_setopt) \
  X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_nextheader) X(easy_escape) \
  X(easy_unescape) X(free) X(slist_append) X(slist_free_all)
// clang-format on

struct Curl {
#define SW_DECLARE(name) \
  decltype(&curl_##name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  SW_CURL_FUNCTIONS(SW_DECLARE)
#undef SW_DECLARE
};

absl::StatusOr<Curl> Load() {
  const char* chosen = std::getenv("SHARDWISE_CURL_LIBRARY");  // NOLINT(concurrency-mt-unsafe)
  const char* file = chosen != nullptr && *chosen != '\0' ? chosen : "libcurl.so.4";
  void* library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): per thread in glibc.
    return FailedPrecondition("S3 needs libcurl, which cannot be loaded (", dlerror(), ")",
                              kCurlAdvice);
  }
  Curl curl;
  bool complete = true;
#define SW_FIND(name)                                                               \
  curl.name = reinterpret_cast<decltype(curl.name)>(dlsym(library, "curl_" #name)); \
  complete &= curl.name != nullptr;
  SW_CURL_FUNCTIONS(SW_FIND)
#undef SW_FIND
  if (curl.version_info == nullptr) return FailedPrecondition(file, " is not libcurl", kCurlAdvice);
  const curl_version_info_data& version = *curl.version_info(CURLVERSION_FIRST);
  if (!complete || version.version_num < kOldestCurl) {
    return FailedPrecondition("libcurl ", version.version, " is too old for S3", kCurlAdvice);
  }
  if (curl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
    return FailedPrecondition(file, " failed to start", kCurlAdvice);
  }
  return curl;
}

absl::StatusOr<const Curl*> TheCurl() {
  static const auto* const loaded = new absl::StatusOr<Curl>(Load());
  if (!loaded->ok()) return loaded->status();
  return &**loaded;
}

// Handles that are not in use. Each has its open connections.
struct IdleHandles {
  IdleHandles() { handles.reserve(kMaxIdleHandles); }

  CURL* Take(const Curl& curl) {
    const MutexLock lock(mutex);
    if (handles.empty()) return curl.easy_init();
    CURL* handle = handles.back();
    handles.pop_back();
    return handle;
  }

  void Return(const Curl& curl, CURL* handle) noexcept {
    curl.easy_reset(handle);
    const MutexLock lock(mutex);
    handles.size() < kMaxIdleHandles ? handles.push_back(handle) : curl.easy_cleanup(handle);
  }

  Mutex mutex;
  std::vector<CURL*> handles ABSL_GUARDED_BY(mutex);
};

// What libcurl's callbacks work on. None may throw.
struct Exchange {
  static size_t Read(char* out, size_t size, size_t count, void* self) noexcept {
    auto& exchange = *static_cast<Exchange*>(self);
    const int64_t bytes =
        std::min(static_cast<int64_t>(size * count), exchange.request.body_size - exchange.sent);
    if (bytes == 0) return 0;
    exchange.error =
        CatchAll([&] { return exchange.request.body->Read(exchange.sent, bytes, out); });
    exchange.sent += bytes;
    return exchange.error.ok() ? bytes : CURL_READFUNC_ABORT;
  }

  static int Seek(void* self, curl_off_t offset, int /*origin*/) noexcept {
    static_cast<Exchange*>(self)->sent = offset;
    return CURL_SEEKFUNC_OK;
  }

  static size_t Write(char* data, size_t size, size_t count, void* self) noexcept {
    auto& exchange = *static_cast<Exchange*>(self);
    exchange.error = CatchAll([&] {
      const int64_t limit = exchange.request.max_response_bytes;
      if (static_cast<int64_t>(exchange.response.body.size() + size * count) > limit) {
        return FailedPrecondition("the answer has more than the ", limit,
                                  " bytes that it can; is that an S3 service?");
      }
      exchange.response.body.append(data, size * count);
      return absl::OkStatus();
    });
    return exchange.error.ok() ? size * count : 0;
  }

  static int Poll(void* self, curl_off_t /*to_receive*/, curl_off_t received,
                  curl_off_t /*to_send*/, curl_off_t sent) noexcept {
    auto& exchange = *static_cast<Exchange*>(self);
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(exchange.moved, received + sent) != received + sent) exchange.moved_at = now;
    exchange.silent = now - exchange.moved_at > kLongestSilence;
    return exchange.silent || Interrupted() ? 1 : 0;
  }

  const HttpRequest& request;
  HttpResponse response = {};
  int64_t sent = 0;
  absl::Status error = {};
  curl_off_t moved = 0;
  std::chrono::steady_clock::time_point moved_at = std::chrono::steady_clock::now();
  bool silent = false;
};

absl::StatusCode CodeOf(CURLcode result) {
  switch (result) {
    case CURLE_ABORTED_BY_CALLBACK:
      return absl::StatusCode::kCancelled;
    case CURLE_OUT_OF_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return absl::StatusCode::kFailedPrecondition;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

// Takes over text that libcurl has allocated.
absl::StatusOr<std::string> Adopt(const Curl& curl, char* text, const int* size) {
  const std::unique_ptr<char, decltype(curl.free)> owned(text, curl.free);
  if (text == nullptr) return absl::ResourceExhaustedError("out of memory");
  return size != nullptr ? std::string(text, *size) : std::string(text);
}

}  // namespace

absl::StatusOr<HttpResponse> SendHttp(const HttpRequest& request) {
  SW_ASSIGN_OR_RETURN(const Curl* curl, TheCurl());
  auto& idle = OfThisProcess<IdleHandles>();
  CURL* const handle = idle.Take(*curl);
  if (handle == nullptr) return absl::ResourceExhaustedError("out of memory");
  curl_slist* headers = nullptr;
  const absl::Cleanup release = [&] {
    idle.Return(*curl, handle);
    curl->slist_free_all(headers);
  };
  for (const std::string& header : request.headers) {
    curl_slist* longer = curl->slist_append(headers, header.c_str());
    if (longer == nullptr) return absl::ResourceExhaustedError("out of memory");
    headers = longer;
  }

  Exchange exchange{request};
  std::array<char, CURL_ERROR_SIZE> reason{};
  CURLcode result = CURLE_OK;
  const auto set = [&](CURLoption option, auto value) {
    if (result == CURLE_OK) result = curl->easy_setopt(handle, option, value);
  };
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_USERAGENT, "shardwise");
  set(CURLOPT_AWS_SIGV4, absl::StrCat("aws:amz:", request.region, ":s3").c_str());
  set(CURLOPT_USERNAME, request.access_key.c_str());
  set(CURLOPT_PASSWORD, request.secret_key.c_str());
  if (!request.ca_bundle.empty()) set(CURLOPT_CAINFO, request.ca_bundle.c_str());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  if (request.method == "POST") set(CURLOPT_TIMEOUT, kLongestPostSeconds);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_WRITEFUNCTION, &Exchange::Write);
  set(CURLOPT_WRITEDATA, &exchange);
  set(CURLOPT_XFERINFOFUNCTION, &Exchange::Poll);
  set(CURLOPT_XFERINFODATA, &exchange);
  set(CURLOPT_NOPROGRESS, 0L);
  if (request.method == "PUT" || request.method == "POST") {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_UPLOAD_BUFFERSIZE, 256L << 10);
    set(CURLOPT_INFILESIZE_LARGE, curl_off_t{request.body_size});
    set(CURLOPT_READFUNCTION, &Exchange::Read);
    set(CURLOPT_READDATA, &exchange);
    set(CURLOPT_SEEKFUNCTION, &Exchange::Seek);
    set(CURLOPT_SEEKDATA, &exchange);
  }
  if (result == CURLE_OK) result = curl->easy_perform(handle);
  SW_RETURN_IF_ERROR(exchange.error);
  if (exchange.silent) {
    return Error(absl::StatusCode::kUnavailable, "silent for ", kLongestSilence.count(), " s");
  }
  if (result != CURLE_OK) {
    return Error(CodeOf(result), reason[0] != '\0' ? reason.data() : curl->easy_strerror(result));
  }

  long status = 0;  // NOLINT(google-runtime-int)
  curl->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
  exchange.response.status = static_cast<int>(status);
  for (curl_header* one = nullptr;
       (one = curl->easy_nextheader(handle, CURLH_HEADER, -1, one)) != nullptr;) {
    exchange.response.headers[absl::AsciiStrToLower(one->name)] = one->value;
  }
  return std::move(exchange.response);
}

absl::StatusOr<std::string> UrlEncode(absl::string_view text) {
  SW_ASSIGN_OR_RETURN(const Curl* curl, TheCurl());
  if (text.empty()) return "";
  return Adopt(*curl, curl->easy_escape(nullptr, text.data(), static_cast<int>(text.size())),
               nullptr);
}

absl::StatusOr<std::string> UrlDecode(absl::string_view text) {
  SW_ASSIGN_OR_RETURN(const Curl* curl, TheCurl());
  if (text.empty()) return "";
  int size = 0;
  return Adopt(*curl,
               curl->easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size),
               &size);
}

}  // namespace shardwise::s3
