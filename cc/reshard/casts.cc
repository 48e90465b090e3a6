#include "cc/reshard/casts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "cc/base/status.h"
#include "cc/formats/outline.h"
#include "cc/kernels/update/cast.h"
#include "cc/kernels/update/pool.h"
#include "cc/reshard/rules/weight.h"

namespace shardwise {
namespace {

struct CastRule {
  std::string glob;  // Empty for the rest.
  DType dtype;
  bool used = false;
};

absl::StatusOr<std::vector<CastRule>> ParseCasts(absl::Span<const std::string> lines) {
  std::vector<CastRule> rules;
  std::optional<CastRule> rest;
  for (const absl::string_view line : lines) {
    const size_t equals = line.rfind('=');
    const absl::StatusOr<DType> dtype =
        DTypeFromName(absl::StripAsciiWhitespace(line.substr(equals + 1)));
    const std::string glob(
        absl::StripAsciiWhitespace(line.substr(0, equals == line.npos ? 0 : equals)));
    if (!dtype.ok() || !IsFloat(*dtype) || (glob.empty() && equals != line.npos)) {
      return InvalidArgument("--cast takes DTYPE or GLOB=DTYPE, where DTYPE is a float such as ",
                             "bfloat16, float16, float32 or float8_e4m3fn, not ", QuoteName(line));
    }
    if (glob.empty() && rest) return InvalidArgument("only one --cast may be without a glob");
    (glob.empty() ? rest.emplace() : rules.emplace_back()) = {glob, *dtype};
  }
  if (rest) rules.push_back(*rest);
  return rules;
}

// By array, whether it is a weight that has scales, or one of those.
std::vector<bool> FindQuantized(absl::Span<const NamedArray> arrays) {
  std::vector<bool> quantized(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const DType dtype = arrays[i].spec.dtype;
    if (IsFloat(dtype) && DTypeSize(dtype) > 1) continue;
    for (const size_t companion : CompanionsOf(arrays, i)) {
      if (IsQuantizationData(arrays[companion].name)) quantized[i] = quantized[companion] = true;
    }
  }
  return quantized;
}

// By array, whether it is a plain number of a saved state, such as a learning rate, or belongs to a
// table and is not its rows.
absl::StatusOr<std::vector<bool>> FindNumbers(absl::Span<const NamedArray> arrays,
                                              const Value& outline) {
  std::vector<bool> numbers(arrays.size());
  const auto note = [&](const std::string& name, LeafKind kind) {
    const NamedArray* array = FindByName(arrays, name);
    if (array != nullptr) numbers[array - arrays.begin()] = kind != LeafKind::kArray;
    const std::string prefix = name + ".";
    for (const NamedArray* part = FirstFrom(arrays, prefix);
         part != arrays.end() && absl::StartsWith(part->name, prefix); ++part) {
      const absl::string_view rest = absl::string_view(part->name).substr(prefix.size());
      if (kind == LeafKind::kTable ? rest != "rows" : rest == "learning_rate") {
        numbers[part - arrays.begin()] = true;
      }
    }
    return Value();
  };
  SW_RETURN_IF_ERROR(FillOutline(outline, note).status());
  return numbers;
}

}  // namespace

class Casts::Source final : public ArraySource {
 public:
  Source(Casts& casts, size_t index)
      : ArraySource({casts.dtypes_[index], casts.arrays_[index].spec.shape},
                    QuoteName(casts.arrays_[index].name)),
        casts_(casts),
        index_(index) {}

  absl::StatusOr<std::unique_ptr<ArrayReader>> NewReader() const override {
    SW_ASSIGN_OR_RETURN(SourcePtr whole, casts_.arrays_[index_].Join());
    SW_ASSIGN_OR_RETURN(auto reader, NewOwningReader(std::move(whole)));
    return std::make_unique<Reader>(*this, std::move(reader));
  }

 private:
  class Reader final : public ArrayReader {
   public:
    Reader(const Source& source, std::unique_ptr<ArrayReader> stored)
        : source_(source), stored_(std::move(stored)) {}

    absl::Status Read(const Region& region, char* out) override {
      constexpr int64_t kCachedBytes = 256 << 10;  // Still in the cache when they are cast.
      const DType from = source_.casts_.arrays_[source_.index_].spec.dtype;
      return ForEachChunk(region, kCachedBytes / DTypeSize(from), [&](const Region& chunk) {
        char* data = buffer_.Reserve(chunk.size() * DTypeSize(from));
        SW_RETURN_IF_ERROR(stored_->Read(chunk, data));
        overflows_ += CastFloats(from, data, chunk.size(), source_.spec().dtype, out);
        out += chunk.size() * source_.element_size();
        return absl::OkStatus();
      });
    }

