// What a saved state was besides its tensors: its containers, and the kinds of its leaves.
//
// An outline is a nest of lists, as docs/formats.md specifies. That of {"lr": 0.1, 7: (w, None)} is
//
//   ["dict", "lr", "float", 7, ["tuple", "array", None]]

#ifndef SHARDWISE_CC_FORMATS_OUTLINE_H_
#define SHARDWISE_CC_FORMATS_OUTLINE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cc/base/value.h"

namespace shardwise {

inline constexpr char kOutlineKey[] = "shardwise_outline";  // In a file's metadata.
// Stands for one that is too long for the comment of a .npz.
inline constexpr char kOmittedOutline[] = R"({"nest":["omitted"],"version":1})";
inline constexpr char kOutlineStart[] = R"({"nest":)";
inline constexpr char kLoneLeafName[] = "value";

enum class LeafKind : uint8_t {
  kArray,
  kScalar,  // An array without axes that its language treats as a number.
  kBool,
  kInt,
  kBigInt,  // Saved as text: "0x" or "-0x", and hexadecimal digits.
  kFloat,
  kString,
  kBytes,
  kTable,  // Saved as several tensors, whose names go on from its own.
};

Value OutlineOfLeaf(LeafKind kind);

// `items` are outlines. A dict's have a string or an int before each.
Value OutlineOfContainer(Value::Kind kind, std::vector<Value> items);

// A dict's outline as that of Python's Counter, which PyTorch's schedulers need back as one.
Value AsOutlineOfCounter(const Value& dict);

// Gives the nest, with what `leaf` makes in the place of each leaf but none. A leaf's name is its
// keys and indices joined by dots. An int key becomes its digits. INVALID_ARGUMENT if `outline` is
// not one.
using LeafMaker = absl::FunctionRef<absl::StatusOr<Value>(const std::string& name, LeafKind kind)>;
absl::StatusOr<Value> FillOutline(const Value& outline, LeafMaker leaf);

// Whether it is a dict of arrays, and by default in order of name, as a checkpoint without one is.
bool IsPlainOutline(const Value& outline, bool in_any_order = false);

// The stored form. Errors name `path`; a newer version is UNIMPLEMENTED.
absl::StatusOr<std::string> FormatOutline(const Value& outline);
absl::StatusOr<Value> ParseOutline(absl::string_view text, absl::string_view path);

}  // namespace shardwise

#endif  // SHARDWISE_CC_FORMATS_OUTLINE_H_
