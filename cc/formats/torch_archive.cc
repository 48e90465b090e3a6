#include "cc/formats/torch_archive.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/formats/endian.h"
#include "cc/formats/limits.h"
#include "cc/formats/outline.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

using Kind = Pickle::Kind;
using Node = Pickle::Node;

constexpr absl::string_view kPickleName = "/data.pkl";
constexpr auto kCrc = ZipArchive::Crc::kCheckUnlessZero;

// Every member is in one folder, whose name is of no account.
absl::string_view WithinFolder(absl::string_view member) {
  return member.substr(std::min(member.find('/'), member.size()));
}

absl::Status UnsupportedClass(absl::string_view name) {
  return InvalidArgument("it needs ", QuoteName(name),
                         ", which is never loaded because a pickle can run code");
}

absl::StatusOr<DType> DTypeOfStorage(absl::string_view name) {
  constexpr std::pair<absl::string_view, DType> kStorages[] = {
      {"torch.storage.UntypedStorage", DType::kUint8},
      {"torch.BoolStorage", DType::kBool},
      {"torch.ByteStorage", DType::kUint8},
      {"torch.CharStorage", DType::kInt8},
      {"torch.ShortStorage", DType::kInt16},
      {"torch.IntStorage", DType::kInt32},
      {"torch.LongStorage", DType::kInt64},
      {"torch.HalfStorage", DType::kFloat16},
      {"torch.BFloat16Storage", DType::kBfloat16},
      {"torch.FloatStorage", DType::kFloat32},
      {"torch.DoubleStorage", DType::kFloat64},
      {"torch.ComplexFloatStorage", DType::kComplex64},
      {"torch.ComplexDoubleStorage", DType::kComplex128}};
  for (const auto& [known, dtype] : kStorages) {
    if (known == name) return dtype;
  }
  return UnsupportedClass(name);
}

// As LeafKind::kBigInt is saved.
std::string BigIntText(absl::string_view twos_complement) {
  std::string bytes(twos_complement);
  const bool negative = (bytes.back() & 0x80) != 0;
  for (size_t i = 0, carry = 1; negative && i < bytes.size(); ++i, carry >>= 8) {
    carry += static_cast<uint8_t>(~bytes[i]);
    bytes[i] = static_cast<char>(carry);
  }
  std::reverse(bytes.begin(), bytes.end());
  const std::string digits = absl::BytesToHexString(bytes);
  return absl::StrCat(negative ? "-0x" : "0x",
                      digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1)));
}

// Before protocol 3, bytes are text with a character for each. This undoes its UTF-8.
std::optional<std::string> Latin1Bytes(absl::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<uint8_t>(text[i]);
    if (lead >= 0x80 && ((lead & 0xFE) != 0xC2 || ++i == text.size())) return std::nullopt;
    bytes += static_cast<char>(lead < 0x80 ? lead : (lead << 6) | (text[i] & 0x3F));
  }
  return bytes;
}

// A leaf, in less memory than its NamedArray, since the pickle is still there.
struct Leaf {
  std::string name;
  DType dtype;
  int32_t member;  // Of its storage, or -1 if its elements are in `Storages::others`.
  int64_t start;
  uint32_t rank;
  uint32_t numbers;  // In `Storages::numbers`, its extents and then its strides in bytes.
};

// What the leaves' sources are made from.
struct Storages {
  std::shared_ptr<const ZipArchive> archive;
  bool big_endian = false;
  std::shared_ptr<File> others;
  std::deque<int64_t> numbers;
};

// Walks the pickle's containers, and lists their leaves.
class Unfolder {
 public:
  explicit Unfolder(Storages& storages) : storages_(storages), archive_(*storages.archive) {
    by_name_.resize(archive_.members().size());
    for (size_t i = 0; i < by_name_.size(); ++i) by_name_[i] = static_cast<int32_t>(i);
    std::sort(by_name_.begin(), by_name_.end(),
              [&](auto a, auto b) { return NameOf(a) < NameOf(b); });
  }

  absl::Status Run(const std::optional<std::string>& name, TorchContents& contents) {
    if (const std::optional<int32_t> member = FindMember("/byteorder")) {
      SW_ASSIGN_OR_RETURN(const auto reader, archive_.Bytes(*member, kCrc).open());
      char first = 0;  // Of "little" or "big".
      SW_RETURN_IF_ERROR(reader->Read(0, 1, &first));
      SW_RETURN_IF_ERROR(reader->Finish());
      storages_.big_endian = first == 'b';
    }
    const int32_t member = FindMember(kPickleName).value_or(0);
    SW_ASSIGN_OR_RETURN(const auto pickle, Pickle::Read(archive_.Bytes(member, kCrc),
                                                        archive_.members()[member].size));
    SW_ASSIGN_OR_RETURN(contents.outline,
                        Unfold(pickle->root(), name.value_or(kLoneLeafName), name ? 1 : 0));
    contents.has_checksums = archive_.members()[member].crc != 0;
    contents.unsupported = std::move(unsupported_);
    storages_.others = File::FromMemory(archive_.path(), std::move(others_));
    return absl::OkStatus();
  }

