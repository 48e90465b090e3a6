// An attempt is open from its first write until the coordinator commits or drops it, or the
// watermark passes it. Nothing else is remembered about it: a worker reports an attempt only after
// all its writes were acknowledged, so no write of a committed attempt can come late, and
// committing it a second time finds nothing to apply.
//
// A worker starts its next function before its last one has committed. So that it still sees its
// own updates, its reads wait here while one of its earlier attempts is open.

#include "cc/server/parameter_server.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "cc/base/status.h"
#include "cc/device/host.h"
#include "cc/remote/shard.h"
#include "cc/server/staged_read.h"

namespace shardwise::server {
namespace {

// How many of the coordinator's failed writes are remembered, in case it asks again.
constexpr size_t kRememberedFailures = 1024;

class ParameterServer final : public Service {
 public:
  explicit ParameterServer(std::shared_ptr<rpc::Clock> clock)
      : Service(rpc::Role::kParameterServer, std::move(clock)) {}

 private:
  struct OpenAttempt {
    const Client* worker = nullptr;  // Null once its stream has ended.
    std::map<uint64_t, std::vector<Operation>> writes;
  };

  struct Read {
    std::shared_ptr<Client> client;
    uint64_t request;
    uint64_t attempt;
    uint64_t variable;
    Operation operation;
  };

  void Handle(const std::shared_ptr<Client>& client, remote::ToServer& message) override {
    for (wire::Request& request : *message->mutable_requests()) {
      const remote::Packed body = message.Take(request.mutable_body());
      std::optional<Operation> read;
      absl::Status status;
      if (client == coordinator_) {
        status = ServeCoordinator(request, body, read);
      } else if (status = Admit(request); status.ok()) {
        status = Run(*client, request, body, /*repeated=*/false, read);
      } else {
        Answer(*client, request.id(), status).set_refused(true);
        continue;
      }
      if (status.ok() && read) {
        Read next{client, request.id(), request.attempt(), request.variable(), *std::move(read)};
        if (!TryToAnswer(next)) waiting_.push_back(std::move(next));
      } else {
        Answer(*client, request.id(), status);
      }
    }
    if (client == coordinator_) AnswerWaitingReads();
    client->Flush();
  }

  absl::Status Admit(const wire::Request& request) const {
    if (request.generation() != generation_ || request.kind() != wire::Request::RUN) {
      return absl::UnavailableError("it has restarted, or was restored since the function began");
    }
    if (request.attempt() != 0 && request.attempt() < watermark_) {
      return absl::UnavailableError("this attempt was given up");
    }
    if (draining_ && open_.count(request.attempt()) == 0) {
      return absl::UnavailableError("it is shutting down");
    }
    return absl::OkStatus();
  }

  // A request that comes again, because its reply was lost, has no second effect.
  absl::Status ServeCoordinator(const wire::Request& request, const remote::Packed& body,
                                std::optional<Operation>& read) {
    const bool repeated = request.id() <= last_request_;
    last_request_ = std::max(last_request_, request.id());
    if (const auto failure = failures_.find(request.id()); failure != failures_.end()) {
      return failure->second;
    }
    absl::Status status;
    if (request.kind() == wire::Request::RUN) {
      status = Run(*coordinator_, request, body, repeated, read);
    } else if (!repeated) {
      status = Manage(request, body);
    }
    if (!status.ok()) failures_[request.id()] = status;
    if (failures_.size() > kRememberedFailures) failures_.erase(failures_.begin());
    return status;
  }

  absl::Status Manage(const wire::Request& request, const remote::Packed& body) {
    switch (request.kind()) {
      case wire::Request::CREATE: {
        SW_ASSIGN_OR_RETURN(const remote::ShardRecipe shard, remote::UnpackShardRecipe(body));
        SW_ASSIGN_OR_RETURN(Tensor array,
                            shard.initializer.MakeBox(Scope(), shard.whole.dtype, shard.whole.shape,
                                                      shard.offset, shard.extents));
        variables_[request.variable()] = std::move(array);
        return absl::OkStatus();
      }
      case wire::Request::DELETE:
        variables_.erase(request.variable());
        return absl::OkStatus();
      case wire::Request::SETTLE:
        return SettleAttempts(request);
      case wire::Request::REWIND:
        generation_ = request.generation();
        open_.clear();
        return absl::OkStatus();
      default:
        return absl::UnimplementedError("a request is of an unknown kind");
    }
  }

  absl::Status SettleAttempts(const wire::Request& request) {
    absl::Status status;
    for (const uint64_t number : request.commit()) {
      auto attempt = open_.extract(number);
      if (attempt.empty()) status.Update(absl::DataLossError("it has lost a committed update"));
      if (attempt.empty()) continue;
      for (const auto& [id, writes] : attempt.mapped().writes) {
        const auto variable = variables_.find(id);
        if (variable == variables_.end()) continue;
        for (const Operation& write : writes) {
          status.Update(ApplyOperation(variable->second, write).status());
        }
      }
      ++commits_;
    }
    for (const uint64_t number : request.drop()) open_.erase(number);
    watermark_ = std::max(watermark_, request.watermark());
    open_.erase(open_.begin(), open_.lower_bound(watermark_));
    return status;
  }

