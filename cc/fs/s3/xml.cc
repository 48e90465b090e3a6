#include "cc/fs/s3/xml.h"

#include <expat.h>

#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "cc/base/status.h"

namespace shardwise::s3 {
namespace {

constexpr size_t kMaxDepth = 16;

class TreeBuilder {
 public:
  explicit TreeBuilder(XML_Parser parser) : parser_(parser) {
    XML_SetUserData(parser, this);
    XML_SetElementHandler(
        parser,
        [](void* self, const char* name, const char** /*attributes*/) {
          Step(self, [&](auto& open) {
            open.push_back({name, "", {}});
            return open.size() <= kMaxDepth;
          });
        },
        [](void* self, const char* /*name*/) {
          Step(self, [](auto& open) {
            open[open.size() - 2].children.push_back(std::move(open.back()));
            open.pop_back();
            return true;
          });
        });
    XML_SetCharacterDataHandler(parser, [](void* self, const char* text, int size) {
      Step(self, [&](auto& open) {
        open.back().text.append(text, size);
        return true;
      });
    });
    // S3 sends none, and its entities could make much of little.
    XML_SetStartDoctypeDeclHandler(parser,
                                   [](void* self, const char*, const char*, const char*, int) {
                                     Step(self, [](auto& /*open*/) { return false; });
                                   });
  }

  XmlElement TakeRoot() { return std::move(open_[0].children[0]); }

 private:
  template <typename Action>
  static void Step(void* self, Action action) noexcept {
    auto& builder = *static_cast<TreeBuilder*>(self);
    if (builder.stopped_) return;
    try {
      builder.stopped_ = !action(builder.open_);
    } catch (...) {
      builder.stopped_ = true;
    }
    if (builder.stopped_) XML_StopParser(builder.parser_, XML_FALSE);
  }

  XML_Parser parser_;
  std::vector<XmlElement> open_{1};  // The first stands for the document.
  bool stopped_ = false;
};

}  // namespace

const std::string& XmlElement::TextOf(absl::string_view child) const {
  for (const XmlElement& one : children) {
    if (one.name == child) return one.text;
  }
  static const auto* const none = new std::string();
  return *none;
}

absl::StatusOr<XmlElement> ParseXml(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);  // S3 sends spaces while it is busy.
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(
      XML_ParserCreate(nullptr), XML_ParserFree);
  if (parser == nullptr) return absl::ResourceExhaustedError("out of memory");
  TreeBuilder builder(parser.get());
  if (XML_Parse(parser.get(), text.data(), static_cast<int>(text.size()), XML_TRUE) ==
      XML_STATUS_OK) {
    return builder.TakeRoot();
  }
  return Error(absl::StatusCode::kUnavailable,
               "the answer is not S3's XML: ", XML_ErrorString(XML_GetErrorCode(parser.get())));
}

}  // namespace shardwise::s3
