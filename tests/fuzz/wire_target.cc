// Wire messages. The first byte says what the rest is:
//
//   S  a stream's bytes, to be cut into messages
//   M  bits to flip in a stream that has a greeting, and payloads in shared memory
//   V  a packed value
//   P  messages to a parameter server; those at odd places come from a worker
//   W  messages to a worker
//   C  messages to a coordinator; those at odd places come from its parameter server
//
// "\n--\n" separates messages. They travel over the in-process network, after a proper greeting.

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "cc/coordinator/coordinator.h"
#include "cc/formats/checksum.h"
#include "cc/remote/envelope.h"
#include "cc/rpc/grpc/packing.h"
#include "cc/rpc/network.h"
#include "cc/rpc/simulation.h"
#include "cc/server/server.h"
#include "tests/fuzz/graph_cost.h"
#include "tests/fuzz/laws.h"
#include "tests/fuzz/targets.h"

namespace shardwise::fuzz {
namespace {

using Headers = std::vector<std::string>;

constexpr absl::Duration kPause = absl::Milliseconds(3);  // Enough for a message and its answer.

// Every message has these two beside it.
std::vector<Tensor> NewPayloads() {
  return {SW_MUST(Tensor::Zeros(DType::kUint8, {16})),
          SW_MUST(Tensor::Zeros(DType::kUint8, {4096}))};
}

// Whether it describes an array that a server could make but slowly, or a costly dataset.
bool IsCostly(const wire::Value& value) {
  const int64_t elements =
      CheckedByteSize(Shape(value.shape().begin(), value.shape().end())).value_or(0);
  if (elements > kAffordable && elements < int64_t{1} << 57) return true;
  if (data::DatasetGraphProto graph; graph.ParseFromString(value.data())) {
    const GraphCost cost = CostOf(graph);
    if (cost.sequential || std::max(cost.arrays, cost.steps) > kAffordable) return true;
  }
  return std::any_of(value.items().begin(), value.items().end(), IsCostly);
}

bool HoldsCostlyValue(const std::string& packed) {
  wire::Value value;
  return value.ParseFromString(packed) && IsCostly(value);
}

bool AsksTooMuch(const std::string& header) {
  wire::ToServer message;
  if (!message.ParseFromString(header)) return false;
  bool costly = false;
  for (const auto& request : message.requests()) costly |= HoldsCostlyValue(request.body().value());
  for (const auto& task : message.tasks()) costly |= HoldsCostlyValue(task.args().value());
  return costly;
}

// The messages that `bytes` complete, packed again.
absl::StatusOr<std::string> Reframe(absl::string_view bytes, size_t step) {
  rpc::Unpacker unpacker;
  rpc::Packer packer;
  for (size_t at = 0; at < bytes.size(); at += step) {
    SW_RETURN_IF_ERROR(unpacker.Feed(bytes.substr(at, step), [&](const rpc::Message& message) {
      SW_MUST(packer.Add(message));
    }));
  }
  std::string packed;
  while (!packer.empty()) {
    for (const rpc::Piece& piece : packer.TakeChunk()) absl::StrAppend(&packed, piece.bytes);
  }
  return packed;
}

absl::Status ReadStream(absl::string_view bytes) {
  const absl::StatusOr<std::string> at_once = Reframe(bytes, bytes.size());
  SW_LAW(at_once == Reframe(bytes, 3), "where the stream was cut mattered");
  SW_RETURN_IF_ERROR(at_once.status());
  SW_LAW(*at_once == bytes.substr(0, at_once->size()), *at_once);
  return at_once->size() == bytes.size() ? absl::OkStatus() : absl::DataLossError("cut short");
}

absl::Status ReadSharedMemory(absl::string_view flips) {
  const std::optional<SegmentName> card = rpc::CallingCard();
  if (!card) return absl::UnavailableError("shared memory is turned off");
  const Tensor payload = SW_MUST(Tensor::Zeros(DType::kUint8, {1 << 17}));
  const rpc::Message message{"", {payload, payload}};
  Borrower peer;
  rpc::Packer packer;
  packer.Add(rpc::Greeting{*card});
  SW_MUST(packer.Add(message, rpc::LendPayloads(peer, message.payloads)));
  std::string bytes;
  for (const rpc::Piece& piece : packer.TakeChunk()) absl::StrAppend(&bytes, piece.bytes);
  SW_LAW(bytes.size() < 256, "the payloads were not lent");
  for (size_t i = 0; i < std::min(bytes.size(), flips.size()); ++i) {
    bytes[i] = static_cast<char>(bytes[i] ^ flips[i]);
  }
  rpc::Unpacker unpacker(nullptr, [](const rpc::Greeting& /*greeting*/) {});
  unpacker.set_inbound(rpc::Inbound::From(*card));
  absl::Status verdict = absl::DataLossError("cut short");
  SW_RETURN_IF_ERROR(unpacker.Feed(bytes, [&](const rpc::Message& received) {
    const auto is_whole = [&](const Tensor& one) {
      return Checksum(one.bytes()) == Checksum(payload.bytes());
    };
    if (std::count_if(received.payloads.begin(), received.payloads.end(), is_whole) == 2) {
      verdict = absl::OkStatus();
    }
  }));
  return verdict;
}

absl::Status ReadValue(const std::string& bytes) {
  if (HoldsCostlyValue(bytes)) return TooCostly();
  SW_ASSIGN_OR_RETURN(const Value value, remote::Unpack({bytes, NewPayloads()}));
  const remote::Packed packed = SW_MUST(remote::Pack(value));
  const Value again = SW_MUST(remote::Unpack(packed));
  SW_LAW(Dump(again) == Dump(value), value.ToString());
  SW_LAW(SW_MUST(remote::Pack(again)).bytes == packed.bytes, value.ToString());
  return absl::OkStatus();
}

struct Lab {
  const std::shared_ptr<rpc::Simulation> clock = std::make_shared<rpc::Simulation>(1);
  rpc::Network network{clock, 1, absl::Microseconds(100)};
};

// The first error that a server reports.
absl::Status FirstError(const rpc::Message& message) {
  remote::FromServer in = SW_MUST(remote::FromServer::Open(message));
  absl::Status status = remote::FromWire(in->refusal());
  for (const wire::Reply& reply : in->replies()) status.Update(remote::FromWire(reply.error()));
  for (const wire::Done& done : in->dones()) status.Update(remote::FromWire(done.error()));
  return status;
}

// Whatever a server is told, it still reports its status afterwards.
absl::Status TellServer(rpc::Role role, const Headers& headers) {
  if (std::any_of(headers.begin(), headers.end(), AsksTooMuch)) return TooCostly();
  Lab lab;
  const auto server =
      SW_MUST(Server::Start(role, "server", lab.network.TransportOf("server"),
                            {/*memory_bytes=*/1 << 30, /*max_threads=*/0}, lab.clock));
  const auto transport = lab.network.TransportOf("client");
  const auto verdict = std::make_shared<absl::Status>();
  std::vector<std::shared_ptr<rpc::Stream>> streams;
  for (const auto sender : {wire::Hello::COORDINATOR, wire::Hello::WORKER}) {
    if (sender == wire::Hello::WORKER && role == rpc::Role::kWorker) continue;
    remote::ToServer greeting;
    wire::Hello& hello = *greeting->mutable_hello();
    hello.set_protocol(remote::kProtocolVersion);
    hello.set_sender(sender);
    hello.set_to_parameter_server(role == rpc::Role::kParameterServer);
    hello.set_name("server");
    hello.set_session(1);
    hello.set_heartbeat_nanos(1'000'000'000);
    hello.set_inline_result_bytes(64);
    streams.push_back(transport->Connect(
        "server", {[verdict](const rpc::Message& in) { verdict->Update(FirstError(in)); },
                   [verdict](const absl::Status& reason) { verdict->Update(reason); }}));
    streams.back()->Send(greeting.Seal());
  }
  for (size_t i = 0; i < headers.size(); ++i) {
    streams[i % streams.size()]->Send({headers[i], NewPayloads()});
    server->Run(kPause);
  }
  absl::Status status = *verdict;
  SW_MUST(QueryStatus(*transport, "server", absl::Seconds(1), lab.clock));
  for (const auto& stream : streams) stream->Close(absl::CancelledError("done"));
  rpc::Sleep(*lab.clock, kPause);
  return status;
}

// Stands in for a server: welcomes whoever greets it, and says nothing else by itself.
class Puppet {
 public:
  Puppet(Lab& lab, const std::string& name) : transport_(lab.network.TransportOf(name)) {
    listener_ = SW_MUST(transport_->Listen(name, [this](std::shared_ptr<rpc::Stream> stream) {
      remote::FromServer greeting;
      greeting->mutable_welcome()->set_incarnation(1);
      stream->Send(greeting.Seal());
      stream_ = std::move(stream);
      return rpc::Receiver{[](const rpc::Message&) {}, [](const absl::Status&) {}};
    }));
  }

  void Say(const std::string& header) { stream_->Send({header, NewPayloads()}); }

 private:
  const std::shared_ptr<rpc::Transport> transport_;
  std::shared_ptr<rpc::Stream> stream_;
  std::unique_ptr<rpc::Listener> listener_;
};

// Whatever a coordinator is told, it can be closed, and then every function has ended. The verdict
// is the outcome of its first function.
absl::Status TellCoordinator(const Headers& headers) {
  Lab lab;
  Puppet worker(lab, "worker:0");
  Puppet server(lab, "ps:0");
  const auto cluster = std::make_shared<rpc::Cluster>(lab.network.TransportOf("coordinator"));
  cluster->Set({rpc::Role::kWorker, "worker:0", "worker:0"});
  cluster->Set({rpc::Role::kParameterServer, "ps:0", "ps:0"});
  const auto coordinator = SW_MUST(ClusterCoordinator::Create(cluster, {}, lab.clock));
  const auto dataset =
      SW_MUST(PerWorkerValues::FromDataset(coordinator, SW_MUST(Dataset::Range(0, 8)), {true}));
  const auto iterator = SW_MUST(dataset->Iterate(Scope()));
  std::vector<std::shared_ptr<RemoteValue>> results;
  for (int i = 0; i < 3; ++i) {
    results.push_back(SW_MUST(
        coordinator->Schedule(Function::FromRef({"step", {}}), Value::Tuple({Value(iterator)}))));
  }
  rpc::Sleep(*lab.clock, kPause);
  for (size_t i = 0; i < headers.size(); ++i) {
    (i % 2 == 0 ? worker : server).Say(headers[i]);
    rpc::Sleep(*lab.clock, kPause);
    results[0]->Get(absl::ZeroDuration()).IgnoreError();  // Asks for it, if it is large.
  }
  SW_LAW(coordinator->Status().Find("workers") != nullptr, "no status");
  const absl::StatusOr<std::optional<Value>> first = results[0]->Get(absl::ZeroDuration());
  SW_MUST(coordinator->Close());
  for (const auto& result : results) {
    const absl::StatusOr<std::optional<Value>> outcome = result->Get(absl::ZeroDuration());
    SW_LAW(!outcome.ok() || outcome->has_value(), "a function is pending after Close");
  }
  rpc::Sleep(*lab.clock, kPause);
  SW_RETURN_IF_ERROR(first.status());
  return first->has_value() ? absl::OkStatus() : absl::UnavailableError("it never ended");
}

}  // namespace

absl::Status FuzzWire(absl::string_view input) {
  const char mode = input.empty() ? '\0' : input.front();
  const std::string rest(absl::ClippedSubstr(input, 1));
  if (mode == 'S') return ReadStream(rest);
  if (mode == 'M') return ReadSharedMemory(rest);
  if (mode == 'V') return ReadValue(rest);
  const Headers headers = absl::StrSplit(rest, absl::MaxSplits("\n--\n", 15));
  if (mode == 'P') return TellServer(rpc::Role::kParameterServer, headers);
  if (mode == 'W') return TellServer(rpc::Role::kWorker, headers);
  if (mode == 'C') return TellCoordinator(headers);
  return absl::InvalidArgumentError("the first byte is no mode");
}

}  // namespace shardwise::fuzz
