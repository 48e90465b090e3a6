#include "cc/remote/codec.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cc/base/arena_message.h"
#include "cc/base/limits.h"
#include "cc/base/segment_pool.h"
#include "cc/base/status.h"
#include "cc/kernels/copy/copy.h"
#include "cc/remote/objects.h"
#include "proto/coordinator/wire.pb.h"

namespace shardwise::remote {
namespace {

using Kind = Value::Kind;
using ValueMessage = ArenaMessage<wire::Value, 2048>;

// Up to this size a payload of its own would cost more than the extra copy.
constexpr int64_t kMaxInlineBytes = 2048;

constexpr int64_t kMaxSmallLeafBytes = int64_t{1} << 30;

absl::Status TooManySmallLeaves() {
  return InvalidArgument("a nest's small leaves come to over 1 GiB; join them into arrays");
}

// Takes from `room` the least that `value` needs outside of payloads. False once it runs out.
bool FitsInline(const Value& value, int64_t& room) {
  int64_t bytes = 0;
  if (value.is_tensor()) {
    bytes = value.tensor().num_bytes();
  } else if (const Kind kind = value.kind();
             kind == Kind::kString || kind == Kind::kBytes || kind == Kind::kOpaque) {
    bytes = static_cast<int64_t>(value.data().size());
  }
  room -= 2 + (bytes <= kMaxInlineBytes ? bytes : 0);  // Any value has a tag and a length.
  for (const std::string& key : value.keys()) room -= static_cast<int64_t>(key.size());
  return room >= 0 && std::all_of(value.items().begin(), value.items().end(),
                                  [&](const Value& item) { return FitsInline(item, room); });
}

absl::Status Damaged() {
  return Error(absl::StatusCode::kDataLoss, "a message holds a damaged value");
}

class Packer {
 public:
  Packer(Describe describe, Packed& packed) : describe_(describe), packed_(packed) {}

  absl::Status Write(const Value& value, Tensors tensors, wire::Value& out) {
    out.set_kind(static_cast<int32_t>(value.kind()));
    switch (value.kind()) {
      case Kind::kNone:
        break;
      case Kind::kBool:
      case Kind::kInt:
        out.set_integer(value.int_value());
        break;
      case Kind::kFloat:
        out.set_real(value.float_value());
        break;
      case Kind::kString:
      case Kind::kBytes:
      case Kind::kOpaque:
        return WriteText(value, out);
      case Kind::kTensor:
        WriteSpec(value.tensor().spec(), out);
        return WriteElements(value.tensor(), tensors, out);
      case Kind::kSpec:
        WriteSpec(value.spec(), out);
        break;
      case Kind::kObject: {
        SW_ASSIGN_OR_RETURN(const Reference reference, DescribeObject(value, describe_));
        out.set_integer(static_cast<int64_t>(reference.tag));
        const bool is_data = reference.tag == Tag::kRagged;
        return Write(reference.fields, is_data ? tensors : Tensors::kShare, *out.add_items());
      }
      case Kind::kTuple:
      case Kind::kList:
      case Kind::kDict:
        for (const std::string& key : value.keys()) out.add_keys(key);
        for (const Value& item : value.items()) {
          SW_RETURN_IF_ERROR(Write(item, tensors, *out.add_items()));
        }
    }
    return absl::OkStatus();
  }

 private:
  static void WriteSpec(const TensorSpec& spec, wire::Value& out) {
    out.set_dtype(static_cast<int32_t>(spec.dtype));
    out.set_integer(static_cast<int64_t>(spec.unknown_rank));
    out.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  }

  absl::Status WriteText(const Value& value, wire::Value& out) {
    const auto size = static_cast<int64_t>(value.data().size());
    if (size <= kMaxInlineBytes) {
      out.set_data(value.data());
      return absl::OkStatus();
    }
    SW_ASSIGN_OR_RETURN(const Tensor text,
                        Tensor::Wrap(DType::kUint8, {size}, {}, value.data().data(),
                                     std::make_shared<Value>(value)));
    return WriteElements(text, Tensors::kShare, out);
  }

  absl::Status WriteElements(const Tensor& tensor, Tensors tensors, wire::Value& out) {
    const bool small = tensor.num_bytes() <= kMaxInlineBytes;
    Tensor elements = tensor;
    if (tensors == Tensors::kHandOver && !small) {
      SW_ASSIGN_OR_RETURN(elements, CloneToSend(tensor));
    } else if (!tensor.IsContiguous() || (tensors == Tensors::kCopy && !small)) {
      SW_ASSIGN_OR_RETURN(elements, Clone(tensor));
    }
    if (small) {
      out.set_data(elements.data(), elements.num_bytes());
    } else {
      packed_.payloads.push_back(std::move(elements));
      out.set_payload(packed_.payloads.size());
    }
    return absl::OkStatus();
  }

