// S3's answers, parsed by Expat.

#ifndef SHARDWISE_CC_FS_S3_XML_H_
#define SHARDWISE_CC_FS_S3_XML_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace shardwise::s3 {

struct XmlElement {
  // That of the first child with this name. Empty if there is none.
  const std::string& TextOf(absl::string_view child) const;

  std::string name;
  std::string text;
  std::vector<XmlElement> children;
};

// Gives the root. UNAVAILABLE if it is no XML, as when it was cut short.
absl::StatusOr<XmlElement> ParseXml(absl::string_view text);

}  // namespace shardwise::s3

#endif  // SHARDWISE_CC_FS_S3_XML_H_
