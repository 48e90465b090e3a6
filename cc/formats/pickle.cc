// A pickle is a program for a stack machine. This runs it, and builds a record of each object in
// place of the object.

#include "cc/formats/pickle.h"

#include <algorithm>
#include <utility>

#include "absl/base/casts.h"
#include "cc/base/limits.h"
#include "cc/base/status.h"
#include "cc/formats/endian.h"
#include "cc/formats/limits.h"
#include "cc/fs/messages.h"

namespace shardwise {
namespace {

// By their names in Python's pickletools. The others are those of the text protocols.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopMark = '1',
  kDup = '2',
  kBinBytes = 'B',
  kShortBinBytes = 'C',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNoneOpcode = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinString = 'T',
  kShortBinString = 'U',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kBuild = 'b',
  kGlobalOpcode = 'c',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTupleOpcode = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kNewObj = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kLong4 = 0x8b,
  kShortBinUnicode = 0x8c,
  kBinUnicode8 = 0x8d,
  kBinBytes8 = 0x8e,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kNewObjEx = 0x92,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

constexpr size_t kLongestGlobal = 1024;

// Of at most eight bytes.
int64_t FromTwosComplement(absl::string_view bytes) {
  if (bytes.empty()) return 0;
  const size_t unused = 64 - 8 * bytes.size();
  return static_cast<int64_t>(FromLittleEndian(bytes) << unused) >> unused;
}

}  // namespace

// After an error, its methods do nothing and give zeros.
class Pickle::Machine {
 public:
  Machine(Pickle& pickle, ByteReader& bytes, int64_t size, const std::string& origin)
      : pickle_(pickle), bytes_(bytes), size_(size), origin_(origin) {}

  absl::Status Run() {
    while (status_.ok()) {
      const auto opcode = static_cast<uint8_t>(Number(1));
      if (opcode == kStop) break;
      Step(opcode);
      const size_t held = pickle_.objects_.size() + stack_.size() + marks_.size();
      if (std::max(held, memo_.size()) > size_t{kMaxPickleObjects}) {
        PastLimit(kMaxPickleObjects, "objects");
      }
    }
    pickle_.root_ = Pop();
    return status_;
  }

 private:
  // NOLINTNEXTLINE(readability-function-size): a line for each opcode.
  void Step(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case kProto:           return void(Take(1));
      case kFrame:           return void(Take(8));
      case kMark:            return marks_.push_back(stack_.size());
      case kPop:             return Drop();
      case kPopMark:         return void(PopMany(Marked()));
      case kDup:             return Push(Top());
      case kMemoize:         return Put(memo_.size());
      case kBinPut:          return Put(Number(1));
      case kLongBinPut:      return Put(Number(4));
      case kBinGet:          return Get(Number(1));
      case kLongBinGet:      return Get(Number(4));

      case kNoneOpcode:      return Push(kNoneId);
      case kNewFalse:        return Push(kFalseId);
      case kNewTrue:         return Push(kTrueId);
      case kBinInt1:         return Push(kFirstSmallInt + Number(1));
      case kBinInt2:         return Push(kFirstSmallInt + Number(2));
      case kBinInt:          return PushInt(Take(4));
      case kLong1:           return PushInt(Take(Number(1)));
      case kLong4:           return PushInt(Take(Number(4)));
      case kBinFloat:        return PushText(Kind::kFloat, Take(8));
      case kShortBinString:
      case kShortBinUnicode: return PushText(Kind::kString, Take(Number(1)));
      case kBinString:
      case kBinUnicode:      return PushText(Kind::kString, Take(Number(4)));
      case kBinUnicode8:     return PushText(Kind::kString, Take(Number(8)));
      case kShortBinBytes:   return PushText(Kind::kBytes, Take(Number(1)));
      case kBinBytes:        return PushText(Kind::kBytes, Take(Number(4)));
      case kBinBytes8:
      case kByteArray8:      return PushText(Kind::kBytes, Take(Number(8)));

      case kEmptyTuple:      return Push(kEmptyTupleId);
      case kTuple1:
      case kTuple2:
      case kTuple3:          return PushFixed(Kind::kTuple, PopMany(opcode - kTuple1 + 1));
      case kTupleOpcode:     return PushFixed(Kind::kTuple, PopMany(Marked()));
      case kFrozenSet:       return PushFixed(Kind::kSet, PopMany(Marked()));
      case kEmptyList:       return PushFixed(Kind::kList, {});
      case kEmptyDict:       return PushFixed(Kind::kDict, {});
      case kEmptySet:        return PushFixed(Kind::kSet, {});
      case kAppend:          return Add(Kind::kList, PopMany(1));
      case kAppends:         return Add(Kind::kList, PopMany(Marked()));
      case kSetItem:         return Add(Kind::kDict, PopMany(2));
      case kSetItems:        return Add(Kind::kDict, PopMany(Marked()));
      case kAddItems:        return Add(Kind::kSet, PopMany(Marked()));

      case kGlobalOpcode:    return PushGlobalOfLines();
      case kStackGlobal:     return PushGlobalOfStack();
      case kReduce:
      case kNewObj:          return PushCall(PopMany(2));
      case kNewObjEx:        return PushCall(PopMany(3));
      case kBuild:           return SetState(Pop());
      case kBinPersId:       return PushFixed(Kind::kPersistent, PopMany(1));
      default:               return Fail(absl::StrCat("the opcode ", opcode, " is not one of protocols 2 to 5"));
    }
    // clang-format on
  }

