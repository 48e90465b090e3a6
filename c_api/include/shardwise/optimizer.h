/* Optimizers, which belong to a variable or a table and run where its data is.
 *
 *   sw_variable_options options = {sizeof options};
 *   sw_value* adagrad;
 *   sw_error* error = sw_optimizer_adagrad(0.05, 1e-10, 0, 0, &adagrad);
 *   options.optimizer = adagrad;
 *
 * An optimizer is plain data: a dict of "kind" and its settings. exchange.h sends it gradients, and
 * docs/optimizers.md has the formulas. Settings lie from 0 to 1e30, or are INVALID_ARGUMENT. A
 * `scope` may be NULL for the thread's own. Free each sw_value with sw_value_release. */

#ifndef SHARDWISE_OPTIMIZER_H_
#define SHARDWISE_OPTIMIZER_H_

#include "shardwise/base.h"
#include "shardwise/scope.h"
#include "shardwise/value.h"
#include "shardwise/variable.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Stochastic gradient descent. With momentum it has the slot "momentum". Since 1.1. */
SW_API sw_error* sw_optimizer_sgd(double lr, double momentum, double weight_decay, sw_value** out);

/* Adagrad, with the slot "accumulator". With `row_wise` that has one number for each row. `eps` is
 * usually 1e-10, and may be 0 only if the accumulator does not start at 0. Since 1.1. */
SW_API sw_error* sw_optimizer_adagrad(double lr, double eps, double initial_accumulator,
                                      uint8_t row_wise, sw_value** out);

/* Adam with decoupled weight decay, and the slots "first_moment" and "second_moment". The betas are
 * usually 0.9 and 0.999, and `eps` 1e-8. Since 1.1. */
SW_API sw_error* sw_optimizer_adam(double lr, double beta1, double beta2, double eps,
                                   double weight_decay, sw_value** out);

/* FTRL-Proximal with the power -0.5, and the slots "accumulator" and "linear". The accumulator
 * usually starts at 0.1. Since 1.1. */
SW_API sw_error* sw_optimizer_ftrl(double lr, double l1, double l2, double initial_accumulator,
                                   sw_value** out);

/* The variable's optimizer as it was given, or none. Since 1.1. */
SW_API sw_error* sw_variable_optimizer(const sw_variable* variable, sw_value** out);

/* Sets the rate for later steps, on every component. Like the next three, it is FAILED_PRECONDITION
 * without an optimizer, and collective where the variable's operations are. Since 1.1. */
SW_API sw_error* sw_variable_set_learning_rate(const sw_variable* variable, const sw_scope* scope,
                                               double rate);

/* The current rate. Since 1.1. */
SW_API sw_error* sw_variable_learning_rate(const sw_variable* variable, const sw_scope* scope,
                                           double* out);

/* How many pushes it has taken. Since 1.1. */
SW_API sw_error* sw_variable_steps(const sw_variable* variable, const sw_scope* scope,
                                   int64_t* out);

/* A dict with a copy of each slot. Since 1.1. */
SW_API sw_error* sw_variable_slots(const sw_variable* variable, const sw_scope* scope,
                                   sw_value** out);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_OPTIMIZER_H_ */