  std::deque<Leaf>& leaves() { return leaves_; }

 private:
  absl::string_view NameOf(int32_t member) const {
    return WithinFolder(archive_.members()[member].name);
  }

  std::optional<int32_t> FindMember(absl::string_view name) const {
    const auto found = std::partition_point(by_name_.begin(), by_name_.end(),
                                            [&](int32_t member) { return NameOf(member) < name; });
    if (found == by_name_.end() || NameOf(*found) != name) return std::nullopt;
    return *found;
  }

  absl::Status PastLimit(int64_t limit, absl::string_view what) const {
    return Error(absl::StatusCode::kResourceExhausted, archive_.path(),
                 ": the pickle is past the limit of ", limit, " ", what);
  }

  absl::Status CountText(size_t size) {
    text_bytes_ += static_cast<int64_t>(size);
    if (text_bytes_ <= kMaxPickleTextBytes) return absl::OkStatus();
    return PastLimit(kMaxPickleTextBytes, "bytes of text");
  }

  // Gives the outline. What is not supported is INVALID_ARGUMENT in the methods below.
  absl::StatusOr<Value> Unfold(Node node, const std::string& name, int depth) {
    if (++visits_ > kMaxPickleLeaves) return PastLimit(kMaxPickleLeaves, "leaves and containers");
    SW_RETURN_IF_ERROR(CountText(name.size()));
    absl::StatusOr<Value> outline = UnfoldSupported(node, name, depth);
    if (!absl::IsInvalidArgument(outline.status())) return outline;
    if (depth == 0) return Annotate(outline.status(), archive_.path());
    SW_RETURN_IF_ERROR(CountText(outline.status().message().size()));
    unsupported_.emplace(
        name, Annotate(outline.status(), absl::StrCat(archive_.path(), ": ", QuoteName(name))));
    return Value();
  }

  absl::StatusOr<Value> UnfoldSupported(Node node, const std::string& name, int depth) {
    switch (node.kind()) {
      case Kind::kNone:
        return Value();
      case Kind::kBool:
        return AddNumber(name, LeafKind::kBool, node.is_true());
      case Kind::kInt:
        return AddNumber(name, LeafKind::kInt, node.AsInt().value_or(0));
      case Kind::kFloat:
        return AddNumber(name, LeafKind::kFloat, node.number());
      case Kind::kBigInt:
        return AddText(name, LeafKind::kBigInt, BigIntText(node.text()));
      case Kind::kString:
        return AddText(name, LeafKind::kString, node.text());
      case Kind::kBytes:
        return AddText(name, LeafKind::kBytes, node.text());
      case Kind::kTuple:
        return UnfoldItems(Value::Kind::kTuple, node, name, depth);
      case Kind::kList:
        return UnfoldItems(Value::Kind::kList, node, name, depth);
      case Kind::kDict:
        return UnfoldItems(Value::Kind::kDict, node, name, depth);
      case Kind::kCall:
        return UnfoldCall(node, name, depth);
      case Kind::kSet:
        return UnsupportedClass("set");
      case Kind::kGlobal:
        return UnsupportedClass(node.text());
      default:
        return InvalidArgument("it is a storage, and not a tensor");
    }
  }

  absl::StatusOr<Value> UnfoldItems(Value::Kind kind, Node node, const std::string& name,
                                    int depth) {
    if (depth >= kMaxNestDepth) return PastLimit(kMaxNestDepth, "levels, or contains itself");
    const bool is_dict = kind == Value::Kind::kDict;
    bool is_flat = is_dict && depth == 0;  // Then the outline would be large, and say nothing.
    for (size_t i = 0; is_dict && i < node.size(); i += 2) {
      is_flat &=
          node[i].kind() == Kind::kString && absl::StrContains(node[i + 1].callee(), "._rebuild_");
      if (node[i].kind() == Kind::kString || node[i].AsInt()) continue;
      visits_ += static_cast<int64_t>(i);
      return InvalidArgument("it has a key that is neither a string nor an integer");
    }
    const std::string prefix = depth == 0 ? "" : name + ".";
    std::vector<Value> items;
    for (size_t i = 0; i < node.size(); ++i) {
      std::string key = absl::StrCat(i);
      if (is_dict) {
        const Node stated = node[i++];
        const std::optional<int64_t> number = stated.AsInt();
        key = number ? absl::StrCat(*number) : std::string(stated.text());
        if (!is_flat) items.push_back(number ? Value::Int(*number) : Value::String(key));
      }
      SW_ASSIGN_OR_RETURN(Value item, Unfold(node[i], prefix + key, depth + 1));
      if (!is_flat) items.push_back(std::move(item));
    }
    if (is_flat) return Value();
    return OutlineOfContainer(kind, std::move(items));
  }

