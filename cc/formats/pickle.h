// A Python pickle, read as data. Nothing is imported or called: a class or a function is only its
// name, and a call is only that name with its arguments.
//
//   SW_ASSIGN_OR_RETURN(const auto pickle, Pickle::Read(bytes, size));
//   const std::optional<int64_t> step = pickle->root().Find("step").AsInt();

#ifndef SHARDWISE_CC_FORMATS_PICKLE_H_
#define SHARDWISE_CC_FORMATS_PICKLE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/shape.h"
#include "cc/formats/stored_array.h"

namespace shardwise {

// Objects may be shared, and may contain themselves, so whoever walks them needs limits.
class Pickle {
 public:
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kBigInt,  // Its text is two's complement, lowest byte first.
    kFloat,
    kString,
    kBytes,
    kTuple,
    kList,
    kDict,
    kSet,
    kGlobal,      // Its text is "module.name".
    kCall,        // Of a function or a class.
    kPersistent,  // Stands for something outside the pickle, which its one item names.
  };

  // One object. It must not outlive its pickle. An accessor gives none, or something empty, for an
  // object of another kind, so they can be chained.
  class Node {
   public:
    Kind kind() const;
    std::optional<int64_t> AsInt() const;
    std::optional<Shape> AsCounts() const;  // Of a tuple, a list or a torch.Size.
    bool is_true() const;
    double number() const;
    absl::string_view text() const;

    // The items of a container. Those of a dict, or of a call that was filled as one, are its keys
    // and values in turn.
    size_t size() const;
    Node operator[](size_t index) const;
    Node Find(absl::string_view key) const;

    // Of a call.
    absl::string_view callee() const;
    Node arguments() const { return PartOfCall(1); }
    Node state() const { return PartOfCall(2); }  // What the result was then told to set up.

   private:
    friend class Pickle;
    Node(const Pickle* pickle, uint32_t id) : pickle_(pickle), id_(id) {}
    Node PartOfCall(size_t index) const;

    const Pickle* pickle_;
    uint32_t id_;
  };

  // Reads protocols 2 to 5. Errors name the bytes' origin: DATA_LOSS if they are damaged, and
  // RESOURCE_EXHAUSTED past a limit of limits.h.
  static absl::StatusOr<std::unique_ptr<const Pickle>> Read(const StoredBytes& bytes, int64_t size);

  Node root() const { return {this, root_}; }

 private:
  class Machine;

  // A model's pickle has millions of objects, so they are small. An id from kFirstSmallInt up is a
  // number by itself, and any other is an index of `objects_`.
  struct Object {
    Kind kind;
    uint32_t start = 0;  // In `text_`; a tuple's or a call's in `fixed_items_`.
    uint32_t size = 0;
    uint32_t added = 0;  // In `added_items_`, those that came after it was made.
  };
  enum : uint32_t { kNoneId, kFalseId, kTrueId, kEmptyTupleId, kFirstSmallInt = 1U << 31 };

  Pickle() = default;
  Object ObjectOf(uint32_t id) const {
    return id >= kFirstSmallInt ? Object{Kind::kInt} : objects_[id];
  }

  std::deque<Object> objects_ = {{Kind::kNone}, {Kind::kBool}, {Kind::kBool}, {Kind::kTuple}};
  std::deque<uint32_t> fixed_items_;
  std::deque<std::vector<uint32_t>> added_items_ = {{}};
  std::string text_;
  uint32_t root_ = kNoneId;
};

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_PICKLE_H_