  void Fail(absl::string_view problem) {
    status_.Update(Damaged(origin_, "the pickle is not valid: ", problem));
  }
  void PastLimit(int64_t limit, absl::string_view what) {
    status_.Update(Error(absl::StatusCode::kResourceExhausted, origin_,
                         ": the pickle is past the limit of ", limit, " ", what));
  }

  // The next bytes, valid until the next call.
  absl::string_view Take(uint64_t count) {
    constexpr int64_t kBufferBytes = 64 << 10;
    const size_t have = buffer_.size() - used_;
    if (count > have + (size_ - read_)) Fail("it is cut short");
    if (count > kMaxPickleTextBytes) PastLimit(kMaxPickleTextBytes, "bytes of text");
    if (status_.ok() && count > have) {
      buffer_.erase(0, std::exchange(used_, 0));
      const int64_t more =
          std::min(size_ - read_, std::max(static_cast<int64_t>(count - have), kBufferBytes));
      buffer_.resize(have + more);
      status_ = bytes_.Read(std::exchange(read_, read_ + more), more, buffer_.data() + have);
    }
    if (!status_.ok()) return "";
    return absl::string_view(buffer_).substr(std::exchange(used_, used_ + count), count);
  }
  uint64_t Number(size_t width) { return FromLittleEndian(Take(width)); }
  std::string Line() {
    std::string line;
    while (status_.ok()) {
      const auto byte = static_cast<char>(Number(1));
      if (byte == '\n') break;
      line += byte;
      if (line.size() > kLongestGlobal) Fail("a name is too long");
    }
    return line;
  }