  absl::StatusOr<Value> UnfoldCall(Node call, const std::string& name, int depth) {
    const absl::string_view callee = call.callee();
    const Node arguments = call.arguments();
    if (callee == "collections.OrderedDict" && arguments.size() == 0 && call.size() % 2 == 0) {
      return UnfoldItems(Value::Kind::kDict, call, name, depth);
    }
    if (callee == "collections.Counter" && arguments[0].kind() == Kind::kDict) {
      SW_ASSIGN_OR_RETURN(const Value dict,
                          UnfoldItems(Value::Kind::kDict, arguments[0], name, depth));
      return AsOutlineOfCounter(dict);
    }
    if (callee == "torch.Size") return UnfoldItems(Value::Kind::kTuple, arguments[0], name, depth);
    if (callee == "__builtin__.bytes" && arguments.size() == 0) {
      return AddText(name, LeafKind::kBytes, "");
    }
    if (callee == "_codecs.encode" && arguments[1].text() == "latin1") {
      SW_RETURN_IF_ERROR(CountText(arguments[0].text().size()));
      const std::optional<std::string> bytes = Latin1Bytes(arguments[0].text());
      if (bytes) return AddText(name, LeafKind::kBytes, *bytes);
    }
    if (callee == "torch._utils._rebuild_parameter" ||
        callee == "torch._utils._rebuild_parameter_with_state") {
      call = arguments[0];
    }
    if (call.callee() != "torch._tensor._rebuild_from_type_v2") {
      return AddTensor(name, call.callee(), call.arguments());
    }
    // A tensor with attributes. A subclass could give its elements another meaning.
    const Node typed = call.arguments();
    if (typed[1].text() != "torch.Tensor") return UnsupportedClass(typed[1].text());
    return AddTensor(name, typed[0].text(), typed[2]);
  }