  Describe describe_;
  Packed& packed_;
};

class Unpacker {
 public:
  Unpacker(Revive revive, const Packed& packed) : revive_(revive), packed_(packed) {}

  absl::StatusOr<Value> Read(wire::Value& in) {
    if (in.payload() > packed_.payloads.size()) return Damaged();
    switch (static_cast<Kind>(in.kind())) {
      case Kind::kNone:
        return Value();
      case Kind::kBool:
        return Value::Bool(in.integer() != 0);
      case Kind::kInt:
        return Value::Int(in.integer());
      case Kind::kFloat:
        return Value::Float(in.real());
      case Kind::kString:
        return Value::String(TakeText(in));
      case Kind::kBytes:
        return Value::Bytes(TakeText(in));
      case Kind::kOpaque:
        return Value::Opaque(TakeText(in));
      case Kind::kTensor:
        return ReadTensor(in);
      case Kind::kSpec: {
        SW_ASSIGN_OR_RETURN(TensorSpec spec, ReadSpec(in));
        return Value(std::move(spec));
      }
      case Kind::kObject: {
        if (in.items_size() != 1) return Damaged();
        SW_ASSIGN_OR_RETURN(Value fields, Read(*in.mutable_items(0)));
        return ReviveObject({static_cast<Tag>(in.integer()), std::move(fields)}, revive_);
      }
      case Kind::kTuple:
      case Kind::kList:
      case Kind::kDict:
        return ReadContainer(in);
    }
    return Damaged();
  }

 private:
  static absl::StatusOr<TensorSpec> ReadSpec(const wire::Value& in) {
    SW_ASSIGN_OR_RETURN(const DType dtype, DTypeFromNumber(in.dtype()));
    return TensorSpec{dtype, Shape(in.shape().begin(), in.shape().end()), in.integer() != 0};
  }

  std::string TakeText(wire::Value& in) const {
    if (in.payload() == 0) return std::move(*in.mutable_data());
    return std::string(packed_.payloads[in.payload() - 1].bytes());
  }

  absl::StatusOr<Value> ReadTensor(const wire::Value& in) const {
    SW_ASSIGN_OR_RETURN(const TensorSpec spec, ReadSpec(in));
    if (in.payload() == 0) {
      SW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::FromBytes(spec.dtype, spec.shape, in.data()));
      return Value(std::move(tensor));
    }
    const Tensor& payload = packed_.payloads[in.payload() - 1];
    SW_ASSIGN_OR_RETURN(const int64_t size, CheckedByteSize(spec.shape, DTypeSize(spec.dtype)));
    if (size != payload.num_bytes()) return Damaged();
    return Value(
        payload.View(spec.dtype, spec.shape, ContiguousStrides(spec.shape, DTypeSize(spec.dtype))));
  }

  absl::StatusOr<Value> ReadContainer(wire::Value& in) {
    std::vector<Value> items(in.items_size());
    for (int i = 0; i < in.items_size(); ++i) {
      SW_ASSIGN_OR_RETURN(items[i], Read(*in.mutable_items(i)));
      if (items[i].depth() >= kMaxNestDepth) return Damaged();
    }
    if (static_cast<Kind>(in.kind()) == Kind::kTuple) return Value::Tuple(std::move(items));
    if (static_cast<Kind>(in.kind()) == Kind::kList) return Value::List(std::move(items));
    if (in.keys_size() != in.items_size()) return Damaged();
    std::vector<std::pair<std::string, Value>> entries;
    entries.reserve(items.size());
    for (int i = 0; i < in.items_size(); ++i) entries.emplace_back(in.keys(i), std::move(items[i]));
    return Value::Dict(std::move(entries));
  }

  Revive revive_;
  const Packed& packed_;
};

// Visits a node before its items.
void ForEachNode(wire::Value& node, absl::FunctionRef<void(wire::Value&)> visit) {
  visit(node);
  for (wire::Value& item : *node.mutable_items()) ForEachNode(item, visit);
}

Value OrNone(const std::optional<Tensor>& tensor) { return tensor ? Value(*tensor) : Value(); }

std::optional<Tensor> IfTensor(const Value& value) {
  return value.is_tensor() ? std::optional(value.tensor()) : std::nullopt;
}

}  // namespace

