#include "cc/layout/mesh/device_name.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cc/base/status.h"
#include "cc/layout/text/names.h"

namespace shardwise {
namespace {

bool IsJobName(absl::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char c) {
    return absl::ascii_isgraph(c) && c != ',' && c != '|';
  });
}

bool IsTypeName(absl::string_view text) {
  return !text.empty() && absl::ascii_isupper(text[0]) &&
         std::all_of(text.begin(), text.end(),
                     [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::Status SetDevice(absl::string_view type, absl::string_view index, DeviceName& name) {
  if (!name.type.empty()) return InvalidArgument("it has two device parts");
  if (!IsTypeName(type)) {
    return InvalidArgument("the type ", Quote(type), " must be in capitals, as CPU is");
  }
  name.type = std::string(type);
  if (index != "*") {
    SW_ASSIGN_OR_RETURN(name.index, ParseCount(index));
  }
  return absl::OkStatus();
}

absl::Status ParsePart(absl::string_view part, DeviceName& name) {
  const std::vector<absl::string_view> words = absl::StrSplit(part, ':');
  const std::string upper = absl::AsciiStrToUpper(words[0]);
  if (words.size() == 2 && words[0] == "job" && IsJobName(words[1])) {
    name.job = std::string(words[1]);
  } else if (words.size() == 2 && words[0] == "replica") {
    SW_ASSIGN_OR_RETURN(name.replica, ParseCount(words[1]));
  } else if (words.size() == 2 && words[0] == "task") {
    SW_ASSIGN_OR_RETURN(name.task, ParseCount(words[1]));
  } else if (words.size() == 3 && words[0] == "device") {
    const std::string type = words[1] == "cpu" || words[1] == "gpu"
                                 ? absl::AsciiStrToUpper(words[1])
                                 : std::string(words[1]);
    return SetDevice(type, words[2], name);
  } else if (words.size() <= 2 && (upper == "CPU" || upper == "GPU" || upper == "TPU")) {
    return SetDevice(upper, words.size() == 2 ? words[1] : "*", name);
  } else {
    return InvalidArgument(Quote(part),
                           " is none of job:NAME, replica:N, task:N, device:TYPE:N and CPU:N");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DeviceName> DeviceName::Parse(absl::string_view text) {
  DeviceName name;
  for (const absl::string_view part : absl::StrSplit(text, '/', absl::SkipEmpty())) {
    if (const absl::Status status = ParsePart(part, name); !status.ok()) {
      return Annotate(status, absl::StrCat("bad device name ", Quote(text)));
    }
  }
  return name;
}

DeviceName DeviceName::Over(const DeviceName& base) const {
  return {job.empty() ? base.job : job, replica ? replica : base.replica, task ? task : base.task,
          type.empty() ? base.type : type, index ? index : base.index};
}

DeviceName DeviceName::Canonical() const { return Over({"localhost", 0, 0, "CPU", 0}); }

std::string DeviceName::ToString() const {
  std::string text;
  if (!job.empty()) absl::StrAppend(&text, "/job:", job);
  if (replica) absl::StrAppend(&text, "/replica:", *replica);
  if (task) absl::StrAppend(&text, "/task:", *task);
  if (!type.empty()) {
    absl::StrAppend(&text, "/device:", type, ":", index ? absl::StrCat(*index) : "*");
  }
  return text;
}

bool operator==(const DeviceName& a, const DeviceName& b) {
  return a.job == b.job && a.replica == b.replica && a.task == b.task && a.type == b.type &&
         a.index == b.index;
}

absl::StatusOr<std::string> CanonicalDeviceName(absl::string_view name,
                                                absl::string_view default_name) {
  SW_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(name));
  SW_ASSIGN_OR_RETURN(const DeviceName base, DeviceName::Parse(default_name));
  return parsed.Over(base).Canonical().ToString();
}

}  // namespace shardwise
