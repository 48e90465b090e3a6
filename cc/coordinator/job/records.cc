#include "cc/coordinator/job/records.h"

#include <algorithm>
#include <vector>

#include "cc/base/status.h"
#include "cc/formats/manifest.h"
#include "cc/fs/messages.h"
#include "cc/fs/path.h"
#include "cc/fs/store.h"

namespace shardwise::coordinator {
namespace {

// A reader who lists the records and then opens the last one finds it, unless this many have come.
constexpr uint64_t kKeptRecords = 8;
constexpr int kClaimTries = 16;

// For a folder without any state.
absl::Status CheckCanBegin(const std::string& folder) {
  SW_ASSIGN_OR_RETURN(const PathKind manifest, FindKind(JoinPath(folder, kManifestName)));
  if (manifest != PathKind::kMissing) {
    return FailedPrecondition(folder,
                              " is a checkpoint, not a job's folder; give the job a folder ",
                              "of its own, and restore this into it");
  }
  SW_ASSIGN_OR_RETURN(const bool has_checkpoints, HasCheckpoints(folder));
  if (!has_checkpoints) return absl::OkStatus();
  return Damaged(
      folder, "it has a job's checkpoints, but no record of its ",
      "state; start the job in a new folder, and restore one of these checkpoints into it");
}

}  // namespace

absl::StatusOr<JobRecords> JobRecords::Claim(const std::string& folder, uint64_t writer) {
  SW_ASSIGN_OR_RETURN(const PathKind kind, FindKind(folder));
  if (kind == PathKind::kFile || kind == PathKind::kOther) {
    return FailedPrecondition(folder, " is a file; a job needs a folder");
  }
  JobRecords records(folder);
  for (int tries = 0; tries < kClaimTries; ++tries) {
    SW_ASSIGN_OR_RETURN(const JobHead head, ReadJobHead(folder));
    const uint64_t last_state = head.last_with_state.number();
    if (last_state == 0) SW_RETURN_IF_ERROR(CheckCanBegin(folder));
    stored::Record& claim = records.last_;
    claim.set_job(head.last.number() != 0 ? head.last.job() : writer);
    claim.set_number(head.last.number() + 1);
    claim.set_epoch(head.last.epoch() + 1);
    claim.set_writer(writer);
    claim.set_last_state(last_state);
    claim.set_pruned_below(head.last.pruned_below());
    const absl::Status written = records.Write(claim);
    if (absl::IsAborted(written)) continue;
    SW_RETURN_IF_ERROR(written);

    // The number may have been free because its state was deleted. So were all earlier ones then.
    SW_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, ListRecords(folder));
    if (numbers.empty() || numbers.back() != claim.number()) continue;
    if (last_state != 0) {
      SW_ASSIGN_OR_RETURN(const PathKind state, FindKind(RecordPath(folder, last_state)));
      if (state == PathKind::kMissing) continue;
    }
    records.inherited_ = head.last_with_state;
    records.claim_ = claim.number();
    claim.clear_last_state();
    return records;
  }
  return records.Displaced();
}

absl::Status JobRecords::Write(const stored::Record& record) const {
  SW_ASSIGN_OR_RETURN(const std::string bytes, Seal(record));
  const std::string path = RecordPath(folder_, record.number());
  UploadOptions if_absent;
  if_absent.if_version = "";
  absl::Status put = Put(path, bytes, if_absent);
  if (put.ok()) return put;
  // This or an earlier try may have succeeded unheard.
  const absl::StatusOr<std::string> there = ReadWholeFile(path, kMaxJobFileBytes);
  if (there.ok() && *there != bytes) return Displaced();
  if (!absl::IsAborted(put)) return put;
  if (there.ok()) return IsUrl(path) ? absl::OkStatus() : SyncFolder(ParentOf(path));
  return Error(absl::StatusCode::kUnavailable, there.status().message());
}

absl::Status JobRecords::Displaced() const {
  return Error(absl::StatusCode::kAborted, "another coordinator has taken over the job ", folder_,
               "; run one program at a time on a job");
}

absl::Status JobRecords::Append(const stored::State& state) {
  stored::Record record = last_;
  record.set_number(last_.number() + 1);
  *record.mutable_state() = state;
  SW_RETURN_IF_ERROR(Write(record));
  last_.set_number(record.number());
  return absl::OkStatus();
}

absl::Status JobRecords::CheckNotDisplaced() const {
  SW_ASSIGN_OR_RETURN(const PathKind next, FindKind(RecordPath(folder_, last_.number() + 1)));
  return next == PathKind::kMissing ? absl::OkStatus() : Displaced();
}

absl::Status JobRecords::Prune() {
  if (last_.number() == claim_) return absl::OkStatus();
  for (uint64_t number = std::max<uint64_t>(last_.pruned_below(), 1);
       number + kKeptRecords <= last_.number(); last_.set_pruned_below(++number)) {
    if (number <= claim_) {
      const absl::StatusOr<stored::Record> old = ReadRecord(folder_, number);
      if (absl::IsNotFound(old.status()) || absl::IsDataLoss(old.status())) continue;
      SW_RETURN_IF_ERROR(old.status());
      if (!old->has_state()) continue;
    }
    SW_RETURN_IF_ERROR(StoreOf(folder_).Delete(RecordPath(folder_, number)));
  }
  return absl::OkStatus();
}

}  // namespace shardwise::coordinator
