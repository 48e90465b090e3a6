#include "cc/fs/s3/client.h"

#include <algorithm>
#include <chrono>
#include <initializer_list>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/interrupt.h"
#include "cc/base/mutex.h"
#include "cc/base/nonce.h"
#include "cc/base/status.h"
#include "cc/fs/messages.h"
#include "cc/fs/s3/threads.h"

namespace shardwise::s3 {
namespace {

using Code = absl::StatusCode;
using std::chrono::milliseconds;

constexpr size_t kMaxKeyBytes = 1024;
constexpr int64_t kMaxXmlBytes = int64_t{16} << 20;
constexpr milliseconds kFirstPause(100);
constexpr milliseconds kLongestPause(20'000);

// The regions of buckets that have turned out not to be where the settings say.
struct Regions {
  Mutex mutex;
  std::map<std::string, std::string> by_bucket ABSL_GUARDED_BY(mutex);
};

bool IsOneOf(absl::string_view code, std::initializer_list<absl::string_view> codes) {
  return std::find(codes.begin(), codes.end(), code) != codes.end();
}

// Between half and all of a pause that doubles with each attempt. False if it was interrupted.
bool Pause(int attempts) {
  const milliseconds longest =
      std::min(kLongestPause, kFirstPause * (1 << std::min(attempts - 1, 16)));
  const auto end = std::chrono::steady_clock::now() + longest / 2 +
                   milliseconds(NewNonce() % (longest.count() / 2));
  while (std::chrono::steady_clock::now() < end) {
    if (Interrupted()) return false;
    std::this_thread::sleep_until(
        std::min(end, std::chrono::steady_clock::now() + kInterruptInterval));
  }
  return true;
}

}  // namespace

// UNAVAILABLE is worth another attempt.
struct Client::Failure {
  Code code;
  std::string text;
};

absl::StatusOr<std::shared_ptr<const Client>> Client::For(const std::string& path) {
  std::shared_ptr<Client> client(new Client());
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(absl::StripPrefix(path, "s3://"), absl::MaxSplits('/', 1));
  const auto [bucket, key] = parts;
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (bucket.empty() || !absl::ascii_isalnum(bucket[0]) ||
      !std::all_of(bucket.begin(), bucket.end(), is_allowed)) {
    // The path is not repeated, as it may hold a password.
    return InvalidArgument(
        "an S3 path is s3://bucket/key, and a bucket's name has only letters, "
        "digits, dots and hyphens; credentials and endpoints go in AWS_ variables");
  }
  client->path_ = path;
  client->bucket_ = std::string(bucket);
  client->key_ = std::string(key.substr(0, key.find_last_not_of('/') + 1));
  if (client->key_.size() > kMaxKeyBytes) {
    return InvalidArgument(QuoteName(path), ": a key has at most ", kMaxKeyBytes, " bytes");
  }
  for (const absl::string_view part : absl::StrSplit(client->key_, '/')) {
    if (client->key_.empty() || !IsOneOf(part, {"", ".", ".."})) continue;
    return InvalidArgument(QuoteName(path),
                           ": clients disagree on what //, . and .. mean in a key; leave them out");
  }
  absl::StatusOr<Settings> settings = Settings::Find();
  if (!settings.ok()) return Annotate(settings.status(), path);
  client->settings_ = *std::move(settings);
  return client;
}

std::string Client::EndpointFor(const std::string& region) const {
  if (!settings_.endpoint.empty()) return absl::StrCat(settings_.endpoint, "/", bucket_);
  const std::string host =
      absl::StrCat("s3.", region, ".amazonaws.com", absl::StartsWith(region, "cn-") ? ".cn" : "");
  // AWS's certificate covers only a bucket whose name is one label of a host's.
  const bool is_label = std::all_of(bucket_.begin(), bucket_.end(), [](char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-';
  });
  return is_label ? absl::StrCat("https://", bucket_, ".", host)
                  : absl::StrCat("https://", host, "/", bucket_);
}

absl::StatusOr<HttpRequest> Client::Prepare(const Request& request) const {
  HttpRequest http;
  http.region = settings_.region;
  {
    auto& regions = OfThisProcess<Regions>();
    const MutexLock lock(regions.mutex);
    const auto moved = regions.by_bucket.find(EndpointFor(settings_.region));
    if (moved != regions.by_bucket.end()) http.region = moved->second;
  }
  SW_ASSIGN_OR_RETURN(const std::string key, UrlEncode(request.key));
  http.url = absl::StrCat(EndpointFor(http.region), "/", absl::StrReplaceAll(key, {{"%2F", "/"}}));
  const char* separator = "?";
  for (const auto& [name, value] : request.query) {
    SW_ASSIGN_OR_RETURN(const std::string encoded, UrlEncode(value));
    absl::StrAppend(&http.url, std::exchange(separator, "&"), name, "=", encoded);
  }
  http.method = request.method;
  http.headers = request.headers;
  http.headers.emplace_back("x-amz-content-sha256: UNSIGNED-PAYLOAD");
  if (!settings_.session_token.empty()) {
    http.headers.push_back("x-amz-security-token: " + settings_.session_token);
  }
  http.body = request.body;
  http.body_size = request.body_size;
  http.max_response_bytes = std::max(request.data_size, kMaxXmlBytes);
  http.access_key = settings_.access_key;
  http.secret_key = settings_.secret_key;
  http.ca_bundle = settings_.ca_bundle;
  return http;
}

Client::Failure Client::Explain(const Response& response, const std::string& region) const {
  const int status = response.status;
  const std::string& code = response.xml.TextOf("Code");
  // The rest of an error can hold all of the request, with its token.
  const std::string said =
      code.empty()
          ? absl::StrCat("HTTP ", status)
          : absl::StrCat(absl::CHexEscape(settings_.WithoutSecrets(code).substr(0, 64)), ", ",
                         QuoteName(settings_.WithoutSecrets(response.xml.TextOf("Message"))));
  const auto with = [&](Code canonical, const auto&... parts) -> Failure {
    return {canonical, absl::StrCat(parts..., " (", said, ")")};
  };
  if (code == "NoSuchBucket") {
    return with(Code::kNotFound, "there is no bucket ", QuoteName(bucket_), " at ",
                EndpointFor(region), "; create it first");
  }
  if (code == "NoSuchUpload") return with(Code::kAborted, "something else has ended its upload");
  if (status == 404) return with(Code::kNotFound, "no such file");
  if (status == 412) return with(Code::kAborted, "something else has written it meanwhile");
  if (status == 416) return with(Code::kOutOfRange, "the file is cut short");
  if (status == 401 || IsOneOf(code, {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken",
                                      "InvalidToken"})) {
    return with(Code::kUnauthenticated, "the keys in ", settings_.key_source,
                " are wrong or have expired");
  }
  if (code == "RequestTimeTooSkewed")
    return with(Code::kFailedPrecondition, "this machine's clock is wrong");
  if (status == 507 || IsOneOf(code, {"QuotaExceeded", "EntityTooLarge"})) {
    return with(Code::kResourceExhausted, "the bucket has no room for it");
  }
  if (status == 403)
    return with(Code::kPermissionDenied, "the keys in ", settings_.key_source,
                " do not allow this");
  if (status == 501) {
    return with(Code::kUnimplemented,
                "the service lacks a part of S3, such as writes with If-Match and If-None-Match");
  }
  // An error inside a 200 is one that came up while the service was at work.
  if (status >= 500 || status == 429 || status == 408 ||
      IsOneOf(code, {"SlowDown", "InternalError", "ServiceUnavailable", "RequestTimeout",
                     "ConditionalRequestConflict", "OperationAborted"})) {
    return with(Code::kUnavailable, "the service is failing or overloaded");
  }
  return with(Code::kFailedPrecondition, EndpointFor(region), " refuses the request");
}

absl::StatusOr<Response> Client::Send(const Request& request) const {
  bool redirected = false;
  for (int attempts = 1;; ++attempts) {
    SW_ASSIGN_OR_RETURN(const HttpRequest http, Prepare(request));
    absl::StatusOr<HttpResponse> sent = SendHttp(http);
    Failure failure{sent.status().code(),
                    absl::StrCat(EndpointFor(http.region), ": ", sent.status().message())};
    if (sent.ok()) {
      Response response{*std::move(sent), {}};
      const bool succeeded = response.status / 100 == 2;
      if (succeeded && request.answer == nullptr) return response;
      absl::StatusOr<XmlElement> xml = ParseXml(response.body);
      if (absl::IsFailedPrecondition(xml.status())) return xml.status();  // There is no parser.
      response.xml = std::move(xml).value_or(XmlElement());
      // After this conflict S3 wants a new upload, so the same request cannot succeed.
      if (request.method == "POST" && response.xml.TextOf("Code") == "ConditionalRequestConflict") {
        return Error(Code::kAborted, path_, ": another program is writing it; use one at a time");
      }
      if (succeeded && response.xml.name == request.answer) return response;
      failure =
          succeeded && response.xml.name != "Error"
              ? Failure{Code::kUnavailable, absl::StrCat(EndpointFor(http.region),
                                                         ": the answer is cut short, or not S3's")}
              : Explain(response, http.region);
      std::string region = response.header("x-amz-bucket-region");
      if (region.empty()) region = response.xml.TextOf("Region");
      if (IsRegionName(region) && region != http.region && !std::exchange(redirected, true)) {
        auto& regions = OfThisProcess<Regions>();
        const MutexLock lock(regions.mutex);
        regions.by_bucket[EndpointFor(settings_.region)] = region;
        --attempts;
        continue;
      }
    }
    if (failure.code != Code::kUnavailable) return Error(failure.code, path_, ": ", failure.text);
    if (attempts >= std::min(settings_.max_attempts, request.max_attempts)) {
      return Error(failure.code, path_, ": ", failure.text, "; gave up after ", attempts,
                   " attempts");
    }
    if (!Pause(attempts)) return Error(Code::kCancelled, path_, ": interrupted");
  }
}

}  // namespace shardwise::s3
