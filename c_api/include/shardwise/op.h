/* The operations that sw_variable_run takes. Each has at most two operands: indices and a value.
 *
 * A value has the variable's dtype. Indices are int32 or int64, within [0, extent), and duplicates
 * apply in order. Integers wrap, their division truncates, and 16-bit floats round after each
 * update. A wrong dtype, shape or index, a zero divisor, and arithmetic on bool or 8-bit floats are
 * INVALID_ARGUMENT. */

#ifndef SHARDWISE_OP_H_
#define SHARDWISE_OP_H_

#include "shardwise/base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What to do to a variable. */
typedef int32_t sw_op;
enum {
  /* No indices. A value has the variable's shape. */
  SW_OP_READ_VALUE = 1,
  SW_OP_ASSIGN = 2,
  SW_OP_ASSIGN_ADD = 3,
  SW_OP_ASSIGN_SUB = 4,

  /* Indices of any rank pick rows. The result or value is indices.shape + shape[1:], or the value
   * is a scalar. MIN and MAX keep the old element on a tie or a NaN. */
  SW_OP_SPARSE_READ = 5,
  SW_OP_SCATTER_UPDATE = 6,
  SW_OP_SCATTER_ADD = 7,
  SW_OP_SCATTER_SUB = 8,
  SW_OP_SCATTER_MUL = 9,
  SW_OP_SCATTER_DIV = 10,
  SW_OP_SCATTER_MIN = 11,
  SW_OP_SCATTER_MAX = 12,

  /* Indices [B..., k] pick along the axis after the variable's leading axes B. The value is
   * indices.shape + the remaining axes. */
  SW_OP_BATCH_SCATTER_UPDATE = 13,

  /* Indices [..., d] pick along the first d axes. The result or value is [...] + shape[d:]. Indices
   * with one axis are a single tuple to a gather, but a list of rows to a scatter. */
  SW_OP_GATHER_ND = 14,
  SW_OP_SCATTER_ND_UPDATE = 15,
  SW_OP_SCATTER_ND_ADD = 16,
  SW_OP_SCATTER_ND_SUB = 17,

  /* Indices hold a slice, as below. The value is broadcast. */
  SW_OP_SLICE_READ = 18,
  SW_OP_SLICE_ASSIGN = 19,

  /* Reads that pool rows bag by bag. Without a value, the last axis of the indices is the bag. With
   * one, the indices are flat, and the value lists where each bag starts. An empty bag gives 0. */
  SW_OP_POOLED_SUM = 20,
  SW_OP_POOLED_MEAN = 21
};

/* A slice, with the meaning of NumPy's basic slicing, is an int64 tensor [n, 4]: a row of (kind,
 * start, stop, step) for each entry between the brackets. For an omitted bound, give the one of
 * INT64_MIN and INT64_MAX that lies past that end. */
enum {
  SW_SLICE_RANGE = 0,
  SW_SLICE_INDEX = 1, /* Reads only `start`. */
  SW_SLICE_ELLIPSIS = 2,
  SW_SLICE_NEW_AXIS = 3
};

/* An operation's name, such as "scatter_add", or NULL if it is none. Operations are numbered from 1
 * without gaps. The string is static. Any thread. */
SW_API const char* sw_op_name(sw_op op);

/* Whether an operation changes the variable. Any thread. */
SW_API uint8_t sw_op_writes(sw_op op);

#ifdef __cplusplus
}
#endif

#endif /* SHARDWISE_OP_H_ */
