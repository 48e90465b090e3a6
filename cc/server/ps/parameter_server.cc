// Speaks the protocol. Under the lock, a request is checked, put in order, and turned into staged
// writes or jobs; the jobs then run without it, and the reply follows the last of them.
//
// Nothing is acknowledged unless it was done. A request allocates first and takes effect last, so a
// failed allocation leaves it undone. It is then refused or, if even that takes too much memory,
// its stream is closed. A commit allocates nothing once it has begun.

#include "cc/server/ps/parameter_server.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <variant>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "cc/base/arena_message.h"
#include "cc/base/status.h"
#include "cc/remote/narrowing.h"
#include "cc/remote/shard.h"
#include "cc/remote/transfer.h"
#include "cc/server/ps/attempt_store.h"
#include "cc/server/ps/checkpoints.h"
#include "cc/server/ps/executor.h"
#include "cc/server/ps/fills.h"
#include "cc/server/ps/jobs.h"
#include "cc/server/ps/kept_notes.h"
#include "cc/server/ps/request_log.h"
#include "cc/server/ps/shard_store.h"
#include "cc/server/ps/table_jobs.h"
#include "cc/server/ps/worker_sessions.h"

namespace shardwise::server {
namespace {

// How long a server that is handing its shards over waits for a broken stream to be mended.
constexpr absl::Duration kPatienceWhileDraining = absl::Seconds(2);

class ParameterServer final : public Service, private ShardJob::Listener {
 public:
  ParameterServer(std::shared_ptr<rpc::Clock> clock, int64_t memory_limit, int max_threads)
      : Service(rpc::Role::kParameterServer, std::move(clock), memory_limit),
        executor_(max_threads, [this] { SendReplies(); }),
        transfers_{*clock_, executor_, memory_, [this] { SendReplies(); }} {}

  rpc::Receiver Accept(std::shared_ptr<rpc::Stream> stream) override {
    rpc::Receiver receiver = Service::Accept(std::move(stream));
    receiver.admit = [self = shared_from_this(), this](int64_t bytes,
                                                       rpc::Receiver::Obtain obtain) {
      return CatchAll([&] { return Count(bytes, obtain); }).value_or(Tensor());
    };
    return receiver;
  }

  void Stop() override {
    Service::Stop();
    executor_.Stop();
  }

 private:
  // A request's work: none is left, or this job will do it.
  using Work = absl::StatusOr<JobPtr>;

  // Makes an array only if there is room for it, and counts it for as long as it lives.
  absl::StatusOr<Tensor> Count(int64_t bytes, rpc::Receiver::Obtain obtain) {
    SW_ASSIGN_OR_RETURN(Memory::Reservation room, memory_.Reserve(bytes, "an array"));
    SW_ASSIGN_OR_RETURN(const Tensor array, obtain());
    return Attach(array, std::move(room));
  }

  void Handle(const std::shared_ptr<Client>& client, remote::ToServer& message) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const absl::Cleanup end_parcel = [this] {
      mutex_.AssumeHeld();
      parcel_ = nullptr;
    };
    const bool from_coordinator = client == coordinator();
    if (from_coordinator && message->drain() && draining()) closing_ = true;
    for (wire::Request& request : *message->mutable_requests()) {
      if (client->closed()) return;
      const remote::Packed body = message.Take(request.mutable_body());
      if (!from_coordinator) {
        ServeWorker(client, request, body);
      } else if (requests_.seen(request.id())) {
        ServeAgain(request, body);
      } else {
        ServeCoordinator(request, body);
      }
    }
  }

  void AfterMessage() override {
    executor_.RunQuickJobs();
    SendReplies();
  }

  // A worker's requests.

  void ServeWorker(const std::shared_ptr<Client>& worker, const wire::Request& request,
                   const remote::Packed& body) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (const absl::Status admitted = Admit(request); !admitted.ok()) {
      return Reply(worker, request.id(), admitted, /*refused=*/true);
    }
    for (const uint64_t attempt : request.resumes()) {
      if (attempts_.is_open(attempt)) workers_.Claim(worker.get(), attempt);
    }
    Work work = CatchAll([&] {
      mutex_.AssumeHeld();
      return Run(worker.get(), request, body);
    });
    if (!work.ok()) {
      const ShardPtr shard = shards_.FindOrNull(request.variable());
      return Reply(worker, request.id(), work.status(), EndsFill(shard.get(), work.status()));
    }
    if (*work == nullptr) return Reply(worker, request.id(), remote::Packed());
    (*work)->ReportTo(*this, {worker, session_number(), request.id(), /*creates=*/0,
                              remote::NarrowType(request.narrow_to())});
    if ((*work)->only_stages()) return Submit(executor_, *std::move(work));
    workers_.SubmitInOrder(worker.get(), request.attempt(), request.may_miss_from(),
                           *std::move(work));
  }

