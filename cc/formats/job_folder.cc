#include "cc/formats/job_folder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cc/base/status.h"
#include "cc/formats/checksum.h"
#include "cc/fs/file.h"
#include "cc/fs/messages.h"
#include "cc/fs/path.h"
#include "cc/fs/store.h"

namespace shardwise {
namespace {

constexpr char kRecordFormat[] = "shardwise.job_record";
constexpr char kCheckpointFormat[] = "shardwise.job_checkpoint";
constexpr int32_t kVersion = 1;
constexpr char kRecordEnding[] = ".record";

std::string RecordName(uint64_t number) {
  return absl::StrCat(absl::Dec(number, absl::kZeroPad12), kRecordEnding);
}

struct CheckpointId {
  uint64_t number = 0;
  uint64_t epoch = 0;
};

// That of a checkpoint, or of the hidden folder that it is written in. Zeros for any other name.
CheckpointId IdOfCheckpoint(absl::string_view name) {
  if (absl::ConsumePrefix(&name, ".")) name = name.substr(0, name.find(".shardwise-"));
  const std::pair<absl::string_view, absl::string_view> words = absl::StrSplit(name, "-epoch");
  CheckpointId id;
  const bool parses =
      absl::SimpleAtoi(words.first, &id.number) && absl::SimpleAtoi(words.second, &id.epoch);
  return parses && name == CheckpointName(id.number, id.epoch) ? id : CheckpointId();
}

// Those with numbers below `end`.
absl::StatusOr<std::vector<std::string>> ListCheckpoints(
    const std::string& job, uint64_t end = std::numeric_limits<uint64_t>::max()) {
  const auto entries = StoreOf(job).List(JoinPath(job, kCheckpointsFolder));
  std::vector<std::string> folders;
  if (absl::IsNotFound(entries.status())) return folders;
  SW_RETURN_IF_ERROR(entries.status());
  for (const Store::Entry& entry : *entries) {
    const uint64_t number = IdOfCheckpoint(entry.name).number;
    if (entry.is_folder && number > 0 && number < end) {
      folders.push_back(CheckpointPath(job, entry.name));
    }
  }
  return folders;
}

absl::Status DeleteAll(const absl::StatusOr<std::vector<std::string>>& folders) {
  SW_RETURN_IF_ERROR(folders.status());
  for (const std::string& folder : *folders) SW_RETURN_IF_ERROR(DeleteTree(folder));
  return absl::OkStatus();
}

std::string ChecksumOf(const stored::Sealed& sealed) {
  return Checksum(absl::StrCat(sealed.version(), sealed.body()));
}

absl::StatusOr<std::string> SealAs(const char* format, const google::protobuf::MessageLite& body) {
  stored::Sealed sealed;
  sealed.set_format(format);
  sealed.set_version(kVersion);
  sealed.set_body(body.SerializeAsString());
  sealed.set_checksum(ChecksumOf(sealed));
  if (static_cast<int64_t>(sealed.ByteSizeLong()) > kMaxJobFileBytes) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "a job's names, shards and positions may take ", kMaxJobFileBytes,
                 " bytes; use fewer of them");
  }
  return sealed.SerializeAsString();
}

// Gives the checksum of the whole file.
absl::StatusOr<std::string> Unseal(const std::string& path, const char* format,
                                   google::protobuf::MessageLite& body) {
  SW_ASSIGN_OR_RETURN(const std::string bytes, ReadWholeFile(path, kMaxJobFileBytes));
  stored::Sealed sealed;
  if (!sealed.ParseFromString(bytes) || sealed.format() != format ||
      sealed.checksum() != ChecksumOf(sealed)) {
    return Damaged(path, "it is damaged: its checksum does not match");
  }
  if (sealed.version() > kVersion) {
    return Error(absl::StatusCode::kUnimplemented, path, " has version ", sealed.version(),
                 ", and this library reads up to ", kVersion, "; upgrade Shardwise");
  }
  if (!body.ParseFromString(sealed.body())) return Damaged(path, "it is damaged");
  return Checksum(bytes);
}

absl::StatusOr<JobHead> ReadHeadOnce(const std::string& job) {
  SW_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, ListRecords(job));
  JobHead head;
  if (numbers.empty()) return head;
  SW_ASSIGN_OR_RETURN(const stored::Record first, ReadRecord(job, 1));
  const auto read = [&](uint64_t number) -> absl::StatusOr<stored::Record> {
    absl::StatusOr<stored::Record> record = ReadRecord(job, number);
    if (absl::IsDataLoss(record.status())) {
      return Error(absl::StatusCode::kDataLoss, record.status().message(),
                   "; to go on from a checkpoint, remove this record and any after it");
    }
    if (!record.ok() || record->job() == first.job()) return record;
    return Damaged(RecordPath(job, number), "it is a record of another job; remove it");
  };
  SW_ASSIGN_OR_RETURN(head.last, read(numbers.back()));
  if (head.last.has_state()) {
    head.last_with_state = head.last;
  } else if (head.last.last_state() != 0) {
    SW_ASSIGN_OR_RETURN(head.last_with_state, read(head.last.last_state()));
  }
  return head;
}

}  // namespace

std::string JobIdText(uint64_t job) { return absl::StrCat(absl::Hex(job, absl::kZeroPad16)); }

std::string RecordPath(const std::string& job, uint64_t number) {
  return JoinPath(JoinPath(job, kRecordsFolder), RecordName(number));
}