  void Push(uint32_t id) { stack_.push_back(id); }
  size_t Available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }
  std::vector<uint32_t> PopMany(size_t count) {
    if (count > Available()) Fail("it takes more from its stack than is there");
    if (!status_.ok()) return std::vector<uint32_t>(std::min<size_t>(count, 3), kNoneId);
    std::vector<uint32_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  uint32_t Pop() { return PopMany(1)[0]; }
  uint32_t Top() {
    Push(Pop());
    return stack_.back();
  }
  // Removes the last mark, and gives the number of items after it.
  size_t Marked() {
    const size_t count = Available();
    if (marks_.empty()) Fail("it lacks a mark");
    if (status_.ok()) marks_.pop_back();
    return count;
  }
  void Drop() { Available() == 0 ? Marked() : Pop(); }

  // Python numbers what it remembers in order, from 0 or from 1.
  void Put(uint64_t index) {
    if (index > memo_.size() + 1) return Fail("it remembers objects out of order");
    if (index >= memo_.size()) memo_.resize(index + 1, kNoneId);
    memo_[index] = Top();
  }
  void Get(uint64_t index) {
    if (index >= memo_.size()) return Fail("it refers to an object that it has not made");
    Push(memo_[index]);
  }

  void PushObject(Kind kind, size_t start, size_t size) {
    Push(pickle_.objects_.size());
    pickle_.objects_.push_back({kind, static_cast<uint32_t>(start), static_cast<uint32_t>(size)});
  }
  void PushText(Kind kind, absl::string_view text) {
    if (pickle_.text_.size() + text.size() > size_t{kMaxPickleTextBytes}) {
      return PastLimit(kMaxPickleTextBytes, "bytes of text");
    }
    PushObject(kind, pickle_.text_.size(), text.size());
    pickle_.text_.append(text.data(), text.size());
  }
  void PushInt(absl::string_view bytes) {
    if (bytes.size() > sizeof(int64_t)) return PushText(Kind::kBigInt, bytes);
    const int64_t number = FromTwosComplement(bytes);
    if (number < 0 || number >= kFirstSmallInt) return PushText(Kind::kInt, bytes);
    Push(kFirstSmallInt + number);
  }
  void PushFixed(Kind kind, const std::vector<uint32_t>& items) {
    PushObject(kind, pickle_.fixed_items_.size(), items.size());
    pickle_.fixed_items_.insert(pickle_.fixed_items_.end(), items.begin(), items.end());
    CountItems(items.size());
  }
  void CountItems(size_t count) {
    items_ += count;
    if (items_ > 4 * size_t{kMaxPickleObjects}) PastLimit(kMaxPickleObjects, "objects");
  }
  void PushGlobalOfLines() {
    const std::string module = Line();
    PushText(Kind::kGlobal, absl::StrCat(module, ".", Line()));
  }
  void PushGlobalOfStack() {
    const std::vector<uint32_t> parts = PopMany(2);
    const Node module(&pickle_, parts[0]);
    const Node name(&pickle_, parts[1]);
    if (module.kind() != Kind::kString || name.kind() != Kind::kString) Fail("a name is not text");
    PushText(Kind::kGlobal, absl::StrCat(module.text(), ".", name.text()));
  }
  // A call's fixed items are its callee, its arguments and its state.
  void PushCall(const std::vector<uint32_t>& parts) {
    PushFixed(Kind::kCall, {parts[0], parts[1], kNoneId});
  }
  void SetState(uint32_t state) {
    const Object target = pickle_.ObjectOf(Top());
    if (target.kind != Kind::kCall) return Fail("it sets the state of what has none");
    pickle_.fixed_items_[target.start + 2] = state;
  }
  void Add(Kind kind, const std::vector<uint32_t>& items) {
    const Kind found = pickle_.ObjectOf(Top()).kind;
    if (found != kind && found != Kind::kCall) Fail("it adds items to what cannot take them");
    if (kind == Kind::kDict && items.size() % 2 != 0) Fail("a key has no value");
    if (!status_.ok()) return;
    uint32_t& added = pickle_.objects_[Top()].added;
    if (added == 0) {
      added = pickle_.added_items_.size();
      pickle_.added_items_.emplace_back();
    }
    std::vector<uint32_t>& all = pickle_.added_items_[added];
    all.insert(all.end(), items.begin(), items.end());
    CountItems(items.size());
  }

  Pickle& pickle_;
  ByteReader& bytes_;
  const int64_t size_;
  const std::string& origin_;
  std::string buffer_;
  size_t used_ = 0;   // Of `buffer_`.
  int64_t read_ = 0;  // Of `bytes_`.
  std::vector<uint32_t> stack_;
  std::vector<size_t> marks_;
  std::deque<uint32_t> memo_;
  size_t items_ = 0;
  absl::Status status_;
};

