// The one nest type: a tree of tuples, lists and dicts whose leaves are scalars, tensors, specs or
// objects. It carries dataset elements, arguments, results and checkpoint state.
//
//   Value batch = Value::Tuple({Value(images), Value(labels)});
//   for (const Value& leaf : Flatten(batch)) Use(leaf.tensor());
//
// A Value is immutable and cheap to copy. `tensor` and `spec` require the matching kind.

#ifndef SHARDWISE_CC_BASE_VALUE_H_
#define SHARDWISE_CC_BASE_VALUE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "cc/base/shape.h"
#include "cc/base/tensor.h"

namespace shardwise {

// Anything of a higher floor that can be a leaf, or ride on a lower floor's type.
class Object {
 public:
  virtual ~Object() = default;

  // The name of its C handle without "sw_", such as "variable". The string is static.
  virtual const char* type_name() const = 0;
  // For messages. By default "<variable>".
  virtual std::string Summary() const;
};

class Value {
 public:
  // The numbers are those of the C ABI.
  enum class Kind : int32_t {
    kNone = 0,
    kBool = 1,
    kInt = 2,
    kFloat = 3,
    kString = 4,
    kBytes = 5,
    kOpaque = 6,  // Bytes that only the language that wrote them reads, such as a pickle.
    kTensor = 7,
    kSpec = 8,
    kObject = 9,
    kTuple = 10,
    kList = 11,
    kDict = 12,
  };

  Value() = default;  // None.
  explicit Value(Tensor tensor);
  explicit Value(TensorSpec spec);
  explicit Value(std::shared_ptr<Object> object);
  // A tensor that is one row of a Ragged. A batch of them is a Ragged, whatever their lengths.
  static Value RaggedRow(Tensor tensor);
  static Value Bool(bool value);
  static Value Int(int64_t value);
  static Value Float(double value);
  static Value String(std::string text);
  static Value Bytes(std::string bytes);
  static Value Opaque(std::string bytes);
  static Value Tuple(std::vector<Value> items);
  static Value List(std::vector<Value> items);
  // Sorts by key (code points, for UTF-8). Of entries with one key, the last stays.
  static Value Dict(std::vector<std::pair<std::string, Value>> entries);

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_tensor() const { return kind_ == Kind::kTensor; }
  bool is_ragged_row() const { return is_tensor() && scalar_ != 0; }
  bool is_leaf() const { return kind_ < Kind::kTuple; }
  // 0 for a leaf. Whatever builds values from outside input refuses more than kMaxNestDepth.
  int depth() const { return depth_; }

  bool bool_value() const { return scalar_ != 0; }
  int64_t int_value() const { return scalar_; }
  double float_value() const;
  const std::string& data() const;  // Of a string, bytes or an opaque value. Otherwise empty.
  const Tensor& tensor() const { return Payload<Tensor>(); }
  const TensorSpec& spec() const { return Payload<TensorSpec>(); }

  // The object as a T, or null if this is anything else.
  template <typename T = Object>
  std::shared_ptr<T> object() const {
    if (kind_ != Kind::kObject) return nullptr;
    return std::dynamic_pointer_cast<T>(std::static_pointer_cast<Object>(payload_));
  }

  // A container's items (a dict's in key order), and a dict's keys. Otherwise empty.
  absl::Span<const Value> items() const;
  absl::Span<const std::string> keys() const;
  // A dict's entry, or null.
  const Value* Find(absl::string_view key) const;
  // The same kind of container, with the same keys, around as many other items.
  Value WithItems(std::vector<Value> items) const;

  // For messages: "(float32[2,3], {'n': 1})".
  std::string ToString() const;

 private:
  struct Container;

  Value(Kind kind, std::shared_ptr<void> payload) : kind_(kind), payload_(std::move(payload)) {}
  static Value MakeContainer(Kind kind, Container container);

  template <typename T>
  const T& Payload() const {
    return *static_cast<const T*>(payload_.get());
  }

  Kind kind_ = Kind::kNone;
  int32_t depth_ = 0;
  int64_t scalar_ = 0;
  std::shared_ptr<void> payload_;
};

const char* KindName(Value::Kind kind);

// The leaves, depth first, a dict's by sorted key. None is a leaf; an empty container has none.
std::vector<Value> Flatten(const Value& nest);

// The inverse: `structure` with its leaves replaced. A wrong count is INVALID_ARGUMENT.
absl::StatusOr<Value> PackAs(const Value& structure, absl::Span<const Value> leaves);

// Replaces each leaf, in flatten order, stopping at the first error.
absl::StatusOr<Value> MapLeaves(const Value& nest,
                                absl::FunctionRef<absl::StatusOr<Value>(const Value&)> replace);

// Whether both have the same containers and keys, whatever their leaves.
bool SameStructure(const Value& a, const Value& b);

}  // namespace shardwise

#endif  // SHARDWISE_CC_BASE_VALUE_H_
