// The library's handles that training uses, and the conversions that it needs again and again.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_HANDLES_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_HANDLES_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "shardwise/shardwise.h"
#include "tools/cli/frame/abi.h"

namespace shardwise::cli {

using OwnedCluster = Owned<sw_cluster, sw_cluster_release>;
using OwnedDataset = Owned<sw_dataset, sw_dataset_release>;
using OwnedFunction = Owned<sw_function, sw_function_release>;
using OwnedVariable = Owned<sw_variable, sw_variable_release>;

// As a timeout.
inline constexpr double kForever = -1;

// A copy of `data` as a tensor, or zeros if that is null.
OwnedTensor MakeTensor(sw_dtype dtype, std::initializer_list<int64_t> shape, const void* data);

OwnedTensor Cast(const sw_tensor* tensor, sw_dtype dtype);

// A view of some rows of a contiguous tensor, each flattened. It must not outlive that tensor.
OwnedTensor Rows(const sw_tensor* tensor, int64_t first, int64_t count);

int64_t RowCount(const sw_tensor* tensor);
int64_t RowLength(const sw_tensor* tensor);

// The elements of a contiguous tensor.
template <typename T>
T* Elements(const sw_tensor* tensor) {
  return static_cast<T*>(sw_tensor_data(tensor));
}

OwnedValue ToValue(const sw_tensor* tensor);
OwnedValue ToValue(const sw_variable* variable);

// Items of a tuple. Tensors are borrowed.
const sw_tensor* TensorAt(const sw_value* tuple, size_t index);
OwnedVariable VariableAt(const sw_value* tuple, size_t index);

OwnedTensor Read(const sw_variable* variable, const sw_scope* scope);
void AssignAdd(const sw_variable* variable, const sw_scope* scope, const sw_tensor* delta);
void ApplyGradient(const sw_variable* variable, const sw_scope* scope, const sw_tensor* gradient);

// A function for the library to call. What `body` throws becomes its error.
using Body = OwnedValue (*)(const sw_scope* scope, const sw_value* args);
OwnedFunction MakeFunction(std::string_view name, Body body);

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_HANDLES_H_