absl::StatusOr<std::unique_ptr<const Pickle>> Pickle::Read(const StoredBytes& bytes, int64_t size) {
  if (size > kMaxPickleBytes) {
    return Error(absl::StatusCode::kResourceExhausted, bytes.origin, ": a pickle of ", size,
                 " bytes is past the limit of ", kMaxPickleBytes);
  }
  SW_ASSIGN_OR_RETURN(const auto reader, bytes.open());
  std::unique_ptr<Pickle> pickle(new Pickle());
  const absl::Status status = Machine(*pickle, *reader, size, bytes.origin).Run();
  SW_RETURN_IF_ERROR(reader->Finish());  // A checksum explains more than a parser can.
  SW_RETURN_IF_ERROR(status);
  return std::unique_ptr<const Pickle>(std::move(pickle));
}

Pickle::Kind Pickle::Node::kind() const { return pickle_->ObjectOf(id_).kind; }

bool Pickle::Node::is_true() const { return id_ == kTrueId; }

std::optional<int64_t> Pickle::Node::AsInt() const {
  if (id_ >= kFirstSmallInt) return id_ - kFirstSmallInt;
  const Object object = pickle_->ObjectOf(id_);
  if (object.kind != Kind::kInt) return std::nullopt;
  return FromTwosComplement({pickle_->text_.data() + object.start, object.size});
}

std::optional<Shape> Pickle::Node::AsCounts() const {
  const Node items = callee() == "torch.Size" ? arguments()[0] : *this;
  if (items.kind() != Kind::kTuple && items.kind() != Kind::kList) return std::nullopt;
  if (items.size() > size_t{kMaxRank}) return std::nullopt;
  Shape counts;
  for (size_t i = 0; i < items.size(); ++i) {
    counts.push_back(items[i].AsInt().value_or(-1));
    if (counts.back() < 0) return std::nullopt;
  }
  return counts;
}

double Pickle::Node::number() const {
  const Object object = pickle_->ObjectOf(id_);
  if (object.kind != Kind::kFloat) return 0;
  const uint64_t swapped = FromLittleEndian({pickle_->text_.data() + object.start, object.size});
  return absl::bit_cast<double>(__builtin_bswap64(swapped));
}

absl::string_view Pickle::Node::text() const {
  const Object object = pickle_->ObjectOf(id_);
  const bool has_text = object.kind == Kind::kBigInt || object.kind == Kind::kString ||
                        object.kind == Kind::kBytes || object.kind == Kind::kGlobal;
  return has_text ? absl::string_view(pickle_->text_.data() + object.start, object.size) : "";
}

size_t Pickle::Node::size() const {
  const Object object = pickle_->ObjectOf(id_);
  const bool is_fixed = object.kind == Kind::kTuple || object.kind == Kind::kPersistent;
  return is_fixed ? object.size : pickle_->added_items_[object.added].size();
}

Pickle::Node Pickle::Node::operator[](size_t index) const {
  if (index >= size()) return {pickle_, kNoneId};
  const Object object = pickle_->ObjectOf(id_);
  return {pickle_, object.added == 0 ? pickle_->fixed_items_[object.start + index]
                                     : pickle_->added_items_[object.added][index]};
}

Pickle::Node Pickle::Node::Find(absl::string_view key) const {
  for (size_t i = 0; i + 1 < size(); i += 2) {
    if ((*this)[i].kind() == Kind::kString && (*this)[i].text() == key) return (*this)[i + 1];
  }
  return {pickle_, kNoneId};
}

Pickle::Node Pickle::Node::PartOfCall(size_t index) const {
  const Object object = pickle_->ObjectOf(id_);
  return {pickle_,
          object.kind == Kind::kCall ? pickle_->fixed_items_[object.start + index] : kNoneId};
}

absl::string_view Pickle::Node::callee() const {
  return PartOfCall(0).kind() == Kind::kGlobal ? PartOfCall(0).text() : "";
}

}  // namespace shardwise
