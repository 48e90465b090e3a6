#include "cc/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "cc/base/status.h"

namespace shardwise {
namespace {

using Kind = Optimizer::Kind;

constexpr const char* kKindNames[] = {"sgd", "adagrad", "adam", "ftrl"};

// Settings are used as float32, so they stay well inside its range.
constexpr double kLargest = 1e30;
constexpr double kSmallest = 1e-30;

struct Setting {
  const char* name;
  double Optimizer::* field;
  std::initializer_list<Kind> kinds;

  bool Of(Kind kind) const { return std::count(kinds.begin(), kinds.end(), kind) > 0; }
};

const Setting kSettings[] = {
    {"lr", &Optimizer::lr, {Kind::kSgd, Kind::kAdagrad, Kind::kAdam, Kind::kFtrl}},
    {"momentum", &Optimizer::momentum, {Kind::kSgd}},
    {"weight_decay", &Optimizer::weight_decay, {Kind::kSgd, Kind::kAdam}},
    {"eps", &Optimizer::eps, {Kind::kAdagrad, Kind::kAdam}},
    {"initial_accumulator", &Optimizer::initial_accumulator, {Kind::kAdagrad, Kind::kFtrl}},
    {"beta1", &Optimizer::beta1, {Kind::kAdam}},
    {"beta2", &Optimizer::beta2, {Kind::kAdam}},
    {"l1", &Optimizer::l1, {Kind::kFtrl}},
    {"l2", &Optimizer::l2, {Kind::kFtrl}},
};

absl::Status CheckRange(const char* name, double number) {
  if (number >= 0 && number <= kLargest) return absl::OkStatus();
  return InvalidArgument(name, " must be from 0 to ", kLargest, ", not ", number);
}

absl::StatusOr<Optimizer> Checked(const Optimizer& optimizer) {
  for (const Setting& setting : kSettings) {
    SW_RETURN_IF_ERROR(CheckRange(setting.name, optimizer.*setting.field));
  }
  SW_RETURN_IF_ERROR(optimizer.CheckLearningRate(optimizer.lr));
  if (optimizer.beta1 >= 1 || optimizer.beta2 >= 1) {
    return InvalidArgument("both betas must be below 1, not ", optimizer.beta1, " and ",
                           optimizer.beta2);
  }
  const bool has_eps = optimizer.kind == Kind::kAdagrad || optimizer.kind == Kind::kAdam;
  if (has_eps && std::max(optimizer.eps, optimizer.initial_accumulator) < kSmallest) {
    return InvalidArgument("eps must be at least ", kSmallest,
                           ", or a gradient of zero would turn a weight into NaN");
  }
  return optimizer;
}

Optimizer OfKind(Kind kind, double lr) {
  Optimizer optimizer;
  optimizer.kind = kind;
  optimizer.lr = lr;
  return optimizer;
}

}  // namespace

absl::StatusOr<Optimizer> Optimizer::Sgd(double lr, double momentum, double weight_decay) {
  Optimizer sgd = OfKind(Kind::kSgd, lr);
  sgd.momentum = momentum;
  sgd.weight_decay = weight_decay;
  return Checked(sgd);
}

absl::StatusOr<Optimizer> Optimizer::Adagrad(double lr, double eps, double initial_accumulator,
                                             bool row_wise) {
  Optimizer adagrad = OfKind(Kind::kAdagrad, lr);
  adagrad.eps = eps;
  adagrad.initial_accumulator = initial_accumulator;
  adagrad.row_wise = row_wise;
  return Checked(adagrad);
}

absl::StatusOr<Optimizer> Optimizer::Adam(double lr, double beta1, double beta2, double eps,
                                          double weight_decay) {
  Optimizer adam = OfKind(Kind::kAdam, lr);
  adam.beta1 = beta1;
  adam.beta2 = beta2;
  adam.eps = eps;
  adam.weight_decay = weight_decay;
  return Checked(adam);
}

absl::StatusOr<Optimizer> Optimizer::Ftrl(double lr, double l1, double l2,
                                          double initial_accumulator) {
  Optimizer ftrl = OfKind(Kind::kFtrl, lr);
  ftrl.l1 = l1;
  ftrl.l2 = l2;
  ftrl.initial_accumulator = initial_accumulator;
  return Checked(ftrl);
}

Value Optimizer::ToValue(const std::optional<Optimizer>& optimizer) {
  if (!optimizer) return {};
  std::vector<std::pair<std::string, Value>> entries;
  entries.emplace_back("kind", Value::String(kKindNames[static_cast<int>(optimizer->kind)]));
  for (const Setting& setting : kSettings) {
    if (!setting.Of(optimizer->kind)) continue;
    entries.emplace_back(setting.name, Value::Float((*optimizer).*setting.field));
  }
  if (optimizer->kind == Kind::kAdagrad) {
    entries.emplace_back("row_wise", Value::Bool(optimizer->row_wise));
  }
  return Value::Dict(std::move(entries));
}

absl::StatusOr<std::optional<Optimizer>> Optimizer::FromValue(const Value& value) {
  if (value.is_none()) return std::nullopt;
  const auto field = [&](const char* name, Value::Kind kind) {
    const Value* found = value.Find(name);
    return found != nullptr && found->kind() == kind ? found : nullptr;
  };
  const Value* name = field("kind", Value::Kind::kString);
  const auto* known =
      std::find(std::begin(kKindNames), std::end(kKindNames), name != nullptr ? name->data() : "");
  bool valid = known != std::end(kKindNames);
  Optimizer optimizer = OfKind(static_cast<Kind>(valid ? known - kKindNames : 0), 0);
  for (const Setting& setting : kSettings) {
    if (!setting.Of(optimizer.kind)) continue;
    const Value* number = field(setting.name, Value::Kind::kFloat);
    valid &= number != nullptr;
    if (valid) optimizer.*setting.field = number->float_value();
  }
  const Value* row_wise = field("row_wise", Value::Kind::kBool);
  optimizer.row_wise = row_wise != nullptr && row_wise->bool_value();
  if (!valid || value.keys() != ToValue(optimizer).keys()) {
    return InvalidArgument("an optimizer is SGD, Adagrad, Adam or FTRL, not ", value.ToString());
  }
  SW_ASSIGN_OR_RETURN(optimizer, Checked(optimizer));
  return optimizer;
}

absl::Span<const Slot> Optimizer::slots() const {
  static constexpr Slot kMomentum[] = {{"momentum"}};
  static constexpr Slot kAdagrad[] = {{"accumulator", false, true}};
  static constexpr Slot kRowWise[] = {{"accumulator", true, true}};
  static constexpr Slot kAdam[] = {{"first_moment"}, {"second_moment"}};
  static constexpr Slot kFtrl[] = {{"accumulator", false, true}, {"linear"}};
  if (kind == Kind::kSgd) return {kMomentum, momentum != 0 ? size_t{1} : size_t{0}};
  if (kind == Kind::kAdagrad) return row_wise ? kRowWise : kAdagrad;
  return kind == Kind::kAdam ? kAdam : kFtrl;
}

absl::Status Optimizer::CheckLearningRate(double rate) const {
  SW_RETURN_IF_ERROR(CheckRange("the learning rate", rate));
  if (kind != Kind::kFtrl || rate >= kSmallest) return absl::OkStatus();
  return InvalidArgument("FTRL divides by the learning rate, so that must be at least ", kSmallest);
}

double Optimizer::LargestGradient(DType dtype) const {
  const bool wide = dtype == DType::kFloat64;
  if (kind != Kind::kSgd) return wide ? 0x1p511 : 0x1p63;
  return wide ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
}

bool operator==(const Optimizer& a, const Optimizer& b) {
  const auto same = [&](const Setting& setting) { return a.*setting.field == b.*setting.field; };
  return a.kind == b.kind && a.row_wise == b.row_wise &&
         std::all_of(std::begin(kSettings), std::end(kSettings), same);
}

}  // namespace shardwise
