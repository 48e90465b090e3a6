#include "cc/base/dtype.h"

#include <iterator>
#include <string>

#include "absl/strings/escaping.h"
#include "cc/base/status.h"

namespace shardwise {

absl::StatusOr<DType> DTypeFromNumber(int64_t number) {
  if (number < 1 || number > static_cast<int64_t>(std::size(kDTypes))) {
    return InvalidArgument("unknown dtype number ", number, "; use an SW_DTYPE_ constant (1 to ",
                           std::size(kDTypes), ")");
  }
  return static_cast<DType>(number);
}

absl::StatusOr<DType> DTypeFromName(absl::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (name == info.name) return info.dtype;
  }
  std::string known;
  for (const DTypeInfo& info : kDTypes)
    absl::StrAppend(&known, known.empty() ? "" : ", ", info.name);
  return InvalidArgument("unsupported dtype '", absl::CHexEscape(name.substr(0, 64)),
                         "'; use one of ", known);
}

}  // namespace shardwise
