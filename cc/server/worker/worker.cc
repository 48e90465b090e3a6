// An attempt moves from `waiting_` through `running_` to `finished_`, and is reported, in order,
// once the servers have acknowledged its writes; meanwhile the next one runs. Reports of plain
// successes are held back while plenty of tasks are waiting, so that they travel in batches.

#include "cc/server/worker/worker.h"

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "cc/base/status.h"
#include "cc/remote/narrowing.h"

namespace shardwise::server {
namespace {

// The longest that a report is held back.
constexpr absl::Duration kReportDelay = absl::Milliseconds(1);
// A write waits while the servers have yet to answer more than this.
constexpr int64_t kMaxUnansweredBytes = int64_t{64} << 20;
// A result this small takes less memory than the record of where it is kept, so it always travels.
constexpr int64_t kTinyResultBytes = 256;

absl::StatusOr<remote::Packed> PackAs(std::optional<DType> dtype, const Operation& operation) {
  if (!dtype || !operation.value) return remote::PackOperation(operation);
  Operation narrow = operation;
  SW_ASSIGN_OR_RETURN(narrow.value, remote::Narrow(*operation.value, dtype));
  narrow.frozen |= !narrow.indices && narrow.value->dtype() != operation.value->dtype();
  return remote::PackOperation(narrow);
}

Timeline::Phase PhaseOf(bool writes) {
  return writes ? Timeline::Phase::kPush : Timeline::Phase::kPull;
}

void ReportPhases(const Timeline::Record& record, wire::Done& done) {
  wire::Phases& phases = *done.mutable_phases();
  for (const int64_t total : record.total_nanos) phases.add_total_nanos(total);
  for (const Timeline::Interval& interval : record.intervals) {
    wire::Phases::Interval& out = *phases.add_intervals();
    out.set_phase(static_cast<int32_t>(interval.phase));
    out.set_offset_nanos(interval.start_nanos - done.start_nanos());
    out.set_nanos(interval.end_nanos - interval.start_nanos);
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<Worker>> Attempt::LockWorker() const {
  std::shared_ptr<Worker> locked = worker.lock();
  if (locked == nullptr) return absl::CancelledError("the worker has stopped");
  if (!locked->forked()) return locked;
  return FailedPrecondition(
      "a scheduled function's variables and iterators belong to the process that forked this one; "
      "use them there");
}

std::vector<Storage::Pending> Attempt::Start(absl::Span<const Part> parts) {
  const absl::StatusOr<std::shared_ptr<Worker>> locked = LockWorker();
  if (!locked.ok()) return remote::Resolved(parts, locked.status());
  const Timeline::Span span(timeline, PhaseOf(parts[0].operation->writes()));
  return (*locked)->StartOperation(shared_from_this(), parts);
}

Worker::Worker(std::shared_ptr<rpc::Clock> clock, int64_t memory_limit)
    : Service(rpc::Role::kWorker, std::move(clock), memory_limit) {}

std::shared_ptr<Worker> Worker::Create(std::shared_ptr<rpc::Transport> transport,
                                       std::shared_ptr<rpc::Clock> clock, int64_t memory_limit) {
  std::shared_ptr<Worker> worker(new Worker(std::move(clock), memory_limit));
  const auto sink = [weak = worker->Weak()](remote::Link::Event event) {
    if (const std::shared_ptr<Worker> self = weak.lock()) {
      const Section section(*self);
      if (self->servers_) self->servers_->OnEvent(event);
    }
  };
  const MutexLock lock(worker->mutex_);
  worker->servers_ = std::make_unique<ServerLinks>(std::move(transport), sink);
  return worker;
}

std::weak_ptr<Worker> Worker::Weak() {
  return std::static_pointer_cast<Worker>(shared_from_this());
}

std::shared_ptr<Attempt> Worker::Take(absl::Duration timeout) {
  Section section(*this);
  const auto ready = [&] {
    mutex_.AssumeHeld();
    return stopped() || (running_ == nullptr && !waiting_.empty() && !has_stale_tasks_);
  };
  if (!section.Await(timeout, ready) || stopped()) return nullptr;
  running_ = std::move(waiting_.front());
  waiting_.pop_front();
  if (!last_attempts_.empty()) running_->may_miss_from = last_attempts_.front();
  if (session().staleness() > 0) last_attempts_.push_back(running_->task.attempt());
  if (last_attempts_.size() > session().staleness()) last_attempts_.pop_front();
  running_->done.set_start_nanos(absl::ToInt64Nanoseconds(clock_->Now()));
  return running_;
}

void Worker::Finish(Attempt& attempt, absl::StatusOr<remote::Packed> result, Value kept) {
  const Section section(*this);
  attempt.finished = true;
  std::shared_ptr<Attempt> owner = std::move(running_);
  if (attempt.abandoned) {
    if (coordinator() != nullptr) Urgent()->set_idle(true);
    return;
  }
  ++completed_;
  attempt.done.set_run_nanos(absl::ToInt64Nanoseconds(clock_->Now()) - attempt.done.start_nanos());
  if (result.ok()) {
    attempt.result = *std::move(result);
  } else {
    attempt.Doom(wire::Done::FINISHED, result.status());
  }
  try {
    if (attempt.task.keep_as() != 0) {
      Release(attempt.task.keep_as());
      kept_.emplace(attempt.task.keep_as(), std::move(kept));
    }
    finished_.push_back(std::move(owner));
  } catch (...) {  // No report will follow, so the coordinator must try again.
    coordinator()->Close();
  }
  servers_->Flush();
}

std::vector<Storage::Pending> Worker::StartOperation(const std::shared_ptr<Attempt>& attempt,
                                                     absl::Span<const remote::Router::Part> parts) {
  const Operation& first = *parts[0].operation;
  const bool writes = first.writes();
  absl::InlinedVector<remote::Packed, 1> packed;
  Requests requests;
  for (const remote::Router::Part& part : parts) {
    const auto narrow_to = part.operation->may_narrow ? attempt->wire_dtype : std::nullopt;
    absl::StatusOr<remote::Packed> operation = PackAs(narrow_to, *part.operation);
    if (!operation.ok()) return remote::Resolved(parts, operation.status());
    packed.push_back(*std::move(operation));
    requests.push_back(std::make_shared<ServerLinks::Request>());
    requests.back()->attempt = attempt;
    requests.back()->writes = writes;
    requests.back()->may_be_stale = part.operation->may_be_stale;
    if (!writes) requests.back()->narrow_to = narrow_to;
  }

  Section section(*this);
  const auto has_room = [&] {
    mutex_.AssumeHeld();
    return !Usable(*attempt).ok() || servers_->unanswered_bytes() <= kMaxUnansweredBytes;
  };
  if (writes && !has_room()) {
    servers_->Flush();
    section.Await(absl::InfiniteDuration(), has_room);
  }
  if (absl::Status usable = Usable(*attempt); !usable.ok()) return remote::Resolved(parts, usable);
  if (parts[0].storage->id().session != session().session()) {
    return remote::Resolved(
        parts, FailedPrecondition("the variable or table belongs to another coordinator"));
  }
  try {
    for (size_t i = 0; i < parts.size(); ++i) {
      servers_->Send(session(), parts[i].storage->id(), std::move(packed[i]), requests[i]);
    }
  } catch (...) {  // Other shards may have staged their parts already.
    attempt->Doom(wire::Done::FINISHED, CurrentExceptionToStatus());
  }
  // A staged write cannot be refused for its operands, so it can wait for the next message.
  if (writes && !first.read_back && !attempt->task.immediate()) {
    return remote::Resolved(parts, attempt->doom);
  }
  servers_->Flush();
  std::vector<Storage::Pending> started;
  const auto await = [&, self = Weak().lock()](Requests some) {
    started.emplace_back([self, some = std::move(some)] { return self->AwaitReplies(some); });
  };
  if (writes) {
    await(std::move(requests));
  } else {
    for (auto& request : requests) await({std::move(request)});
  }
  return started;
}

OpResult Worker::AwaitReplies(const Requests& requests) {
  if (forked()) return requests[0]->attempt->LockWorker().status();
  const Timeline::Span span(requests[0]->attempt->timeline, PhaseOf(requests[0]->writes));
  for (const auto& request : requests) {
    Section section(*this);
    section.Await(absl::InfiniteDuration(),
                  [&] { return request->reply || !request->attempt->doom.ok(); });
    if (!request->reply) return request->attempt->doom;
    SW_RETURN_IF_ERROR(request->reply->status());
  }
  // The request may outlive this, and should not keep the server's memory.
  const absl::StatusOr<remote::Packed> reply = std::exchange(*requests[0]->reply, remote::Packed());
  SW_ASSIGN_OR_RETURN(std::optional<Tensor> result, remote::ToOpResult(reply));
  if (result && requests[0]->narrow_to) {
    SW_ASSIGN_OR_RETURN(result, remote::Widen(*result));
  }
  return result;
}

absl::StatusOr<Value> Worker::FindKept(uint64_t id) {
  const Section section(*this);
  const auto kept = kept_.find(id);
  const absl::StatusOr<Value> value =
      kept != kept_.end() ? kept->second : absl::UnavailableError("it was never finished");
  if (value.ok()) return *value;
  return Annotate(value.status(), absl::StrCat("an input of the function could not be built on ",
                                               session().name()));
}

std::shared_ptr<Definition> Worker::FindObject(uint64_t id) {
  const Section section(*this);
  const auto found = objects_.find(id);
  return found != objects_.end() ? found->second : nullptr;
}

absl::Status Worker::Usable(const Attempt& attempt) {
  if (attempt.finished) return FailedPrecondition("the scheduled function of this scope has ended");
  return attempt.doom;
}

absl::Status Worker::Check(const Attempt& attempt) {
  const Section section(*this);
  return Usable(attempt);
}

std::string Worker::name() {
  const Section section(*this);
  return session().name();
}

std::shared_ptr<SlotReader> Worker::FindReader(uint64_t id, int64_t slot, const Dataset& dataset) {
  const Section section(*this);
  std::shared_ptr<SlotReader>& reader = readers_[{id, slot}];
  if (reader == nullptr) reader = std::make_shared<SlotReader>(dataset);
  return reader;
}

void Worker::Handle(const std::shared_ptr<Client>& client, remote::ToServer& message) {
  if (client != coordinator()) return;
  for (const wire::Address& server : message->servers()) {
    servers_->SetAddress(server.name(), server.address());
  }
  if (!message->routes().empty()) servers_->SetRoutes(*message);
  const auto define = [&](wire::FunctionDefinition& sent) {
    return std::make_shared<Definition>(Definition{message.Take(sent.mutable_function()), {}});
  };
  for (auto& sent : *message->mutable_functions()) functions_[sent.id()] = define(sent);
  for (auto& sent : *message->mutable_objects()) objects_[sent.id()] = define(sent);
  for (wire::Task& task : *message->mutable_tasks())
    Enqueue(task, message.Take(task.mutable_args()));
  for (const wire::Element& loan : message->loans()) AddLoan(loan);
  for (const wire::Answer& answer : message->answers()) OnAnswer(answer);
  if (!message->cancels().empty()) Cancel(message->cancels());
  if (message->drain()) StartDraining();
  if (draining() || message->take_back() > 0) {
    GiveBack(draining() ? waiting_.size() : message->take_back());
  }
  if (message->recall()) ReturnLoans();
  for (const uint64_t id : message->fetches()) SendResult(id);
  for (const uint64_t id : message->releases()) Release(id);
}

void Worker::Enqueue(const wire::Task& task, remote::Packed args) {
  auto attempt = std::make_shared<Attempt>();
  attempt->worker = Weak();
  attempt->args = std::move(args);
  attempt->wire_dtype = remote::NarrowType(session().wire_dtype());
  if (const auto sent = functions_.find(task.function_id()); sent != functions_.end()) {
    attempt->function = sent->second;
  }
  if (session().traced()) {
    attempt->timeline = std::make_shared<Timeline>(
        [clock = clock_] { return absl::ToInt64Nanoseconds(clock->Now()); });
  }
  attempt->done.set_attempt(task.attempt());
  attempt->task = task;
  waiting_.push_back(std::move(attempt));
}

void Worker::Cancel(absl::Span<const uint64_t> attempts) {
  const std::unordered_set<uint64_t> cancelled(attempts.begin(), attempts.end());
  if (running_ != nullptr && cancelled.count(running_->task.attempt()) > 0) {
    running_->Doom(wire::Done::NOT_RUN, absl::CancelledError("the function was cancelled"));
  }
  for (std::shared_ptr<Attempt>& attempt : std::exchange(waiting_, {})) {
    if (cancelled.count(attempt->task.attempt()) > 0) {
      ReportNotRun(*attempt);
      Discard(attempt);
    } else {
      waiting_.push_back(std::move(attempt));
    }
  }
  ReturnLoans();
}

void Worker::GiveBack(size_t count) {
  for (; count > 0 && !waiting_.empty(); --count) {
    ReportNotRun(*waiting_.back());
    Discard(waiting_.back());
    waiting_.pop_back();
  }
  ReturnLoans();
}

void Worker::ReportNotRun(const Attempt& attempt) {
  wire::Done& done = *Urgent()->add_dones();
  done.set_attempt(attempt.task.attempt());
  done.set_outcome(wire::Done::NOT_RUN);
}

void Worker::Report(Attempt& attempt) {
  wire::Done& done = attempt.done;
  remote::FromServer& outbox = coordinator()->outbox();
  const uint64_t keep_as = attempt.task.keep_as();
  const int64_t inline_bytes = std::min(session().inline_result_bytes(),
                                        attempt.task.keep_result() ? kTinyResultBytes : INT64_MAX);
  if (attempt.doom.ok() && keep_as == 0 && attempt.result.size() > inline_bytes) {
    if (const absl::Status kept = KeepResult(attempt); !kept.ok())
      attempt.Doom(wire::Done::FINISHED, kept);
  }
  if (!attempt.doom.ok()) {
    remote::ToWire(attempt.doom, done.mutable_error());
    if (keep_as != 0) Release(keep_as);
    if (keep_as != 0 && done.outcome() == wire::Done::FINISHED) {
      kept_.emplace(keep_as, attempt.doom);
    }
  }
  wire::Done& sent = *outbox->add_dones();
  sent = done;
  if (attempt.timeline != nullptr) ReportPhases(attempt.timeline->Read(), sent);
  if (attempt.doom.ok() && !done.result_kept()) {
    outbox.Put(std::move(attempt.result), sent.mutable_result());
  }
  urgent_ |= done.has_error() || done.result_kept() || !done.staged_on().empty();
  ++unsent_reports_;
}

absl::Status Worker::KeepResult(Attempt& attempt) {
  const int64_t bytes = attempt.result.size();
  absl::StatusOr<Memory::Reservation> room = memory_.Reserve(bytes, "a result");
  if (!room.ok()) {
    return Error(room.status().code(), session().name(), " has no room for a result of ", bytes,
                 " bytes: it holds ", memory_.used(),
                 " bytes of unfetched results, and its limit is ", memory_.limit(),
                 "; fetch results or drop them, or raise --memory");
  }
  results_[attempt.task.attempt()] = {std::move(attempt.result), *std::move(room)};
  attempt.done.set_result_kept(true);
  attempt.done.set_result_bytes(bytes);
  return absl::OkStatus();
}

void Worker::SendResult(uint64_t id) {
  wire::Reply& reply = *Urgent()->add_replies();
  reply.set_id(id);
  if (const auto result = results_.find(id); result != results_.end()) {
    Urgent().Put(result->second.value, reply.mutable_value());
  } else {
    remote::ToWire(absl::DataLossError("its worker no longer has the result"),
                   reply.mutable_error());
  }
  coordinator()->Flush();
}

void Worker::Release(uint64_t id) {
  results_.erase(id);
  objects_.erase(id);
  if (auto function = functions_.extract(id); !function.empty()) Discard(function.mapped());
  if (auto kept = kept_.extract(id); !kept.empty()) Discard(kept);
  auto reader = readers_.lower_bound({id, 0});
  for (; reader != readers_.end() && reader->first.first == id; reader = readers_.erase(reader)) {
    Discard(reader->second);
  }
}

remote::FromServer& Worker::Urgent() {
  urgent_ = true;
  return coordinator()->outbox();
}

void Worker::Settle() {
  if (coordinator() == nullptr) {
    if (draining() && running_ == nullptr) FinishDraining();
    return DiscardStaleTasks();
  }
  if (running_ == nullptr && waiting_.empty()) ReturnLoans();
  for (; !finished_.empty() && finished_.front()->unanswered_writes == 0; finished_.pop_front()) {
    Report(*finished_.front());
  }
  if (urgent_ || (unsent_reports_ > 0 && unsent_reports_ >= waiting_.size())) {
    urgent_ = false;
    unsent_reports_ = 0;
    coordinator()->Flush();
  } else if (unsent_reports_ > 0 && !std::exchange(flush_timer_set_, true)) {
    clock_->After(kReportDelay, [weak = Weak()] {
      if (const std::shared_ptr<Worker> self = weak.lock()) {
        const Section section(*self);
        self->flush_timer_set_ = false;
        self->urgent_ = true;
      }
    });
  }
}

void Worker::Tick() {
  ticking_ = coordinator() != nullptr;
  if (!ticking_) return;
  const absl::Duration interval = absl::Nanoseconds(session().heartbeat_nanos());
  clock_->After(std::max(interval, kReportDelay), [weak = Weak(), interval] {
    if (const std::shared_ptr<Worker> self = weak.lock()) {
      const Section section(*self);
      if (self->servers_) self->servers_->CheckPulses(interval);
      self->Tick();
    }
  });
}

void Worker::OnCoordinator(wire::Welcome& welcome) {
  DiscardStaleTasks();
  for (const auto& [id, value] : kept_) welcome.add_kept(id);
  for (const auto& [id, result] : results_) welcome.add_kept(id);
  welcome.set_busy(running_ != nullptr);
  if (!ticking_) Tick();
}

void Worker::OnGone(const Client& /*client*/, bool was_coordinator) noexcept {
  if (!was_coordinator) return;
  if (running_ != nullptr) {
    running_->abandoned = true;
    running_->Doom(wire::Done::NOT_RUN,
                   CatchAll([] { return absl::CancelledError("the coordinator has gone"); }));
  }
  servers_->Close();
  loans_.clear();
  last_attempts_.clear();
  unsent_reports_ = 0;
  has_stale_tasks_ = true;
}

// Apart from OnGone, since it allocates. If it throws, it is called again.
void Worker::DiscardStaleTasks() {
  if (!has_stale_tasks_) return;
  Discard(waiting_);
  Discard(finished_);
  Discard(functions_);
  Discard(objects_);
  Discard(readers_);
  has_stale_tasks_ = false;
}

void Worker::ForgetSession() {
  results_.clear();
  Discard(kept_);
  // The transport must not be destroyed on one of its own threads, as it could be with this object.
  if (stopped()) servers_.reset();
}

void Worker::OnDrain() {
  if (coordinator() == nullptr) return;
  GiveBack(waiting_.size());
  Urgent()->set_draining(true);
}

Service::Counters Worker::Describe() const {
  int64_t bytes = 0;
  for (const auto& [id, result] : results_) bytes += result.value.size();
  const auto count = [](size_t size) { return Value::Int(static_cast<int64_t>(size)); };
  return {{"running", count(running_ != nullptr ? 1 : 0)},
          {"waiting", count(waiting_.size())},
          {"completed", Value::Int(completed_)},
          {"functions", count(functions_.size())},
          {"variables_and_tables", count(objects_.size())},
          {"per_worker_values", count(kept_.size())},
          {"results", count(results_.size())},
          {"result_bytes", Value::Int(bytes)}};
}

}  // namespace shardwise::server
