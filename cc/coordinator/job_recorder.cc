#include <algorithm>
#include <optional>

#include "cc/base/status.h"
#include "cc/coordinator/job.h"

namespace shardwise::coordinator {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(10);
constexpr absl::Duration kLongestPause = absl::Seconds(1);

// A store that fails is waited for like a server that is absent.
absl::Status AppendPatiently(Core& core, JobRecords& records, const stored::State& state) {
  const absl::Duration deadline = core.clock().Now() + core.options().absence_timeout;
  for (absl::Duration pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    absl::Status written = records.Append(state);
    if (written.ok() || absl::IsAborted(written)) return written;
    if (core.clock().Now() > deadline) {
      return Annotate(written, "the job has stopped, since it cannot write to its folder");
    }
    Core::Section section(core);
    SW_RETURN_IF_ERROR(section.Sleep(pause));
  }
}

// Waits until a record is due, and writes it. Meanwhile it looks for a successor's claim, since one
// on another cluster shows itself in no other way.
absl::Status RecordOnce(Core& core, JobRecords& records) {
  std::optional<stored::State> state;
  CommitLog::Moment moment;
  uint64_t request = 0;
  {
    Core::Section section(core);
    const JobState& job = core.job();
    if (section.Await(core.options().heartbeat_timeout / 2, [&] { return job.record_is_due(); })) {
      state = job.Capture();
      moment = core.log().now();
      request = job.last_request();
    }
    SW_RETURN_IF_ERROR(core.ended());
  }
  if (!state) {
    const absl::Status successor = records.CheckNotDisplaced();
    return absl::IsAborted(successor) ? successor : absl::OkStatus();
  }
  SW_RETURN_IF_ERROR(AppendPatiently(core, records, *state));
  {
    const Core::Section section(core);
    SW_RETURN_IF_ERROR(core.ended());
    core.log().OnRecorded(records.last_number(), moment);
    core.job().OnRecorded(request);
    core.RequestRepair();
  }
  records.Prune().IgnoreError();
  return absl::OkStatus();
}

}  // namespace

void RunRecorder(Core& core, JobRecords& records) {
  absl::Status status;
  while (status.ok()) status = RecordOnce(core, records);
  const Core::Section section(core);
  core.Fail(status);
}

absl::Status AwaitRecord(Core& core, Core::Section& section) {
  core.AssumeLocked();
  if (core.job().exists()) core.job().RequestRecord();
  return AwaitRequestedRecords(core, section);
}

absl::Status AwaitRequestedRecords(Core& core, Core::Section& section) {
  core.AssumeLocked();
  const JobState& job = core.job();
  return section.Await([&, request = job.last_request()] { return job.has_recorded(request); });
}

}  // namespace shardwise::coordinator