int64_t Packed::size() const {
  auto size = static_cast<int64_t>(bytes.size());
  for (const Tensor& payload : payloads) size += payload.num_bytes();
  return size;
}

bool Packed::whole() const {
  return std::all_of(payloads.begin(), payloads.end(),
                     [](const Tensor& payload) { return payload.has_value(); });
}

absl::StatusOr<Tensor> CloneToSend(const Tensor& tensor) {
  SW_ASSIGN_OR_RETURN(Tensor clone, AllocateToSend(tensor.dtype(), tensor.shape()));
  SW_RETURN_IF_ERROR(Copy(tensor, clone));
  return clone;
}

Description LeaveToCodec(const Value& /*object*/) { return std::nullopt; }

absl::StatusOr<Value> RefuseReference(const Reference& /*reference*/) { return Damaged(); }

absl::StatusOr<Packed> Pack(const Value& value, Tensors tensors, Describe describe) {
  if (value.depth() > kMaxNestDepth) {
    return InvalidArgument("a nest can be at most ", kMaxNestDepth, " levels deep");
  }
  if (int64_t room = kMaxSmallLeafBytes; !FitsInline(value, room)) return TooManySmallLeaves();
  Packed packed;
  const ValueMessage proto;
  SW_RETURN_IF_ERROR(Packer(describe, packed).Write(value, tensors, *proto));
  if (proto->ByteSizeLong() > size_t{kMaxSmallLeafBytes}) return TooManySmallLeaves();
  packed.bytes = proto->SerializeAsString();
  return packed;
}

absl::StatusOr<Value> Unpack(const Packed& packed, Revive revive) {
  const ValueMessage proto;
  if (!packed.whole() || !proto->ParseFromString(packed.bytes)) return Damaged();
  return Unpacker(revive, packed).Read(*proto);
}

Packed ExpandSentObjects(const Packed& packed, absl::FunctionRef<const Packed&(uint64_t id)> find) {
  Packed expanded{{}, packed.payloads};
  const ValueMessage proto;
  (void)proto->ParseFromString(packed.bytes);  // This process made them.
  ForEachNode(*proto, [&](wire::Value& node) {
    const bool is_object = static_cast<Kind>(node.kind()) == Kind::kObject;
    if (!is_object || static_cast<Tag>(node.integer()) != Tag::kSentObject) return;
    const Packed& object = find(node.items(0).integer());
    (void)node.ParseFromString(object.bytes);
    ForEachNode(node, [&](wire::Value& part) {
      if (part.payload() != 0) part.set_payload(part.payload() + expanded.payloads.size());
    });
    expanded.payloads.insert(expanded.payloads.end(), object.payloads.begin(),
                             object.payloads.end());
  });
  expanded.bytes = proto->SerializeAsString();
  return expanded;
}

absl::StatusOr<Packed> PackOperation(const Operation& operation) {
  std::vector<Value> fields = {Value::Int(static_cast<int64_t>(operation.code)),
                               OrNone(operation.indices), OrNone(operation.value),
                               Value::Bool(operation.read_back)};
  if (operation.slot != 0 || operation.extra) {  // Release 1.0 takes only the first four.
    fields.insert(fields.end(), {Value::Int(operation.slot), OrNone(operation.extra)});
  }
  return Pack(Value::Tuple(std::move(fields)),
              operation.frozen ? Tensors::kShare : Tensors::kHandOver);
}

absl::StatusOr<Operation> UnpackOperation(const Packed& packed) {
  SW_ASSIGN_OR_RETURN(const Value value, Unpack(packed));
  const absl::Span<const Value> fields = value.items();
  if (fields.size() != 4 && fields.size() != 6) return Damaged();
  Operation operation{static_cast<OpCode>(fields[0].int_value()), IfTensor(fields[1]),
                      IfTensor(fields[2]), fields[3].bool_value()};
  if (fields.size() == 6) {
    operation.slot = static_cast<int32_t>(fields[4].int_value());
    operation.extra = IfTensor(fields[5]);
  }
  return operation;
}

bool HasFields(const Value& fields, std::initializer_list<Value::Kind> kinds) {
  return std::equal(fields.items().begin(), fields.items().end(), kinds.begin(), kinds.end(),
                    [](const Value& field, Kind kind) { return field.kind() == kind; });
}

}  // namespace shardwise::remote
