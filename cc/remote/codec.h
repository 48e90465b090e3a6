// Nests in the form in which they travel.
//
//   SW_ASSIGN_OR_RETURN(Packed packed, Pack(args));
//   SW_ASSIGN_OR_RETURN(Value same, Unpack(packed));

#ifndef SHARDWISE_CC_REMOTE_CODEC_H_
#define SHARDWISE_CC_REMOTE_CODEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cc/base/tensor.h"
#include "cc/base/value.h"
#include "cc/device/operation.h"

namespace shardwise::remote {

struct Packed {
  std::string bytes;             // A wire::Value.
  std::vector<Tensor> payloads;  // Its large tensors and strings, contiguous.

  int64_t size() const;
  // False if the receiver had no room for a payload.
  bool whole() const;
};

// The objects that can be packed. The numbers are part of the wire.
enum class Tag : uint8_t {
  // These four are the codec's own.
  kFunction = 1,
  kDataset = 2,
  kVariable = 3,
  kShardedVariable = 4,
  // These mean something only between one coordinator and its workers.
  kPerWorkerValue = 5,
  kPerWorkerIterator = 6,
  // Only a peer of release 1.1 or later is sent the rest. All but kSentObject are the codec's own.
  kTable = 7,
  kSentObject = 8,  // The id of a variable or table that the worker was sent before.
  kRagged = 9,
  kRaggedSpec = 10,
};

struct Reference {
  Tag tag;
  Value fields;
};

// Sees every object first. It describes it, refuses it, or leaves it to the codec by giving
// nothing.
using Description = absl::StatusOr<std::optional<Reference>>;
using Describe = absl::FunctionRef<Description(const Value& object)>;
// Makes the objects that the codec does not know.
using Revive = absl::FunctionRef<absl::StatusOr<Value>(const Reference&)>;

Description LeaveToCodec(const Value& object);
absl::StatusOr<Value> RefuseReference(const Reference& reference);

// The rule for a tensor that is packed.
enum class Tensors : uint8_t {
  kCopy,   // Its owner may change it afterwards.
  kShare,  // Nobody will. A dataset's arrays are always shared.
  // As kCopy, for one receiver or for those that only read. On this machine, it gets that very
  // copy.
  kHandOver,
};

// A contiguous copy, made as by AllocateToSend.
absl::StatusOr<Tensor> CloneToSend(const Tensor& tensor);

// May call a function's serializer, so hold no lock. A variable or table travels by reference, and
// only if it is on parameter servers.
absl::StatusOr<Packed> Pack(const Value& value, Tensors tensors = Tensors::kCopy,
                            Describe describe = LeaveToCodec);

// Large tensors share `packed.payloads`. Loads no function.
absl::StatusOr<Value> Unpack(const Packed& packed, Revive revive = RefuseReference);

// Puts what `find` gives for its id in the place of each Tag::kSentObject, for a worker of 1.0.
Packed ExpandSentObjects(const Packed& packed, absl::FunctionRef<const Packed&(uint64_t id)> find);

absl::StatusOr<Packed> PackOperation(const Operation& operation);
absl::StatusOr<Operation> UnpackOperation(const Packed& packed);

// Whether `fields` is a tuple with items of exactly these kinds.
bool HasFields(const Value& fields, std::initializer_list<Value::Kind> kinds);

}  // namespace shardwise::remote

#endif  // SHARDWISE_CC_REMOTE_CODEC_H_