std::string CheckpointName(uint64_t number, uint64_t epoch) {
  return absl::StrCat(absl::Dec(number, absl::kZeroPad8), "-epoch", epoch);
}

std::string CheckpointPath(const std::string& job, absl::string_view name) {
  return JoinPath(JoinPath(job, kCheckpointsFolder), name);
}

absl::StatusOr<std::string> Seal(const stored::Record& record) {
  return SealAs(kRecordFormat, record);
}

absl::StatusOr<std::string> Seal(const stored::JobCheckpoint& checkpoint) {
  return SealAs(kCheckpointFormat, checkpoint);
}

absl::StatusOr<stored::Record> ReadRecord(const std::string& job, uint64_t number) {
  const std::string path = RecordPath(job, number);
  stored::Record record;
  SW_RETURN_IF_ERROR(Unseal(path, kRecordFormat, record).status());
  if (record.number() != number) return Damaged(path, "it holds record ", record.number());
  for (const stored::State::Listed& listed : record.state().checkpoints()) {
    if (!IsSafeRelativePath(listed.name())) return Damaged(path, "it names no checkpoint's folder");
  }
  return record;
}

absl::StatusOr<std::vector<uint64_t>> ListRecords(const std::string& job) {
  const auto entries = StoreOf(job).List(JoinPath(job, kRecordsFolder));
  std::vector<uint64_t> numbers;
  if (absl::IsNotFound(entries.status()) && !IsUrl(job)) return numbers;
  if (!entries.ok() && !IsUrl(job) && KindOfPath(job) == PathKind::kFile) {
    return FailedPrecondition(job, " is a file, and not a job's folder");
  }
  SW_RETURN_IF_ERROR(entries.status());
  for (const Store::Entry& entry : *entries) {
    uint64_t number = 0;
    if (absl::SimpleAtoi(absl::StripSuffix(entry.name, kRecordEnding), &number) && number > 0 &&
        entry.name == RecordName(number)) {
      numbers.push_back(number);
    }
  }
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

absl::StatusOr<JobHead> ReadJobHead(const std::string& job) {
  constexpr int kTries = 3;  // A running job may delete a record between the listing and the read.
  for (int tries = 1;; ++tries) {
    absl::StatusOr<JobHead> head = ReadHeadOnce(job);
    if (!absl::IsNotFound(head.status())) return head;
    if (tries < kTries) continue;
    SW_RETURN_IF_ERROR(ListRecords(job).status());
    return Damaged(job, "the job has lost a record (", head.status().message(), ")");
  }
}

absl::StatusOr<JobHead> ReadHeadOfExistingJob(const std::string& job) {
  SW_ASSIGN_OR_RETURN(JobHead head, ReadJobHead(job));
  if (head.last.number() != 0) return head;
  return Error(absl::StatusCode::kNotFound, job,
               " holds no job; give the folder that its coordinator has as `job`");
}

absl::StatusOr<bool> HasCheckpoints(const std::string& job) {
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> folders, ListCheckpoints(job));
  return !folders.empty();
}

absl::Status PruneCheckpoints(const std::string& job, const std::string& oldest) {
  return DeleteAll(ListCheckpoints(job, IdOfCheckpoint(oldest).number));
}

absl::Status PruneUnfinishedCheckpoints(const std::string& job, uint64_t epoch,
                                        const std::set<std::string>& listed) {
  SW_ASSIGN_OR_RETURN(const std::vector<std::string> folders, ListCheckpoints(job));
  for (const std::string& folder : folders) {
    const std::string name = BaseName(folder);
    if (listed.count(name) > 0 || IdOfCheckpoint(name).epoch > epoch) continue;
    SW_ASSIGN_OR_RETURN(const PathKind last_file, FindKind(JoinPath(folder, kJobCheckpointName)));
    if (last_file == PathKind::kMissing) SW_RETURN_IF_ERROR(DeleteTree(folder));
  }
  return absl::OkStatus();
}

// The records go last, so that what a killed call leaves can still be removed.
absl::Status RemoveJob(const std::string& job) {
  SW_ASSIGN_OR_RETURN(const std::vector<uint64_t> numbers, ListRecords(job));
  if (numbers.empty()) return absl::OkStatus();
  Store& store = StoreOf(job);
  const std::string records = JoinPath(job, kRecordsFolder);
  SW_RETURN_IF_ERROR(DeleteAll(ListCheckpoints(job)));
  SW_RETURN_IF_ERROR(store.DropUploads(
      records, [](absl::string_view name) { return absl::EndsWith(name, kRecordEnding); }));
  for (const uint64_t number : numbers) SW_RETURN_IF_ERROR(store.Delete(RecordPath(job, number)));
  // These fail if the user has files there.
  store.Delete(JoinPath(job, kCheckpointsFolder)).IgnoreError();
  store.Delete(records).IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<JobCheckpointFile> ReadJobCheckpoint(const std::string& folder,
                                                    absl::string_view digest) {
  const std::string path = JoinPath(folder, kJobCheckpointName);
  JobCheckpointFile file;
  SW_ASSIGN_OR_RETURN(file.digest, Unseal(path, kCheckpointFormat, file.contents));
  if (!digest.empty() && file.digest != digest) {
    return Damaged(path, "it is of another checkpoint than the one that the job wrote there");
  }
  const std::string& base = file.contents.base();
  if (!base.empty() && !IsSafeRelativePath(base)) return Damaged(path, "it names no base");
  return file;
}

}  // namespace shardwise
