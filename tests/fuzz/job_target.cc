// A job's records, checkpoints and messages. A whole job runs in a simulation: it trains, takes
// checkpoints, refills a server, is taken over, is read, and is restored. The input is edits of 13
// bytes, each to one field of something that the job says or stores:
//
//   1 byte   R for the last record, C for the newest checkpoint's file, and else a message
//   2 bytes  which message; or for a file, before which of the two later coordinators
//   2 bytes  which field
//   8 bytes  its new value
//
// Files are sealed again, so that their checksums do not stand in the way.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cc/checkpoint/follow.h"
#include "cc/exchange/exchange.h"
#include "cc/formats/checksum.h"
#include "cc/formats/endian.h"
#include "cc/formats/job_folder.h"
#include "cc/fs/testing.h"
#include "cc/status/stored_job.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/proto_edit.h"
#include "tests/fuzz/targets.h"
#include "tests/simulation/world.h"

namespace shardwise::fuzz {
namespace {

constexpr char kFolder[] = "mem://bucket/job";
constexpr size_t kEditBytes = 13;
constexpr size_t kMostEdits = 4;
constexpr int64_t kMessages = 512;  // More than a run has.
constexpr int64_t kRows = 16;
// A peer that has been told a lie may wait for ever, so the cluster is then closed.
constexpr absl::Duration kPatience = absl::Seconds(2);

class Edits {
 public:
  explicit Edits(absl::string_view input) : input_(input.substr(0, kMostEdits * kEditBytes)) {}

  std::string Apply(char kind, int64_t which, std::string bytes) const {
    for (size_t at = 0; at + kEditBytes <= input_.size(); at += kEditBytes) {
      const auto number = [&](size_t offset, size_t size) {
        return FromLittleEndian(input_.substr(at + offset, size));
      };
      const char own = input_[at] == 'R' || input_[at] == 'C' ? input_[at] : 'M';
      if (own == kind &&
          static_cast<int64_t>(number(1, 2)) % (own == 'M' ? kMessages : 2) == which) {
        bytes = EditField(bytes, static_cast<int64_t>(number(3, 2)), number(5, 8));
      }
    }
    return bytes;
  }

  bool empty() const { return input_.empty(); }

  int64_t messages = 0;

 private:
  const absl::string_view input_;
};

// Edits what its host receives. Heartbeats are empty, and do not count.
class EditingTransport final : public rpc::Transport {
 public:
  EditingTransport(std::shared_ptr<rpc::Transport> real, Edits& edits)
      : real_(std::move(real)), edits_(edits) {}

  absl::StatusOr<std::unique_ptr<rpc::Listener>> Listen(const std::string& address,
                                                        Acceptor acceptor) override {
    return real_->Listen(address, [this, acceptor](std::shared_ptr<rpc::Stream> stream) {
      return Wrap(acceptor(std::move(stream)));
    });
  }
  std::shared_ptr<rpc::Stream> Connect(const std::string& address,
                                       rpc::Receiver receiver) override {
    return real_->Connect(address, Wrap(std::move(receiver)));
  }

 private:
  rpc::Receiver Wrap(rpc::Receiver receiver) {
    receiver.on_message = [&edits = edits_, handle = receiver.on_message](rpc::Message message) {
      if (!message.header.empty())
        message.header = edits.Apply('M', edits.messages++, message.header);
      handle(std::move(message));
    };
    return receiver;
  }

  const std::shared_ptr<rpc::Transport> real_;
  Edits& edits_;
};

absl::Status EditFiles(const Edits& edits, int64_t which) {
  SW_ASSIGN_OR_RETURN(JobHead head, ReadJobHead(kFolder));
  stored::Record& record = head.last;
  if (!record.state().checkpoints().empty()) {
    auto& listed = *record.mutable_state()->mutable_checkpoints()->rbegin();
    const std::string folder = CheckpointPath(kFolder, listed.name());
    SW_ASSIGN_OR_RETURN(JobCheckpointFile file, ReadJobCheckpoint(folder));
    (void)file.contents.ParseFromString(edits.Apply('C', which, file.contents.SerializeAsString()));
    const std::string sealed = SW_MUST(Seal(file.contents));
    SW_MUST(Put(JoinPath(folder, kJobCheckpointName), sealed));
    listed.set_digest(Checksum(sealed));
  }
  const std::string path = RecordPath(kFolder, record.number());
  (void)record.ParseFromString(edits.Apply('R', which, record.SerializeAsString()));
  return Put(path, SW_MUST(Seal(record)));
}

// Takes a key, a table and a variable.
absl::StatusOr<Value> Step(const Scope& scope, const Value& args) {
  if (args.items().size() != 3 || !args.items()[0].is_tensor())
    return InvalidArgument("not a step");
  std::vector<Lookup> lookups(2);
  lookups[0].table = args.items()[1].object<Table>();
  lookups[1].variable = args.items()[2].object<AbstractVariable>();
  lookups[0].keys = lookups[1].keys = args.items()[0].tensor();
  SW_ASSIGN_OR_RETURN(const auto pulled, Pulled::Create(scope, lookups));
  SW_RETURN_IF_ERROR(pulled->Push(scope, {pulled->values()[0], pulled->values()[1]}));
  return Value();
}

class Run {
 public:
  explicit Run(absl::string_view input) : edits_(input), world_(Options()) {}