  // The arguments are the storage, offset, shape, strides, requires_grad and hooks; in version 3
  // the dtype; and any flags.
  absl::StatusOr<Value> AddTensor(const std::string& name, absl::string_view maker,
                                  Node arguments) {
    const bool has_dtype = maker == "torch._utils._rebuild_tensor_v3";
    if (!has_dtype && maker != "torch._utils._rebuild_tensor_v2") return UnsupportedClass(maker);
    const Node flags = arguments[has_dtype ? 7 : 6];
    if (flags.size() > 0) {
      return InvalidArgument("it is a view with the flag ", QuoteName(flags[0].text()),
                             "; save it after resolve_conj() and resolve_neg()");
    }
    const auto damaged = [&](absl::string_view problem) {
      return Damaged(archive_.path(), "the tensor ", QuoteName(name), " ", problem);
    };
    const Node storage = arguments[0][0];  // "storage", its class, its key, its device, its size.
    const int64_t offset = arguments[1].AsInt().value_or(-1);
    const std::optional<Shape> shape = arguments[2].AsCounts();
    std::optional<Shape> strides = arguments[3].AsCounts();
    if (arguments[0].kind() != Kind::kPersistent || storage[0].text() != "storage" || offset < 0 ||
        !shape || !strides || strides->size() != shape->size()) {
      return damaged("has no valid storage, offset, shape or strides");
    }
    SW_ASSIGN_OR_RETURN(const DType dtype,
                        has_dtype ? TorchDType(arguments[6]) : DTypeOfStorage(storage[1].text()));
    SW_RETURN_IF_ERROR(CountText(storage[2].text().size()));
    const std::optional<int32_t> member = FindMember(absl::StrCat("/data/", storage[2].text()));
    if (!member) return damaged("has a storage that is not in the archive");
    const int64_t element_size = DTypeSize(dtype);
    const absl::StatusOr<int64_t> size = CheckedByteSize(*shape, element_size);
    if (!size.ok() || *size > kMaxInflatedBytes) return damaged("is too large");

    // How many elements of the storage lie after the last one that the tensor has.
    int64_t room = archive_.members()[*member].size / element_size - 1 - offset;
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      int64_t& stride = (*strides)[axis];
      const int64_t steps = (*shape)[axis] - 1;
      if (*size == 0 || steps == 0) stride = 0;
      room = stride > 0 && stride > room / steps ? -1 : room - stride * steps;
      stride = room < 0 ? 0 : stride * element_size;
    }
    if (*size > 0 && room < 0) return damaged("reaches past the end of its storage");
    AddLeaf(name, dtype, *member, *size > 0 ? offset * element_size : 0, *shape, *strides);
    return OutlineOfLeaf(LeafKind::kArray);
  }

  template <typename T>
  Value AddNumber(const std::string& name, LeafKind kind, T number) {
    AddLeaf(name, DTypeOf<T>(), -1, static_cast<int64_t>(others_.size()), {}, {});
    others_.append(reinterpret_cast<const char*>(&number), sizeof number);
    return OutlineOfLeaf(kind);
  }

  absl::StatusOr<Value> AddText(const std::string& name, LeafKind kind, absl::string_view text) {
    SW_RETURN_IF_ERROR(CountText(text.size()));
    AddLeaf(name, DType::kUint8, -1, static_cast<int64_t>(others_.size()),
            {static_cast<int64_t>(text.size())}, {1});
    others_.append(text.data(), text.size());
    return OutlineOfLeaf(kind);
  }

  void AddLeaf(const std::string& name, DType dtype, int32_t member, int64_t start, ShapeView shape,
               ShapeView strides) {
    std::deque<int64_t>& numbers = storages_.numbers;
    leaves_.push_back({name, dtype, member, start, static_cast<uint32_t>(shape.size()),
                       static_cast<uint32_t>(numbers.size())});
    numbers.insert(numbers.end(), shape.begin(), shape.end());
    numbers.insert(numbers.end(), strides.begin(), strides.end());
  }

  Storages& storages_;
  const ZipArchive& archive_;
  std::vector<int32_t> by_name_;  // The archive's members.
  std::deque<Leaf> leaves_;
  std::map<std::string, absl::Status> unsupported_;
  std::string others_;
  int64_t visits_ = 0;
  int64_t text_bytes_ = 0;
};

NamedArray ArrayOf(Leaf leaf, const std::shared_ptr<const Storages>& storages) {
  const auto extents = storages->numbers.begin() + leaf.numbers;
  const auto source = [storages, start = leaf.start, member = leaf.member,
                       at = leaf.numbers + leaf.rank](const NamedArray& array,
                                                      int64_t /*position*/) {
    if (member < 0) return SourceOfBytes(array.spec, BytesInFile(storages->others, start));
    const auto strides = storages->numbers.begin() + at;
    const auto rank = static_cast<ptrdiff_t>(array.spec.shape.size());
    return SourceOfBytes(array.spec, BytesFrom(storages->archive->Bytes(member, kCrc), start),
                         {Shape(strides, strides + rank), storages->big_endian});
  };
  return {std::move(leaf.name),
          {leaf.dtype, Shape(extents, extents + leaf.rank)},
          Layout::Whole(),
          source};
}

}  // namespace

bool IsTorchArchive(const ZipArchive& archive) {
  return std::any_of(archive.members().begin(), archive.members().end(),
                     [](const auto& member) { return WithinFolder(member.name) == kPickleName; });
}

absl::StatusOr<TorchContents> ReadTorchArchive(std::shared_ptr<const ZipArchive> archive,
                                               const std::optional<std::string>& name) {
  if (!IsTorchArchive(*archive)) return Damaged(archive->path(), "the archive has no data.pkl");
  const auto storages = std::make_shared<Storages>();
  storages->archive = std::move(archive);
  TorchContents contents;
  Unfolder unfolder(*storages);
  SW_RETURN_IF_ERROR(unfolder.Run(name, contents));
  contents.arrays.reserve(unfolder.leaves().size());
  for (std::deque<Leaf>& leaves = unfolder.leaves(); !leaves.empty(); leaves.pop_front()) {
    contents.arrays.push_back(ArrayOf(std::move(leaves.front()), storages));
  }
  return contents;
}

absl::StatusOr<DType> TorchDType(Pickle::Node global) {
  absl::string_view name = global.text();
  if (absl::ConsumePrefix(&name, "torch.")) {
    if (const absl::StatusOr<DType> dtype = DTypeFromName(name); dtype.ok()) return dtype;
  }
  return InvalidArgument("its dtype ", QuoteName(global.text()), " is not supported");
}

}  // namespace shardwise
