#include "shardwise/optimizer.h"

#include "c_api/values/handles.h"

namespace shardwise::c_api {
namespace {

sw_error* GiveOptimizer(absl::FunctionRef<absl::StatusOr<Optimizer>()> make, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(out);
    SW_ASSIGN_OR_RETURN(const Optimizer optimizer, make());
    return Give(Optimizer::ToValue(optimizer), out);
  });
}

}  // namespace

absl::StatusOr<std::optional<Optimizer>> OptimizerArg(const sw_value* optimizer) {
  return Optimizer::FromValue(optimizer != nullptr ? Unwrap(optimizer) : Value());
}

extern "C" {

sw_error* sw_optimizer_sgd(double lr, double momentum, double weight_decay, sw_value** out) {
  return GiveOptimizer([&] { return Optimizer::Sgd(lr, momentum, weight_decay); }, out);
}

sw_error* sw_optimizer_adagrad(double lr, double eps, double initial_accumulator, uint8_t row_wise,
                               sw_value** out) {
  return GiveOptimizer(
      [&] { return Optimizer::Adagrad(lr, eps, initial_accumulator, row_wise != 0); }, out);
}

sw_error* sw_optimizer_adam(double lr, double beta1, double beta2, double eps, double weight_decay,
                            sw_value** out) {
  return GiveOptimizer([&] { return Optimizer::Adam(lr, beta1, beta2, eps, weight_decay); }, out);
}

sw_error* sw_optimizer_ftrl(double lr, double l1, double l2, double initial_accumulator,
                            sw_value** out) {
  return GiveOptimizer([&] { return Optimizer::Ftrl(lr, l1, l2, initial_accumulator); }, out);
}

sw_error* sw_variable_optimizer(const sw_variable* variable, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    return Give(Optimizer::ToValue(Unwrap(variable)->options().optimizer), out);
  });
}

sw_error* sw_variable_set_learning_rate(const sw_variable* variable, const sw_scope* scope,
                                        double rate) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable);
    return Unwrap(variable)->SetLearningRate(ScopeArg(scope), rate);
  });
}

sw_error* sw_variable_learning_rate(const sw_variable* variable, const sw_scope* scope,
                                    double* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    SW_ASSIGN_OR_RETURN(*out, Unwrap(variable)->LearningRate(ScopeArg(scope)));
    return absl::OkStatus();
  });
}

sw_error* sw_variable_steps(const sw_variable* variable, const sw_scope* scope, int64_t* out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    SW_ASSIGN_OR_RETURN(*out, Unwrap(variable)->Steps(ScopeArg(scope)));
    return absl::OkStatus();
  });
}

sw_error* sw_variable_slots(const sw_variable* variable, const sw_scope* scope, sw_value** out) {
  return Guard([&]() -> absl::Status {
    SW_REQUIRE(variable, out);
    return Give(Unwrap(variable)->Slots(ScopeArg(scope)), out);
  });
}

}  // extern "C"
}  // namespace shardwise::c_api