  absl::Status All() {
    SW_RETURN_IF_ERROR(Start("first"));
    SW_RETURN_IF_ERROR(Train("a", kRows));
    SW_RETURN_IF_ERROR(coordinator_->Checkpoint().status());
    SW_ASSIGN_OR_RETURN(const Followed followed, FollowJob(Scope(), kFolder, served_, ""));
    SW_RETURN_IF_ERROR(Train("b", 2));
    SW_RETURN_IF_ERROR(coordinator_->Checkpoint().status());
    world_.Restart("ps:1");
    cluster_->Set(world_.cluster()->members().back());
    SW_RETURN_IF_ERROR(Train("c", 2));
    world_.Sleep(absl::Milliseconds(100));
    SW_RETURN_IF_ERROR(coordinator_->CheckCopies().status());

    Leave();
    SW_RETURN_IF_ERROR(EditFiles(edits_, 0));
    SW_RETURN_IF_ERROR(Start("second"));
    SW_RETURN_IF_ERROR(Train("a", kRows));
    SW_RETURN_IF_ERROR(Train("d", 2));
    SW_RETURN_IF_ERROR(coordinator_->Close());

    Leave();
    SW_RETURN_IF_ERROR(EditFiles(edits_, 1));
    absl::Status status = ReadStoredJob(kFolder).status();
    status.Update(FollowJob(Scope(), kFolder, served_, followed.digest).status());
    const absl::StatusOr<Checkpoint> checkpoint = OpenCheckpoint(kFolder);
    status.Update(checkpoint.ok() ? ReadEveryWay(*checkpoint).status() : checkpoint.status());
    SW_RETURN_IF_ERROR(Start("third"));
    status.Update(Train("e", 1));
    SW_LAW(!edits_.empty() || edits_.messages < kMessages, "not every message can be edited");
    return status;
  }

 private:
  WorldOptions Options() {
    WorldOptions options{1, 2};
    options.server_memory = 8 << 20;
    options.has_coordinator = false;
    options.wrap_transport = [this](const std::string& /*name*/, auto transport) {
      return std::make_shared<EditingTransport>(transport, edits_);
    };
    return options;
  }

  absl::Status Start(const std::string& host) {
    cluster_ = std::make_shared<rpc::Cluster>(
        std::make_shared<EditingTransport>(world_.network().TransportOf(host), edits_));
    for (const rpc::Member& member : world_.cluster()->members()) cluster_->Set(member);
    world_.clock()->After(kPatience, [weak = std::weak_ptr(cluster_)] {
      if (const auto cluster = weak.lock()) cluster->End();
    });
    CoordinatorOptions options;
    options.job = kFolder;
    options.replicas = 2;
    options.staleness = 1;
    options.wire_dtype = DType::kBfloat16;
    options.trace_path = "/dev/null";
    SW_ASSIGN_OR_RETURN(coordinator_,
                        ClusterCoordinator::Create(cluster_, options, world_.clock()));
    TableOptions table{"table", DType::kFloat32, 2, SW_MUST(Optimizer::Adam(0.1)), RowRecipe()};
    table.min_count = 2;
    table.ttl = 100;
    PlacementOptions variable;
    variable.name = "variable";
    variable.shards = 2;
    variable.optimizer = table.optimizer;
    SW_ASSIGN_OR_RETURN(auto rows, coordinator_->CreateTable(table));
    SW_ASSIGN_OR_RETURN(auto weights, coordinator_->CreateVariable(Scope(), DType::kFloat32,
                                                                   {kRows, 2}, {}, variable));
    state_ = Value::Tuple({Value(std::move(rows)), Value(std::move(weights))});
    return absl::OkStatus();
  }

  // On the first `keys` keys, each twice.
  absl::Status Train(const std::string& name, int64_t keys) {
    static const std::shared_ptr<Function> step = World::Define(Step);
    const Dataset batches =
        SW_MUST(SW_MUST(SW_MUST(Dataset::Range(0, keys)).Repeat(2)).Batch(keys, false));
    SW_ASSIGN_OR_RETURN(const auto dataset,
                        PerWorkerValues::FromDataset(coordinator_, batches, {true}));
    ScheduleOptions options;
    options.name = name;
    options.discard_results = true;
    SW_RETURN_IF_ERROR(coordinator_->Map(step, *dataset, state_, options).status());
    return coordinator_->Join().status();
  }

  void Leave() {
    state_ = {};
    coordinator_ = nullptr;
  }

  TestBucket bucket_;
  Edits edits_;
  World world_;
  const Value served_ =
      Value::Dict({{"table", Value(SW_MUST(Table::Create({"served", DType::kFloat32, 2})))}});
  std::shared_ptr<rpc::Cluster> cluster_;
  std::shared_ptr<ClusterCoordinator> coordinator_;
  Value state_;
};

}  // namespace

absl::Status FuzzJob(absl::string_view input) {
  absl::Status status = Run(input).All();
  SW_LAW(!absl::IsUnknown(status), status.message());
  return status;
}

}  // namespace shardwise::fuzz