  absl::Status Admit(const wire::Request& request) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (request.generation() != generation_ || request.kind() != wire::Request::RUN) {
      return absl::UnavailableError("it has restarted, or was restored since the function began");
    }
    if (request.attempt() != 0 && attempts_.is_past(request.attempt())) {
      return absl::UnavailableError("this attempt was given up");
    }
    if (closing_ && !attempts_.is_open(request.attempt())) {
      return absl::UnavailableError("it is shutting down");
    }
    const ShardPtr shard = shards_.FindOrNull(request.variable());
    if (shard == nullptr) {  // Unless shards can move, it is lost, and a retry would not help.
      const bool may_have_moved = request.placement() != 0 || draining();
      return may_have_moved ? shards_.Find(request.variable()).status() : absl::OkStatus();
    }
    if (request.placement() < shard->min_placement) {
      return absl::UnavailableError("its copy of this variable is not ready");
    }
    return absl::OkStatus();
  }

  // A copy that is being filled gives way, so that a function has no error on its account.
  bool EndsFill(const Shard* shard, const absl::Status& error) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (shard == nullptr || !absl::IsResourceExhausted(error) || !fills_.Has(*shard)) return false;
    fills_.Fail(*shard, error);
    return true;
  }

  // The coordinator's requests.

  void ServeCoordinator(const wire::Request& request, const remote::Packed& body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // These are harmless to repeat, and must not be refused for want of memory.
    if (request.kind() == wire::Request::SETTLE) notes_.Update(request);
    if (request.kind() == wire::Request::ADOPT) Adopt(request);
    if (request.kind() == wire::Request::DELETE) Delete(request);
    if (request.kind() == wire::Request::RELEASE) Free(checkpoints_.Release(request.checkpoint()));
    requests_.Begin(request.id());
    for (const uint64_t entry : request.entries()) last_entry_ = std::max(last_entry_, entry);
    last_entry_ = std::max(last_entry_, request.last_note());
    if (IsQuestion(request)) return EndWork(request.id(), Answer(request));
    Work work = CatchAll([&] {
      mutex_.AssumeHeld();
      return Perform(request, body);
    });
    if (!work.ok()) return EndWork(request.id(), work.status());
    if (*work == nullptr) return EndWork(request.id(), remote::Packed());
    const bool creates =
        request.kind() == wire::Request::CREATE || request.kind() == wire::Request::CREATE_COPY;
    (*work)->ReportTo(*this,
                      {nullptr, session_number(), request.id(), creates ? request.variable() : 0});
    Submit(executor_, *std::move(work));
  }

  Work Perform(const wire::Request& request, const remote::Packed& body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    switch (request.kind()) {
      case wire::Request::RUN:
        return Run(nullptr, request, body);
      case wire::Request::CREATE:
      case wire::Request::CREATE_COPY:
        return Create(request, body);
      case wire::Request::READ_COPY:
        return checkpoints_.ReadCopy(request.checkpoint(), body);
      case wire::Request::WRITE_COPY: {
        SW_ASSIGN_OR_RETURN(const ShardPtr shard, shards_.Find(request.variable()));
        return fills_.Write(shard, body);
      }
      case wire::Request::CATCH_UP: {
        SW_ASSIGN_OR_RETURN(const ShardPtr shard, shards_.Find(request.variable()));
        return fills_.CatchUp(shard, [&](JobPtr job) {
          mutex_.AssumeHeld();
          SubmitFor(request, std::move(job));
        });
      }
      case wire::Request::ADOPT:
      case wire::Request::DELETE:
      case wire::Request::RELEASE:
        return nullptr;
      case wire::Request::SNAPSHOT: {
        SW_ASSIGN_OR_RETURN(auto jobs, checkpoints_.Snapshot(request));
        for (JobPtr& job : jobs) SubmitFor(request, std::move(job));
        return nullptr;
      }
      case wire::Request::READ_SNAPSHOT:
        return checkpoints_.ReadSnapshot(request.checkpoint(), body);
      case wire::Request::START_TRANSFER:
        SW_RETURN_IF_ERROR(
            checkpoints_.StartTransfer(request.checkpoint(), body, shared_from_this()));
        return nullptr;
      case wire::Request::SETTLE:
        if (SettleAttempts(request)) return nullptr;
        shards_.MarkAllDiverged();
        return absl::DataLossError("it has lost a committed update");
      case wire::Request::REWIND:
        generation_ = request.generation();
        workers_.Clear();
        attempts_.DropAll();
        return nullptr;
      default:
        return absl::UnimplementedError("a request is of an unknown kind");
    }
  }

  // Answers a request whose reply was lost. Only what it reads is done a second time.
  void ServeAgain(const wire::Request& request, const remote::Packed& body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::optional<absl::Status> outcome = requests_.Outcome(request.id());
    if (!outcome) return;  // The reply follows its last job.
    if (!outcome->ok()) return Reply(coordinator(), request.id(), *outcome);
    if (IsQuestion(request)) return Reply(coordinator(), request.id(), Answer(request));
    Work work = CatchAll([&] {
      mutex_.AssumeHeld();
      return ReadAgain(request, body);
    });
    if (!work.ok()) {
      return Reply(coordinator(), request.id(),
                   Error(absl::StatusCode::kUnavailable,
                         "carried out a request, but cannot say so: ", work.status().message()));
    }
    if (*work == nullptr) return Reply(coordinator(), request.id(), remote::Packed());
    (*work)->ReportTo(*this, {coordinator(), session_number(), request.id()});
    Submit(executor_, *std::move(work));
  }

  Work ReadAgain(const wire::Request& request, const remote::Packed& body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (request.kind() == wire::Request::READ_SNAPSHOT)
      return checkpoints_.ReadSnapshot(request.checkpoint(), body);
    if (request.kind() == wire::Request::READ_COPY)
      return checkpoints_.ReadCopy(request.checkpoint(), body);
    // A staged write needs no room a second time.
    const bool is_staged = !body.whole() && attempts_.is_open(request.attempt());
    if (request.kind() != wire::Request::RUN || is_staged) return nullptr;
    SW_ASSIGN_OR_RETURN(const Operation operation, UnpackOperation(body));
    if (operation.writes() && !operation.read_back) return nullptr;
    SW_ASSIGN_OR_RETURN(const ShardPtr shard, shards_.Find(request.variable()));
    return Read(shard, operation.writes() ? Operation() : operation, request.attempt());
  }

  Work Create(const wire::Request& request, const remote::Packed& body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const uint64_t id = request.variable();
    if (!body.whole()) return memory_.NoRoom("an initializer");
    SW_ASSIGN_OR_RETURN(remote::AnyRecipe any, remote::UnpackRecipe(body));
    auto* const recipe = std::get_if<remote::ShardRecipe>(&any);
    SW_ASSIGN_OR_RETURN(const ShardPtr shard,
                        recipe != nullptr ? shards_.Add(id, {recipe->whole.dtype, recipe->extents},
                                                        recipe->optimizer)
                                          : shards_.AddTable(id, std::get<TableOptions>(any)));
    Work job = CatchAll([&]() -> Work {
      mutex_.AssumeHeld();
      if (request.kind() == wire::Request::CREATE_COPY) {
        shard->min_placement = request.placement() + 1;
        SW_RETURN_IF_ERROR(fills_.Begin(shard, recipe != nullptr ? 0 : request.bytes()));
      }
      return recipe != nullptr ? NewCreateJob(shard, std::move(*recipe)) : nullptr;
    });
    if (!job.ok()) shards_.Remove(id);
    return job;
  }

  // The commits cannot fail, and whatever follows on a shard waits for them, so the reply does not.
  void Adopt(const wire::Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::set<uint64_t> kept(request.shards().begin(), request.shards().end());
    const std::vector<Shard*> shards = shards_.all();
    for (const uint64_t attempt : request.commit()) {
      attempts_.Commit(attempt, [&](JobPtr job) {
        mutex_.AssumeHeld();
        job->ReportTo(*this, {});
        if (kept.count(job->shard()->id) > 0) Submit(executor_, std::move(job));
      });
    }
    attempts_.Reset();
    fills_.Clear();
    for (Shard* shard : shards) {
      shard->min_placement = 0;
      kept.count(shard->id) == 0 ? shards_.Remove(shard->id) : ReportSize(*shard);
    }
    notes_.Clear();
    notes_.Update(request);
    generation_ = request.generation();
    last_entry_ = 0;
    adopted_ = true;
  }

  void Delete(const wire::Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    fills_.Remove(request.variable());
    if (absl::Status damage = remote::FromWire(request.damage()); !damage.ok()) {
      shards_.Damage(request.variable(), std::move(damage));
    } else {
      shards_.Remove(request.variable());
    }
  }

  // Such a request needs no job, and changes nothing.
  static bool IsQuestion(const wire::Request& request) {
    return request.kind() == wire::Request::POLL_TRANSFER ||
           request.kind() == wire::Request::HOLDINGS;
  }

  absl::StatusOr<remote::Packed> Answer(const wire::Request& question) const noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return CatchAll([&] {
      mutex_.AssumeHeld();
      if (question.kind() == wire::Request::POLL_TRANSFER) {
        return checkpoints_.PollTransfer(question.checkpoint());
      }
      const ArenaMessage<wire::Holdings> holdings;
      for (const Shard* shard : shards_.all()) {
        if (!shard->diverged && !fills_.Has(*shard)) holdings->add_shards(shard->id);
      }
      notes_.Describe(*holdings);
      holdings->set_last_entry(last_entry_);
      holdings->set_last_attempt(attempts_.last_open());
      return remote::PackMessage(*holdings);
    });
  }

  void Free(Checkpoints::Parts parts) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    try {
      if (!parts.empty()) Discard(parts);
    } catch (...) {  // NOLINT(bugprone-empty-catch): then they are freed under the lock.
    }
  }

  // Submits one of several jobs, after the last of which the request is answered.
  void SubmitFor(const wire::Request& request, JobPtr job) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    requests_.AddWork(request.id());
    job->ReportTo(*this, {nullptr, session_number(), request.id()});
    Submit(executor_, std::move(job));
  }

  // False if an attempt that has committed is not here.
  bool SettleAttempts(const wire::Request& request) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto submit = [&](JobPtr job) {
      mutex_.AssumeHeld();
      fills_.Defer(job);
      if (job != nullptr) SubmitFor(request, std::move(job));
    };
    int found = 0;
    for (const uint64_t attempt : request.commit())
      found += attempts_.Commit(attempt, submit) ? 1 : 0;
    commits_ += found;
    for (const uint64_t attempt : request.drop()) attempts_.Drop(attempt);
    attempts_.RaiseWatermark(request.watermark());
    return found == request.commit_size();
  }

  // Operations, from either.

  // Stages a write, or makes the job for an immediate write or a read. `worker` may be null.
  Work Run(const Client* worker, const wire::Request& request, const remote::Packed& body)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ++operations_;
    SW_ASSIGN_OR_RETURN(const ShardPtr shard, shards_.Find(request.variable()));
    SW_ASSIGN_OR_RETURN(const Operation operation, UnpackOperation(body, shard->table.get()));
    const uint64_t attempt = request.attempt();
    if (!operation.writes()) return Read(shard, operation, attempt);
    const bool is_table = shard->table != nullptr;
    if (attempt == 0) {
      return is_table ? NewTableWriteJob(shard, operation) : NewWriteJob(memory_, shard, operation);
    }
    const auto inline_bytes = static_cast<int64_t>(body.bytes.size());
    Work staging = CatchAll([&]() -> Work {
      mutex_.AssumeHeld();
      if (worker != nullptr) workers_.Claim(worker, attempt);
      const AttemptStore::Write write{attempt,
                                      shard,
                                      operation,
                                      inline_bytes,
                                      body.size() - inline_bytes,
                                      worker != nullptr ? session().max_staged_bytes() : 0};
      if (is_table) return attempts_.StageOnTable(write, fills_.TokenForUnreserved(*shard));
      SW_RETURN_IF_ERROR(attempts_.Stage(write));
      return nullptr;
    });
    if (!attempts_.is_open(attempt)) workers_.OnDecided(attempt);
    if (!staging.ok() || !operation.read_back) return staging;
    return Read(shard, Operation(), attempt);
  }

  Work Read(const ShardPtr& shard, const Operation& read, uint64_t attempt)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (fills_.Has(*shard)) return nullptr;  // A write's `read_back`, which another copy answers.
    if (shard->table == nullptr) {
      return NewReadJob(memory_, shard, read, attempts_.Find(attempt, *shard));
    }
    if (parcel_ == nullptr) parcel_ = std::make_shared<Parcel>();
    return NewTableReadJob(memory_, shard, read, attempts_.FindOnTable(attempt, *shard), parcel_);
  }

  absl::StatusOr<Operation> UnpackOperation(const remote::Packed& body,
                                            const TableShard* table = nullptr) {
    if (!body.whole()) {
      return memory_.NoRoom(table != nullptr ? "arrays for " + table->options().label()
                                             : "an operation's arrays");
    }
    SW_ASSIGN_OR_RETURN(Operation operation, remote::UnpackOperation(body));
    operation.read_back &= IsBasic(operation.code) && operation.slot == 0;
    const bool has_gradient = IsGradient(operation.code) || operation.code == OpCode::kTablePush;
    if (const auto& value = operation.value; has_gradient && value && value->element_size() == 2) {
      SW_ASSIGN_OR_RETURN(operation.value,
                          Count(2 * value->num_bytes(), [&] { return remote::Widen(*value); }));
    }
    return operation;
  }

  // Replies.

  void OnJobDone(const ShardJob& job, absl::StatusOr<remote::Packed> result) noexcept override {
    const Requester& requester = job.requester();
    Shard& shard = *job.shard();
    const MutexLock lock(mutex_);
    if (shard.table != nullptr && shards_.Update(shard, shard.table->state())) ReportSize(shard);
    const bool refused = EndsFill(&shard, result.status());
    shard.diverged |= job.commits() && !result.ok();
    if (requester.client != nullptr)
      return Reply(requester.client, requester.request, std::move(result), refused);
    if (requester.session != session_number()) return;
    if (requester.creates != 0 && !result.ok()) shards_.Remove(requester.creates, shard);
    EndWork(requester.request, std::move(result));
  }

  // Ends a piece of a coordinator's request, and replies after the last.
  void EndWork(uint64_t request, absl::StatusOr<remote::Packed> result) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::optional<absl::Status> outcome = requests_.EndWork(request, result.status());
    if (!outcome || coordinator() == nullptr) return;
    if (!outcome->ok()) result = *outcome;
    Reply(coordinator(), request, std::move(result));
  }

  // SendReplies sends what is put there.
  remote::FromServer& OutboxOf(const std::shared_ptr<Client>& client)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (client->outbox().empty()) unsent_.push_back(client);
    return client->outbox();
  }

  void ReportSize(const Shard& shard) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (shard.table == nullptr || coordinator() == nullptr || coordinator()->closed()) return;
    if (fills_.Has(shard)) return;
    try {
      wire::TableSize& size = *OutboxOf(coordinator())->add_tables();
      size.set_shard(shard.id);
      size.set_rows(shard.last_seen.rows);
      size.set_bytes(shard.last_seen.bytes);
      size.set_admissions(shard.last_seen.admissions);
      size.set_evictions(shard.last_seen.evictions);
    } catch (...) {
      coordinator()->Close();
    }
  }

  void Reply(const std::shared_ptr<Client>& client, uint64_t request,
             absl::StatusOr<remote::Packed> result, bool refused = false) noexcept
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (client->closed()) return;
    try {
      remote::FromServer& outbox = OutboxOf(client);
      wire::Reply& reply = *outbox->add_replies();
      reply.set_id(request);
      reply.set_refused(refused);
      if (!result.ok()) {
        remote::ToWire(refused ? result.status() : Attribute(result.status()),
                       reply.mutable_error());
      } else if (!result->bytes.empty()) {
        outbox.Put(*std::move(result), reply.mutable_value());
      }
    } catch (...) {
      client->Close();
    }
  }

  // Names this server in an error that is its own, and not the operation's.
  absl::Status Attribute(const absl::Status& error) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool unavailable = absl::IsUnavailable(error);
    if (!unavailable && !absl::IsResourceExhausted(error)) return error;
    return Error(error.code(), "parameter server ", session().name(), unavailable ? " " : ": ",
                 error.message());
  }

  void SendReplies() noexcept ABSL_LOCKS_EXCLUDED(mutex_) {
    const Section section(*this);
    for (const std::shared_ptr<Client>& client : unsent_) client->Flush();
    unsent_.clear();
  }

  // The session.

  void OnCoordinator(wire::Welcome& /*welcome*/) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // Later, only a rewind changes it. In a job, workers are refused until ADOPT.
    if (generation_ == 0 && session().job() == 0) generation_ = session().generation();
    for (const Shard* shard : shards_.all()) ReportSize(*shard);
    if (draining()) OnDrain();
  }

  // It serves on until the coordinator has moved its shards, or has found that it cannot.
  void OnDrain() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    closing_ |= coordinator() == nullptr || !session().hands_over();
    if (closing_) return;
    coordinator()->outbox()->set_draining(true);
    coordinator()->Flush();
  }

  void OnGone(const Client& client, bool was_coordinator) noexcept override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    workers_.Remove(&client);
    if (!was_coordinator || !draining() || closing_) return;
    try {
      clock_->After(kPatienceWhileDraining, [this, weak = weak_from_this()] {
        const std::shared_ptr<Service> self = weak.lock();
        if (self == nullptr) return;
        const Section section(*this);
        closing_ |= coordinator() == nullptr;
      });
    } catch (...) {
      closing_ = true;
    }
  }

  bool HoldsJob() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return adopted_; }

  void ForgetCoordinator() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    workers_.Clear();
    Free(checkpoints_.ReleaseAll());
    requests_.Clear();
    generation_ = 0;
  }

  void ForgetSession() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ForgetCoordinator();
    attempts_.Reset();
    fills_.Clear();
    shards_.Clear();
    notes_.Clear();
    last_entry_ = 0;
    adopted_ = false;
    closing_ |= draining();
  }

  void Settle() override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool busy = attempts_.count() > 0 || requests_.any_running() || !unsent_.empty() ||
                      !checkpoints_.empty();
    if (closing_ && (!busy || coordinator() == nullptr)) FinishDraining();
  }

  Counters Describe() const override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return {{"variables", Value::Int(shards_.count())},
            {"bytes", Value::Int(shards_.bytes())},
            {"open_attempts", Value::Int(attempts_.count())},
            {"staged_bytes", Value::Int(attempts_.bytes())},
            {"operations", Value::Int(operations_)},
            {"commits", Value::Int(commits_)},
            {"saved_bytes", Value::Int(transfers_.saved_bytes)},
            {"restored_bytes", Value::Int(transfers_.restored_bytes)},
            {"last_entry", Value::Int(static_cast<int64_t>(last_entry_))}};
  }

  Executor executor_;
  TransferContext transfers_;
  ShardStore shards_ ABSL_GUARDED_BY(mutex_){memory_};
  Checkpoints checkpoints_ ABSL_GUARDED_BY(mutex_){shards_, transfers_};
  WorkerSessions workers_ ABSL_GUARDED_BY(mutex_){executor_};
  AttemptStore attempts_ ABSL_GUARDED_BY(mutex_){memory_, [this](uint64_t attempt) {
                                                   mutex_.AssumeHeld();
                                                   workers_.OnDecided(attempt);
                                                 }};
  Fills fills_ ABSL_GUARDED_BY(mutex_){memory_};
  KeptNotes notes_ ABSL_GUARDED_BY(mutex_);
  bool adopted_ ABSL_GUARDED_BY(mutex_) = false;  // By a job.
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;  // It is draining, and takes no new attempt.
  std::shared_ptr<Parcel> parcel_ ABSL_GUARDED_BY(mutex_);  // For the present message's rows.
  RequestLog requests_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Client>> unsent_ ABSL_GUARDED_BY(mutex_);  // Those with replies.
  uint64_t generation_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t last_entry_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t operations_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t commits_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

std::shared_ptr<Service> NewParameterServer(std::shared_ptr<rpc::Clock> clock, int64_t memory_limit,
                                            int max_threads) {
  return std::make_shared<ParameterServer>(std::move(clock), memory_limit, max_threads);
}

}  // namespace shardwise::server
