#include "cc/fs/s3/xml.h"

#include <dlfcn.h>
#include <expat.h>

#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "cc/base/status.h"

namespace shardwise::s3 {
namespace {

constexpr size_t kMaxDepth = 16;

// clang-format off
#define SW_EXPAT_FUNCTIONS(X) \
  X(ErrorString) X(GetErrorCode) X(Parse) X(ParserCreate) X(ParserFree) X(SetCharacterDataHandler) \
  X(SetElementHandler) X(SetStartDoctypeDeclHandler) X(SetUserData) X(StopParser)
// clang-format on

// The system's own copy, like libcurl, so that it gets the system's security fixes.
struct Expat {
  void* library = dlopen("libexpat.so.1", RTLD_NOW | RTLD_LOCAL);
#define SW_FIND(name)                                                   \
  decltype(&XML_##name) name = /* NOLINT(bugprone-macro-parentheses) */ \
      reinterpret_cast<decltype(&XML_##name)>(dlsym(library, "XML_" #name));
  SW_EXPAT_FUNCTIONS(SW_FIND)
#undef SW_FIND
};

class TreeBuilder {
 public:
  TreeBuilder(const Expat& expat, XML_Parser parser) : expat_(expat), parser_(parser) {
    expat.SetUserData(parser, this);
    expat.SetElementHandler(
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
    expat.SetCharacterDataHandler(parser, [](void* self, const char* text, int size) {
      Step(self, [&](auto& open) {
        open.back().text.append(text, size);
        return true;
      });
    });
    // S3 sends none, and its entities could make much of little.
    expat.SetStartDoctypeDeclHandler(parser,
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
    if (builder.stopped_) builder.expat_.StopParser(builder.parser_, XML_FALSE);
  }

  const Expat& expat_;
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
  static const Expat expat;
  if (expat.library == nullptr) {
    return FailedPrecondition("S3 needs libexpat.so.1, which cannot be loaded; install your ",
                              "system's package expat, or libexpat1");
  }
  text = absl::StripLeadingAsciiWhitespace(text);  // S3 sends spaces while it is busy.
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser(
      expat.ParserCreate(nullptr), expat.ParserFree);
  if (parser == nullptr) return absl::ResourceExhaustedError("out of memory");
  TreeBuilder builder(expat, parser.get());
  if (expat.Parse(parser.get(), text.data(), static_cast<int>(text.size()), XML_TRUE) ==
      XML_STATUS_OK) {
    return builder.TakeRoot();
  }
  return Error(absl::StatusCode::kUnavailable,
               "the answer is not S3's XML: ", expat.ErrorString(expat.GetErrorCode(parser.get())));
}

}  // namespace shardwise::s3
