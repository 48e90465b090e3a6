/* The results of a C function as Python objects. */

#include <string.h>

#include "call.h"

static PyObject* adopt(const HandleType* type, PyObject* handle) {
  if (handle == NULL || handle == Py_None || type->adopt == Py_None) return handle;
  PyObject* finished = PyObject_CallFunctionObjArgs(type->adopt, handle, NULL);
  Py_DECREF(handle);
  return finished;
}

PyObject* from_handle(HandleType* type, void* pointer) {
  if (PyErr_Occurred() || find_class(type) < 0) {
    if (type->release != NULL) type->release(pointer);
    return NULL;
  }
  return adopt(type, new_handle(type->cls, pointer, type->release, NULL));
}

PyObject* from_borrowed_handle(Call* call, HandleType* type, const void* pointer) {
  if (PyErr_Occurred() || find_class(type) < 0) return NULL;
  return adopt(type, new_handle(type->cls, (void*)pointer, NULL, call->first_handle));
}

PyObject* from_tensor(Call* call, sw_tensor* tensor) {
  if (call->raw || PyErr_Occurred()) return from_handle(&raw_tensor_type, tensor);
  return array_from_tensor(tensor);
}

PyObject* from_borrowed_tensor(Call* call, const sw_tensor* tensor) {
  sw_tensor* shared = NULL;
  if (PyErr_Occurred()) return NULL;
  if (tensor != NULL && raise_error(sw_tensor_share(tensor, &shared)) < 0) return NULL;
  return from_tensor(call, shared);
}

PyObject* from_value(Call* call, sw_value* value) {
  if (call->raw || PyErr_Occurred()) return from_handle(&raw_value_type, value);
  PyObject* object = object_from_value(value);
  sw_value_release(value);
  return object;
}

PyObject* from_borrowed_value(Call* call, const sw_value* value) {
  sw_value* shared = NULL;
  if (PyErr_Occurred()) return NULL;
  if (!call->raw) return object_from_value(value);
  if (value != NULL && raise_error(sw_value_share(value, &shared)) < 0) return NULL;
  return from_value(call, shared);
}

PyObject* from_c_string(const char* text) {
  return from_text(text, text == NULL ? 0 : strlen(text));
}

PyObject* from_text(const char* text, size_t size) {
  if (text == NULL) Py_RETURN_NONE;
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "surrogateescape");
}

PyObject* from_bytes(const void* data, size_t size) {
  if (data == NULL) Py_RETURN_NONE;
  return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
}
