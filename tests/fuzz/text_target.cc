// Small texts from other programs. The first byte says what the rest is:
//
//   T  TF_CONFIG
//   P  AWS's config file
//   X  an answer from S3
//   A  Arrow's formats, one to a line, each the only child of the one before

#include <cstdlib>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "cc/cluster/tf_config.h"
#include "cc/columns/arrow_reader.h"
#include "cc/fs/file.h"
#include "cc/fs/path.h"
#include "cc/fs/s3/settings.h"
#include "cc/fs/s3/xml.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs.
absl::Status ReadProfile(const std::string& text) {
  const std::string path = ScratchPath();
  SW_MUST(WriteWholeFile(path, text));
  const absl::Cleanup remove = [&] { SW_MUST(RemoveTree(path)); };
  setenv("AWS_CONFIG_FILE", path.c_str(), 1);
  setenv("AWS_SHARED_CREDENTIALS_FILE", "/nonexistent", 1);
  setenv("AWS_PROFILE", "team", 1);
  SW_ASSIGN_OR_RETURN(const s3::Settings settings, s3::Settings::Find());
  for (const std::string* sent :
       {&settings.access_key, &settings.session_token, &settings.region}) {
    SW_LAW(sent->find_first_of("\r\n") == std::string::npos, "it could end a header: ", *sent);
  }
  return absl::OkStatus();
}
// NOLINTEND(concurrency-mt-unsafe)

absl::Status ReadFormats(const std::string& text) {
  const std::vector<std::string> formats = absl::StrSplit(text, '\n');
  std::vector<ArrowSchema> schemas(formats.size());
  std::vector<ArrowSchema*> children(formats.size());
  for (size_t i = 0; i < formats.size(); ++i) {
    children[i] = schemas.data() + i + 1;
    schemas[i].format = formats[i].c_str();
    schemas[i].name = "column";
    schemas[i].n_children = i + 1 < formats.size() ? 1 : 0;
    schemas[i].children = &children[i];
  }
  return arrow::ReadChunk(schemas[0], nullptr, {}).status();
}

}  // namespace

absl::Status FuzzText(absl::string_view input) {
  const char mode = input.empty() ? '\0' : input.front();
  const std::string rest(absl::ClippedSubstr(input, 1));
  if (mode == 'T') return cluster::ParseTfConfig(rest).status();
  if (mode == 'P') return ReadProfile(rest);
  if (mode == 'X') return s3::ParseXml(rest).status();
  if (mode == 'A') return ReadFormats(rest);
  return absl::InvalidArgumentError("the first byte is no mode");
}

}  // namespace shardwise::fuzz
