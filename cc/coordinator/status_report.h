// A coordinator's counters, as ClusterCoordinator::Status gives them.

#ifndef SHARDWISE_CC_COORDINATOR_STATUS_REPORT_H_
#define SHARDWISE_CC_COORDINATOR_STATUS_REPORT_H_

#include "cc/base/value.h"
#include "cc/coordinator/commits/catalog.h"
#include "cc/coordinator/commits/commit_log.h"
#include "cc/coordinator/commits/placer.h"
#include "cc/coordinator/job/job_state.h"
#include "cc/coordinator/membership/membership.h"
#include "cc/coordinator/scheduling/scheduler.h"

namespace shardwise::coordinator {

struct StatusSources {
  const CoordinatorOptions& options;
  const Membership& membership;
  const Scheduler& scheduler;
  const Catalog& catalog;
  const CommitLog& log;
  const Placer& placer;
  const Refills& refills;
  const JobState& job;
};

Value ReportStatus(const StatusSources& sources, absl::Time now);

}  // namespace shardwise::coordinator

#endif  // SHARDWISE_CC_COORDINATOR_STATUS_REPORT_H_