  absl::StatusOr<Tensor> Find(uint64_t id) const {
    if (const auto found = variables_.find(id); found != variables_.end()) return found->second;
    return Error(absl::StatusCode::kUnavailable, "parameter server ", session_.name(),
                 " has restarted and lost this variable; restore it from a checkpoint");
  }

  // Applies or stages a write. Sets `read` to what the reply must hold, if anything.
  absl::Status Run(const Client& client, const wire::Request& request, const remote::Packed& body,
                   bool repeated, std::optional<Operation>& read) {
    ++operations_;
    SW_ASSIGN_OR_RETURN(Tensor array, Find(request.variable()));
    SW_ASSIGN_OR_RETURN(Operation operation, remote::UnpackOperation(body));
    SW_RETURN_IF_ERROR(CheckOperation(array.dtype(), array.shape(), operation));
    if (!operation.writes()) {
      read = std::move(operation);
      return absl::OkStatus();
    }
    if (std::exchange(operation.read_back, false)) read.emplace();
    if (repeated) return absl::OkStatus();
    if (request.attempt() == 0) return ApplyOperation(array, operation).status();
    OpenAttempt& attempt = open_[request.attempt()];
    attempt.worker = &client;
    attempt.writes[request.variable()].push_back(std::move(operation));
    return absl::OkStatus();
  }

  bool TryToAnswer(const Read& read) {
    const auto end = read.attempt == 0 ? open_.end() : open_.lower_bound(read.attempt);
    const auto is_its_own = [&](const auto& open) {
      return open.second.worker == read.client.get();
    };
    if (std::any_of(open_.begin(), end, is_its_own)) return false;
    absl::StatusOr<remote::Packed> value = Evaluate(read);
    wire::Reply& reply = Answer(*read.client, read.request, value.status());
    if (value.ok()) read.client->outbox().Put(*std::move(value), reply.mutable_value());
    return true;
  }

  absl::StatusOr<remote::Packed> Evaluate(const Read& read) {
    SW_ASSIGN_OR_RETURN(const Tensor array, Find(read.variable));
    absl::Span<const Operation> staged;
    if (const auto attempt = open_.find(read.attempt); attempt != open_.end()) {
      staged = attempt->second.writes[read.variable];
    }
    SW_ASSIGN_OR_RETURN(const std::optional<Tensor> result,
                        ReadAfter(array, staged, read.operation));
    return remote::Pack(result ? Value(*result) : Value(), remote::Tensors::kShare);
  }

  void AnswerWaitingReads() {
    for (Read& read : std::exchange(waiting_, {})) {
      if (TryToAnswer(read)) {
        read.client->Flush();
      } else {
        waiting_.push_back(std::move(read));
      }
    }
  }

  static wire::Reply& Answer(Client& client, uint64_t request, const absl::Status& status) {
    wire::Reply& reply = *client.outbox()->add_replies();
    reply.set_id(request);
    if (!status.ok()) remote::ToWire(status, reply.mutable_error());
    return reply;
  }

  void OnGone(const Client& client, bool /*was_coordinator*/) override {
    for (auto& [number, attempt] : open_) {
      if (attempt.worker == &client) attempt.worker = nullptr;
    }
    const auto is_its_own = [&](const Read& read) { return read.client.get() == &client; };
    waiting_.erase(std::remove_if(waiting_.begin(), waiting_.end(), is_its_own), waiting_.end());
  }

  void ForgetSession() override {
    variables_.clear();
    open_.clear();
    failures_.clear();
    watermark_ = last_request_ = 0;
    AnswerWaitingReads();
  }

  void Settle() override {
    if (draining_ && (open_.empty() || coordinator_ == nullptr)) stopped_ = true;
  }

  Counters Describe() const override {
    int64_t bytes = 0;
    for (const auto& [id, array] : variables_) bytes += array.num_bytes();
    return {{"variables", Value::Int(static_cast<int64_t>(variables_.size()))},
            {"bytes", Value::Int(bytes)},
            {"open_attempts", Value::Int(static_cast<int64_t>(open_.size()))},
            {"operations", Value::Int(operations_)},
            {"commits", Value::Int(commits_)}};
  }

  absl::flat_hash_map<uint64_t, Tensor> variables_;
  std::map<uint64_t, OpenAttempt> open_;
  uint64_t watermark_ = 0;
  std::vector<Read> waiting_;
  uint64_t last_request_ = 0;
  std::map<uint64_t, absl::Status> failures_;
  int64_t operations_ = 0;
  int64_t commits_ = 0;
};

}  // namespace

std::shared_ptr<Service> NewParameterServer(std::shared_ptr<rpc::Clock> clock) {
  return std::make_shared<ParameterServer>(std::move(clock));
}

}  // namespace shardwise::server
