#include <algorithm>
#include <utility>

#include "cc/base/status.h"
#include "cc/coordinator/job.h"

namespace shardwise::coordinator {
namespace {

absl::Status CheckSame(const stored::Position& known, const stored::Position& wanted,
                       const Ledger& ledger) {
  const auto kind_of = [](const stored::Position& position) {
    if (position.kind() == stored::Position::ITERATOR) return "an iterator";
    return position.kind() == stored::Position::MAP ? "a map" : "a once";
  };
  if (known.kind() != wanted.kind()) {
    return FailedPrecondition("in this job ", QuoteName(known.name()), " is ", kind_of(known),
                              ", not ", kind_of(wanted), "; give the new one another name");
  }
  std::string why =
      ledger.Restored(known.cursors()).ok() ? "" : "it had other stages, seeds or files";
  if (known.length() != wanted.length() && std::min(known.length(), wanted.length()) >= 0) {
    why = absl::StrCat("it had ", known.length(), " elements, and this has ", wanted.length());
  } else if (why.empty() && known.data() != wanted.data() && known.data() != 0 &&
             wanted.data() != 0) {
    why = "its arrays had other values";
  }
  if (why.empty()) return absl::OkStatus();
  return FailedPrecondition("in this job ", QuoteName(known.name()),
                            " went through another dataset (", why,
                            "); build it as before, or give this one another name");
}

}  // namespace

NameClaim::~NameClaim() {
  if (name_.empty()) return;
  const Core::Section section(core_);
  core_.job().Unclaim(name_);
}

absl::Status NameClaim::Take(const std::string& name) {
  SW_RETURN_IF_ERROR(CheckNotInOnce("use a name"));
  std::string copy = name;
  const Core::Section section(core_);
  SW_RETURN_IF_ERROR(core_.ended());
  SW_RETURN_IF_ERROR(core_.job().Claim(name));
  name_ = std::move(copy);
  return absl::OkStatus();
}

absl::StatusOr<stored::Position> AttachPosition(Core& core, stored::Position fresh,
                                                const Ledger& ledger) {
  Core::Section section(core);
  SW_RETURN_IF_ERROR(core.ended());
  if (const uint64_t id = core.positions().Find(fresh.name()); id != 0) {
    SW_RETURN_IF_ERROR(AwaitRequestedRecords(core, section));
    stored::Position known = core.positions().Get(id);
    SW_RETURN_IF_ERROR(CheckSame(known, fresh, ledger));
    return known;
  }
  SW_RETURN_IF_ERROR(core.job().CheckFits(fresh.name(), /*has_parts=*/false));
  fresh.set_id(core.ids().New());
  fresh.set_cursors(ledger.Save());
  core.positions().Set(fresh);
  SW_RETURN_IF_ERROR(AwaitRecord(core, section));
  return fresh;
}

}  // namespace shardwise::coordinator