    absl::Status Finish() override {
      if (overflows_ > 0) {
        const MutexLock lock(source_.casts_.mutex_);
        source_.casts_.overflows_[source_.index_] = overflows_;
      }
      return stored_->Finish();
    }

   private:
    const Source& source_;
    const std::unique_ptr<ArrayReader> stored_;
    ScratchBuffer buffer_;
    int64_t overflows_ = 0;
  };

  Casts& casts_;
  const size_t index_;
};

absl::StatusOr<std::unique_ptr<Casts>> Casts::Plan(absl::Span<const std::string> lines,
                                                   const Model& model, const Value& outline,
                                                   bool is_state, Warnings& warnings) {
  std::unique_ptr<Casts> casts(new Casts(model.arrays));
  SW_ASSIGN_OR_RETURN(std::vector<CastRule> rules, ParseCasts(lines));
  if (rules.empty()) return casts;
  const std::vector<bool> quantized = FindQuantized(model.arrays);
  SW_ASSIGN_OR_RETURN(const std::vector<bool> numbers, FindNumbers(model.arrays, outline));
  std::vector<size_t> kept;
  std::map<DType, int64_t> elements;
  for (size_t i = 0; i < model.arrays.size(); ++i) {
    const NamedArray& array = model.arrays[i];
    DType& dtype = casts->dtypes_.emplace_back(array.spec.dtype);
    if (!IsFloat(dtype) || numbers[i]) continue;
    const Model::Names names = model.NamesOf(array.name);
    // An optimizer counts its steps in a float, which in 16 bits soon stops counting.
    const bool is_setting =
        array.spec.shape.empty() && (is_state || LastPart(array.name) == "step");
    bool is_decided = false;
    for (CastRule& rule : rules) {
      if (!rule.glob.empty() && !names.Match(rule.glob)) continue;
      rule.used = true;
      if (std::exchange(is_decided, true) || rule.dtype == dtype) continue;
      if (rule.glob.empty() && quantized[i]) {
        kept.push_back(i);
      } else if (!rule.glob.empty() || !is_setting) {
        dtype = rule.dtype;
      }
    }
    if (DTypeSize(dtype) > 1 && !quantized[i]) elements[dtype] += NumElements(array.spec.shape);
  }
  // A table's slots have the dtype that its rows are summed in.
  for (size_t i = 0; i < model.arrays.size(); ++i) {
    const std::string& name = model.arrays[i].name;
    if (!numbers[i] || !EndsInSlotName(name)) continue;
    const NamedArray* rows = FindByName(model.arrays, absl::StrCat(ParentPrefix(name), "rows"));
    if (rows != nullptr) casts->dtypes_[i] = SumType(casts->dtypes_[rows - model.arrays.begin()]);
  }
  for (const CastRule& rule : rules) {
    if (rule.used) continue;
    if (!rule.glob.empty()) {
      const auto name = [&](size_t i) { return QuoteName(model.arrays[i].name); };
      return InvalidArgument("--cast ", QuoteName(rule.glob),
                             " matches no tensor of floats; there are ",
                             ListSome(model.arrays.size(), name));
    }
    warnings.emplace_back("--cast changes nothing: there is no tensor of floats");
  }
  if (!kept.empty()) {
    warnings.push_back(absl::StrCat(
        "quantized weights and their scales keep their dtypes, unless a --cast has a glob for "
        "them: ",
        ListSome(kept.size(), [&](size_t i) { return QuoteName(model.arrays[kept[i]].name); })));
  }
  const auto most = std::max_element(elements.begin(), elements.end(),
                                     [](auto& a, auto& b) { return a.second < b.second; });
  if (most != elements.end()) casts->model_dtype_ = most->first;
  return casts;
}

NamedArray Casts::Apply(size_t index) {
  const NamedArray& array = arrays_[index];
  if (dtypes_.empty() || dtypes_[index] == array.spec.dtype) return array;
  const auto source = [this, index](const NamedArray& /*cast*/, int64_t /*position*/) {
    return std::make_shared<Source>(*this, index);
  };
  return {array.name, {dtypes_[index], array.spec.shape}, Layout::Whole(), source};
}

std::map<size_t, int64_t> Casts::overflows() const {
  const MutexLock lock(mutex_);
  return overflows_;
}

}  // namespace shardwise
