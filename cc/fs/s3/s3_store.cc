#include "cc/fs/s3/s3_store.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/fs/s3/client.h"
#include "cc/fs/s3/download.h"
#include "cc/fs/s3/upload.h"

namespace shardwise::s3 {
namespace {

constexpr int64_t kMaxPages = 10'000;  // Of a listing. A page has up to 1,000 names.

std::string PrefixOf(const Client& folder) {
  return folder.key().empty() ? "" : folder.key() + "/";
}

Request ListingOf(const Client& folder, const char* answer) {
  // XML cannot hold every character of a key, so keys come percent-encoded.
  Request request{
      "GET", "", {{"delimiter", "/"}, {"encoding-type", "url"}, {"prefix", PrefixOf(folder)}}};
  request.answer = answer;
  return request;
}

Request ObjectListingOf(const Client& folder) {
  Request request = ListingOf(folder, "ListBucketResult");
  request.query["list-type"] = "2";
  return request;
}

absl::StatusOr<std::string> Decoded(const XmlElement& page, const std::string& key) {
  if (page.TextOf("EncodingType") != "url") return key;
  return UrlDecode(absl::StrReplaceAll(key, {{"+", " "}}));
}

// Visits each item of each page until `visit` gives false. `turn` sets the query for the next page.
absl::Status ForEachItem(
    const Client& folder, Request request,
    absl::FunctionRef<absl::Status(const XmlElement& page, Request& next)> turn,
    absl::FunctionRef<absl::StatusOr<bool>(const XmlElement& page, const XmlElement& item)> visit) {
  for (int64_t pages = 0; pages < kMaxPages; ++pages) {
    SW_ASSIGN_OR_RETURN(const Response page, folder.Send(request));
    for (const XmlElement& item : page.xml.children) {
      SW_ASSIGN_OR_RETURN(const bool more, visit(page.xml, item));
      if (!more) return absl::OkStatus();
    }
    if (page.xml.TextOf("IsTruncated") != "true") return absl::OkStatus();
    const auto asked = request.query;
    SW_RETURN_IF_ERROR(turn(page.xml, request));
    if (request.query == asked)
      return FailedPrecondition(folder.path(), ": its listing does not end");
  }
  return Error(absl::StatusCode::kResourceExhausted, folder.path(), ": its listing has more than ",
               kMaxPages, " pages");
}

// Gives `visit` each name within the folder: with a final slash for a folder, and empty for the
// object with which some tools mark the folder itself.
absl::Status ForEachName(const Client& folder, const Request& request,
                         absl::FunctionRef<bool(absl::string_view name)> visit) {
  const std::string prefix = PrefixOf(folder);
  return ForEachItem(
      folder, request,
      [](const XmlElement& page, Request& next) {
        next.query["continuation-token"] = page.TextOf("NextContinuationToken");
        return absl::OkStatus();
      },
      [&](const XmlElement& page, const XmlElement& item) -> absl::StatusOr<bool> {
        if (item.name != "Contents" && item.name != "CommonPrefixes") return true;
        SW_ASSIGN_OR_RETURN(const std::string key,
                            Decoded(page, item.TextOf(item.name == "Contents" ? "Key" : "Prefix")));
        return !absl::StartsWith(key, prefix) || visit(absl::StripPrefix(key, prefix));
      });
}

// Whether a listing shows the object itself.
bool IsListed(const Client& object) {
  Request request = ObjectListingOf(object);
  request.query["prefix"] = object.key();
  request.query["max-keys"] = "1";
  const absl::StatusOr<Response> page = object.Send(request);
  if (!page.ok()) return !absl::IsPermissionDenied(page.status());
  const auto is_it = [&](const XmlElement& item) {
    return item.name == "Contents" &&
           Decoded(page->xml, item.TextOf("Key")).value_or("") == object.key();
  };
  return std::any_of(page->xml.children.begin(), page->xml.children.end(), is_it);
}

class S3Store final : public Store {
 public:
  absl::StatusOr<Info> Stat(const std::string& path) override {
    SW_ASSIGN_OR_RETURN(const auto client, Client::For(path));
    Request listing = ObjectListingOf(*client);
    listing.query["max-keys"] = "1";
    bool is_folder = client->key().empty();
    const absl::Status listed = ForEachName(*client, listing, [&](absl::string_view /*name*/) {
      is_folder = true;
      return false;
    });
    if (listed.ok() && is_folder) return Info{PathKind::kFolder, ""};
    // A file may be read by one who may not list.
    if (!listed.ok() && (is_folder || !absl::IsPermissionDenied(listed))) return listed;
    const absl::StatusOr<Response> file = ReadStart(*client, 1);
    if (file.ok()) return Info{PathKind::kFile, file->header("etag")};
    SW_RETURN_IF_ERROR(listed);
    if (absl::IsNotFound(file.status())) return Info();
    // To one who may list only a part of the bucket, S3 gives a 403 for a missing key too.
    if (absl::IsPermissionDenied(file.status()) && !IsListed(*client)) return Info();
    return file.status();
  }

