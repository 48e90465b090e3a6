#include "tools/cli/train/handles.h"

#include <cstring>
#include <exception>

namespace shardwise::cli {
namespace {

sw_error* CallBody(void* body, const sw_scope* scope, const sw_value* args, sw_value** out) {
  try {
    *out = reinterpret_cast<Body>(body)(scope, args).release();
    return nullptr;
  } catch (const LibraryFailure& failure) {
    return sw_error_create(failure.code(), failure.what(), std::strlen(failure.what()));
  } catch (const std::exception& failure) {
    return sw_error_create(SW_CODE_UNKNOWN, failure.what(), std::strlen(failure.what()));
  }
}

}  // namespace

OwnedTensor MakeTensor(sw_dtype dtype, std::initializer_list<int64_t> shape, const void* data) {
  size_t bytes = data == nullptr ? 0 : sw_dtype_size(dtype);
  for (const int64_t extent : shape) bytes *= extent;
  OwnedTensor tensor;
  Check(sw_tensor_create(dtype, shape.begin(), shape.size(), data, bytes, tensor.out()));
  return tensor;
}

OwnedTensor Cast(const sw_tensor* tensor, sw_dtype dtype) {
  OwnedTensor cast;
  Check(sw_tensor_cast(tensor, dtype, cast.out()));
  return cast;
}

OwnedTensor Rows(const sw_tensor* tensor, int64_t first, int64_t count) {
  const int64_t shape[] = {count, RowLength(tensor)};
  const sw_dtype dtype = sw_tensor_dtype(tensor);
  const char* start = Elements<char>(tensor) + first * shape[1] * sw_dtype_size(dtype);
  OwnedTensor view;
  Check(sw_tensor_wrap(dtype, shape, 2, /*byte_strides=*/nullptr, start, /*read_only=*/1, nullptr,
                       nullptr, view.out()));
  return view;
}

int64_t RowCount(const sw_tensor* tensor) { return sw_tensor_shape(tensor)[0]; }

int64_t RowLength(const sw_tensor* tensor) {
  int64_t length = 1;
  for (size_t axis = 1; axis < sw_tensor_rank(tensor); ++axis) {
    length *= sw_tensor_shape(tensor)[axis];
  }
  return length;
}

OwnedValue ToValue(const sw_tensor* tensor) {
  OwnedValue value;
  Check(sw_value_create_tensor(tensor, value.out()));
  return value;
}

OwnedValue ToValue(const sw_variable* variable) {
  OwnedValue value;
  Check(sw_variable_to_value(variable, value.out()));
  return value;
}

const sw_tensor* TensorAt(const sw_value* tuple, size_t index) {
  const sw_tensor* tensor = sw_value_tensor(sw_value_item(tuple, index));
  if (tensor == nullptr) throw Failure("expected a tensor");
  return tensor;
}

OwnedVariable VariableAt(const sw_value* tuple, size_t index) {
  OwnedVariable variable;
  Check(sw_variable_from_value(sw_value_item(tuple, index), variable.out()));
  return variable;
}

OwnedTensor Read(const sw_variable* variable, const sw_scope* scope) {
  OwnedTensor value;
  Check(sw_variable_run(variable, scope, SW_OP_READ_VALUE, nullptr, nullptr, 0, value.out()));
  return value;
}

void AssignAdd(const sw_variable* variable, const sw_scope* scope, const sw_tensor* delta) {
  Check(sw_variable_run(variable, scope, SW_OP_ASSIGN_ADD, nullptr, delta, 0, nullptr));
}

void ApplyGradient(const sw_variable* variable, const sw_scope* scope, const sw_tensor* gradient) {
  sw_lookup whole{};
  whole.struct_size = sizeof whole;
  whole.variable = variable;
  Check(sw_push(scope, &whole, 1, &gradient, 1));
}

OwnedFunction MakeFunction(std::string_view name, Body body) {
  OwnedFunction function;
  Check(sw_function_create(name.data(), name.size(), CallBody, reinterpret_cast<void*>(body),
                           nullptr, function.out()));
  return function;
}

}  // namespace shardwise::cli
