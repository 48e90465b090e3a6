/* Python objects as the arguments of a C function. */

#include <limits.h>
#include <string.h>

#include "call.h"

static void drop_object(void* pointer) { Py_DECREF((PyObject*)pointer); }
static void drop_handle(void* pointer) { end_use(pointer); }

static void raise_overflow(PyObject* number, size_t size, const char* bits) {
  PyErr_Format(PyExc_OverflowError, "%S is out of range: it does not fit in %zu %s", number,
               size * CHAR_BIT, bits);
}

int64_t to_signed(PyObject* object, size_t size) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
  const int64_t highest = INT64_MAX >> (CHAR_BIT * (sizeof number - size));
  if (overflow || number > highest || number < -highest - 1) raise_overflow(object, size, "bits");
  return number;
}

uint64_t to_unsigned(PyObject* object, size_t size) {
  PyObject* index = PyNumber_Index(object);
  if (index == NULL) return 0;
  const uint64_t number = PyLong_AsUnsignedLongLong(index);
  if (PyErr_Occurred() || number > UINT64_MAX >> (CHAR_BIT * (sizeof number - size))) {
    PyErr_Clear();
    raise_overflow(index, size, "unsigned bits");
  }
  Py_DECREF(index);
  return number;
}

double to_real(PyObject* object) {
  PyObject* real = PyNumber_Float(object);
  const double number = real == NULL ? 0 : PyFloat_AsDouble(real);
  Py_XDECREF(real);
  return number;
}

uintptr_t to_address(PyObject* object) {
  if (object == Py_None) return 0;
  if (!PyCapsule_CheckExact(object)) return (uintptr_t)to_unsigned(object, sizeof(uintptr_t));
  return (uintptr_t)PyCapsule_GetPointer(object, PyCapsule_GetName(object));
}

static void* use_handle(Call* call, Handle* handle) {
  if (begin_use(handle) < 0 || hold(call, handle, drop_handle) == NULL) return NULL;
  if (call->first_handle == NULL) call->first_handle = handle;
  return handle->pointer;
}

void* to_handle(Call* call, HandleType* type, PyObject* object) {
  if (object == Py_None || find_class(type) < 0) return NULL;
  if (PyObject_TypeCheck(object, (PyTypeObject*)type->cls)) {
    return use_handle(call, (Handle*)object);
  }
  PyObject* handle = PyObject_CallMethod(type->cls, "_coerce", "(O)", object);
  if (handle == NULL) return NULL;
  void* pointer = use_handle(call, (Handle*)handle);
  Py_DECREF(handle);
  return pointer;
}

sw_tensor* to_tensor(Call* call, PyObject* object) {
  if (object == Py_None || find_class(&raw_tensor_type) < 0) return NULL;
  if ((PyObject*)Py_TYPE(object) == raw_tensor_type.cls) return use_handle(call, (Handle*)object);
  return hold(call, tensor_from_object(object), raw_tensor_type.release);
}

sw_value* to_value(Call* call, PyObject* object) {
  if (find_class(&raw_value_type) < 0) return NULL;
  if ((PyObject*)Py_TYPE(object) == raw_value_type.cls) return use_handle(call, (Handle*)object);
  return hold(call, value_from_object(object), raw_value_type.release);
}

typedef struct OfferedPin {
  const Call* call;
  Pin* pinned;
} OfferedPin;

static void unpin_unless_taken(void* pointer) {
  const OfferedPin* offer = pointer;
  if (offer->pinned != NULL && !offer->call->reached_library) unpin(offer->pinned);
}

void* to_pin(Call* call, PyObject* object) {
  OfferedPin* offer = hold(call, allocate(call, 1, sizeof(OfferedPin)), unpin_unless_taken);
  if (offer == NULL) return NULL;
  *offer = (OfferedPin){call, pin(object)};
  return offer->pinned;
}

/* As to_text, but None is refused. */
static const char* to_given_text(Call* call, PyObject* object, size_t* size) {
  Py_ssize_t length = 0;
  const char* text = PyUnicode_Check(object) ? PyUnicode_AsUTF8AndSize(object, &length) : NULL;
  if (text == NULL) {
    PyErr_Clear();
    PyObject* bytes = hold(call, call_hook("encode", "(O)", object), drop_object);
    if (bytes == NULL) return NULL;
    text = PyBytes_AsString(bytes);
    length = PyBytes_Size(bytes);
  }
  if (size != NULL) {
    *size = (size_t)length;
  } else if (strlen(text) != (size_t)length) {
    PyErr_SetString(PyExc_ValueError, "it contains a NUL character");
  }
  return text;
}

const char* to_text(Call* call, PyObject* object, size_t* size) {
  return object == Py_None ? NULL : to_given_text(call, object, size);
}

const char* const* to_texts(Call* call, PyObject* object, const size_t** sizes, size_t* count) {
  size_t length = 0;
  PyObject* items = to_items(call, object, &length);
  const char** texts = items == NULL ? NULL : allocate(call, length, sizeof(char*));
  size_t* lengths = texts == NULL || sizes == NULL ? NULL : allocate(call, length, sizeof(size_t));
  for (size_t i = 0; texts != NULL && i < length && !PyErr_Occurred(); ++i) {
    PyObject* item = PyTuple_GetItem(items, (Py_ssize_t)i);
    texts[i] = to_given_text(call, item, lengths == NULL ? NULL : &lengths[i]);
  }
  if (sizes != NULL) *sizes = lengths;
  if (count != NULL) *count = length;
  return texts;
}

PyObject* to_items(Call* call, PyObject* object, size_t* count) {
  if (object == Py_None) return NULL;
  if (PyUnicode_Check(object)) {
    return PyErr_Format(PyExc_TypeError, "expected a sequence, not the string %R", object);
  }
  PyObject* items = hold(call, PySequence_Tuple(object), drop_object);
  if (items != NULL) *count = (size_t)PyTuple_Size(items);
  return items;
}

PyObject* to_fields(Call* call, PyObject* object) {
  if (!PyDict_Check(object)) {
    return PyErr_Format(PyExc_TypeError, "expected a dict of fields, not %R", object);
  }
  return hold(call, PyDict_Copy(object), drop_object);
}

int next_field(PyObject* fields, Py_ssize_t* at, const char** key, PyObject** item) {
  PyObject* name = NULL;
  do {
    if (PyErr_Occurred() || !PyDict_Next(fields, at, &name, item)) return 0;
  } while (*item == Py_None);
  *key = PyUnicode_AsUTF8AndSize(name, NULL);
  return *key != NULL;
}

void raise_unknown_field(const char* struct_name, const char* key) {
  PyErr_Format(PyExc_TypeError, "%s has no field '%s'", struct_name, key);
}
