#include "cc/fs/s3/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/fs/file.h"
#include "cc/fs/messages.h"
#include "cc/fs/path.h"

namespace shardwise::s3 {
namespace {

constexpr int64_t kMaxProfileFileBytes = int64_t{16} << 20;
constexpr int kDefaultAttempts = 8;
constexpr char kExportAdvice[] =
    "`aws configure export-credentials --format env` prints the variables for any of those";

using Section = std::map<std::string, std::string>;

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing here sets any.
  return std::string(absl::StripAsciiWhitespace(absl::NullSafeStringView(value)));
}

std::string FirstOf(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

// Whether "[profile NAME]" in the config file, or "[NAME]" in the other, is that of `profile`.
bool IsHeadingOf(absl::string_view line, absl::string_view profile, bool is_config) {
  absl::string_view name = absl::StripAsciiWhitespace(line.substr(1, line.find(']') - 1));
  if (is_config && name != "default" && !absl::ConsumePrefix(&name, "profile ")) return false;
  name = absl::StripAsciiWhitespace(name);
  return name == profile || name == absl::StrCat("\"", profile, "\"");
}

// Adds the profile's settings to `section`. False if the file has no such profile.
absl::StatusOr<bool> ReadProfile(const char* variable, absl::string_view usual_name,
                                 absl::string_view profile, Section& section) {
  std::string path = FirstOf({Variable(variable), absl::StrCat("~/.aws/", usual_name)});
  if (absl::StartsWith(path, "~/")) path.replace(0, 1, Variable("HOME"));
  if (KindOfPath(path) != PathKind::kFile) return false;
  SW_ASSIGN_OR_RETURN(const std::string text, ReadWholeFile(path, kMaxProfileFileBytes));
  bool found = false;
  bool within = false;
  size_t parent_indent = std::string::npos;  // Of a key such as "s3 =", whose own keys follow.
  for (const absl::string_view raw :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    const absl::string_view line = absl::StripAsciiWhitespace(raw);
    const size_t indent = line.data() - raw.data();
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[') {
      found |= within = IsHeadingOf(line, profile, usual_name == "config");
      parent_indent = std::string::npos;
    } else if (within && (parent_indent == std::string::npos || indent <= parent_indent)) {
      const std::pair<absl::string_view, absl::string_view> pair =
          absl::StrSplit(line, absl::MaxSplits('=', 1));
      const absl::string_view value = absl::StripAsciiWhitespace(pair.second);
      section[absl::AsciiStrToLower(absl::StripAsciiWhitespace(pair.first))] = std::string(value);
      parent_indent = value.empty() ? indent : std::string::npos;
    }
  }
  return found;
}

absl::Status NoKeys(absl::string_view why) {
  return Error(absl::StatusCode::kUnauthenticated, why,
               "; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in a profile of "
               "~/.aws/credentials. Roles (of an instance, a container or a web identity), SSO and "
               "credential_process are not supported, but ",
               kExportAdvice);
}

absl::Status FindKeys(const std::string& name, Section& profile, Settings& settings) {
  settings.access_key = Variable("AWS_ACCESS_KEY_ID");
  settings.secret_key = Variable("AWS_SECRET_ACCESS_KEY");
  settings.session_token = Variable("AWS_SESSION_TOKEN");
  settings.key_source = "the AWS_ variables";
  if (settings.access_key.empty()) {
    settings.key_source = absl::StrCat("the profile ", QuoteName(name));
    // Keys beside these would be another identity than the one that AWS's own tools take.
    for (const char* key : {"role_arn", "sso_session", "sso_start_url"}) {
      if (profile.count(key) > 0) return NoKeys(absl::StrCat(settings.key_source, " has ", key));
    }
    settings.access_key = profile["aws_access_key_id"];
    settings.secret_key = profile["aws_secret_access_key"];
    settings.session_token = profile["aws_session_token"];
  }
  if (settings.access_key.empty()) return NoKeys("there are no credentials for S3");
  if (settings.secret_key.empty()) {
    return NoKeys(
        absl::StrCat("there is an access key in ", settings.key_source, ", but no secret key"));
  }
  const std::string sent = settings.access_key + settings.session_token;  // In headers.
  if (std::all_of(sent.begin(), sent.end(), absl::ascii_isgraph)) return absl::OkStatus();
  return Error(absl::StatusCode::kUnauthenticated, "the access key or the token in ",
               settings.key_source, " has a space or a line break in it");
}

absl::Status CheckEndpoint(absl::string_view endpoint) {
  const bool is_http =
      absl::StartsWith(endpoint, "http://") || absl::StartsWith(endpoint, "https://");
  if (endpoint.empty() || (is_http && endpoint.find_first_of("@?# ") == absl::string_view::npos)) {
    return absl::OkStatus();
  }
  // It is not repeated, as it may hold a password.
  return InvalidArgument(
      "the S3 endpoint must be like https://host:port, with no user, password or "
      "query; see AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3 and the profile's endpoint_url");
}

}  // namespace

bool IsRegionName(const std::string& text) {
  return !text.empty() && text.size() < 64 &&
         std::all_of(
             text.begin(), text.end(),
             [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; });
}

absl::StatusOr<Settings> Settings::Find() {
  const std::string chosen = FirstOf({Variable("AWS_PROFILE"), Variable("AWS_DEFAULT_PROFILE")});
  const std::string name = FirstOf({chosen, "default"});
  Section profile;
  SW_ASSIGN_OR_RETURN(const bool in_config,
                      ReadProfile("AWS_CONFIG_FILE", "config", name, profile));
  SW_ASSIGN_OR_RETURN(const bool in_credentials,
                      ReadProfile("AWS_SHARED_CREDENTIALS_FILE", "credentials", name, profile));
  if (name != "default" && !in_config && !in_credentials) {
    return Error(absl::StatusCode::kUnauthenticated, "AWS_PROFILE names ", QuoteName(name),
                 ", which neither ~/.aws/config nor ~/.aws/credentials has");
  }
  Settings settings;
  SW_RETURN_IF_ERROR(FindKeys(name, profile, settings));
  settings.region = FirstOf(
      {Variable("AWS_REGION"), Variable("AWS_DEFAULT_REGION"), profile["region"], "us-east-1"});
  if (!IsRegionName(settings.region)) {
    return InvalidArgument(QuoteName(settings.region),
                           " is no region; AWS_REGION is like eu-west-1");
  }
  const std::string chosen_endpoint =
      FirstOf({Variable("AWS_ENDPOINT_URL_S3"), Variable("AWS_ENDPOINT_URL")});
  if (chosen_endpoint.empty() && !profile["services"].empty()) {  // Or requests would go astray.
    return Error(absl::StatusCode::kUnimplemented, "the profile ", QuoteName(name),
                 " takes its endpoints from a services section, which Shardwise does not read; set "
                 "AWS_ENDPOINT_URL_S3");
  }
  settings.endpoint = FirstOf({chosen_endpoint, profile["endpoint_url"]});
  SW_RETURN_IF_ERROR(CheckEndpoint(settings.endpoint));
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
  settings.ca_bundle = FirstOf({Variable("AWS_CA_BUNDLE"), profile["ca_bundle"]});
  const std::string attempts = FirstOf(
      {Variable("AWS_MAX_ATTEMPTS"), profile["max_attempts"], absl::StrCat(kDefaultAttempts)});
  if (!absl::SimpleAtoi(attempts, &settings.max_attempts) || settings.max_attempts < 1) {
    return InvalidArgument("AWS_MAX_ATTEMPTS is ", QuoteName(attempts), "; it must be 1 or more");
  }
  return settings;
}

std::string Settings::WithoutSecrets(std::string text) const {
  constexpr size_t kShortest = 4;  // A shorter one is no secret, and is in many words.
  for (const std::string* secret : {&session_token, &secret_key, &access_key}) {
    if (secret->size() >= kShortest) absl::StrReplaceAll({{*secret, "***"}}, &text);
  }
  return text;
}

}  // namespace shardwise::s3