  absl::StatusOr<std::shared_ptr<File>> Open(const std::string& path,
                                             File::Handle /*handle*/) override {
    SW_ASSIGN_OR_RETURN(auto client, Client::For(path));
    return OpenObject(std::move(client));
  }

  absl::StatusOr<std::unique_ptr<Upload>> Create(const std::string& path,
                                                 const UploadOptions& options) override {
    SW_ASSIGN_OR_RETURN(auto client, Client::For(path));
    return NewUpload(std::move(client), options);
  }

  absl::StatusOr<std::vector<Entry>> List(const std::string& folder) override {
    SW_ASSIGN_OR_RETURN(const auto client, Client::For(folder));
    std::vector<Entry> entries;
    SW_RETURN_IF_ERROR(ForEachName(*client, ObjectListingOf(*client), [&](absl::string_view name) {
      const bool is_folder = absl::ConsumeSuffix(&name, "/");
      if (!name.empty() && name != "." && name != "..")
        entries.push_back({std::string(name), is_folder});
      return true;
    }));
    return entries;
  }

  absl::Status Delete(const std::string& path) override {
    SW_ASSIGN_OR_RETURN(const auto client, Client::For(path));
    if (client->key().empty()) return InvalidArgument(path, ": it is a bucket, and not a file");
    const absl::Status deleted = client->Send({"DELETE", client->key()}).status();
    return absl::IsNotFound(deleted) ? absl::OkStatus() : deleted;
  }

  absl::Status DropUploads(const std::string& folder, NameFilter filter) override {
    SW_ASSIGN_OR_RETURN(const auto client, Client::For(folder));
    Request listing = ListingOf(*client, "ListMultipartUploadsResult");
    listing.query["uploads"] = "";
    const std::string prefix = PrefixOf(*client);
    return ForEachItem(
        *client, listing,
        [](const XmlElement& page, Request& next) {
          SW_ASSIGN_OR_RETURN(next.query["key-marker"],
                              Decoded(page, page.TextOf("NextKeyMarker")));
          next.query["upload-id-marker"] = page.TextOf("NextUploadIdMarker");
          return absl::OkStatus();
        },
        [&](const XmlElement& page, const XmlElement& item) -> absl::StatusOr<bool> {
          if (item.name != "Upload") return true;
          SW_ASSIGN_OR_RETURN(const std::string key, Decoded(page, item.TextOf("Key")));
          absl::string_view name = key;
          const std::string& id = item.TextOf("UploadId");
          if (!absl::ConsumePrefix(&name, prefix) || absl::StrContains(name, '/') || id.empty() ||
              !filter(name)) {
            return true;
          }
          const absl::Status dropped = client->Send({"DELETE", key, {{"uploadId", id}}}).status();
          if (dropped.ok() || absl::IsAborted(dropped)) return true;
          return dropped;
        });
  }
};

}  // namespace

Store& TheStore() {
  static auto* const store = new S3Store();
  return *store;
}

}  // namespace shardwise::s3
