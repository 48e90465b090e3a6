/* Python objects to and from values. Only exact built-in types convert here, so that a subclass
 * comes back as itself: the hooks deal with the rest. */

#include "native.h"
#include "shardwise/columns.h"

enum { MAX_DEPTH = 64 };

static sw_value* convert(PyObject* object, int depth);

static int has_text_keys(PyObject* dict) {
  PyObject* key = NULL;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, NULL);) {
    if (!PyUnicode_CheckExact(key)) return 0;
  }
  return 1;
}

/* `items` and a dict's `keys` are tuples, which converting an item cannot change. */
static sw_value* convert_items(sw_value_kind kind, PyObject* items, PyObject* keys, int depth) {
  const size_t count = (size_t)PyTuple_Size(items);
  sw_value** values = PyMem_Calloc(count + 1, 2 * sizeof(void*) + sizeof(size_t));
  if (values == NULL) return (sw_value*)PyErr_NoMemory();
  const char** names = (const char**)(values + count);
  size_t* sizes = (size_t*)(names + count);
  size_t done = 0;
  for (; done < count; ++done) {
    if (keys != NULL) {
      Py_ssize_t size = 0;
      names[done] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(keys, (Py_ssize_t)done), &size);
      if (names[done] == NULL) break;
      sizes[done] = (size_t)size;
    }
    values[done] = convert(PyTuple_GetItem(items, (Py_ssize_t)done), depth + 1);
    if (values[done] == NULL) break;
  }
  sw_value* value = NULL;
  const sw_value* const* given = (const sw_value* const*)values;
  if (done == count) {
    raise_error(kind == SW_VALUE_DICT   ? sw_value_create_dict(names, sizes, given, count, &value)
                : kind == SW_VALUE_LIST ? sw_value_create_list(given, count, &value)
                                        : sw_value_create_tuple(given, count, &value));
  }
  while (done > 0) sw_value_release(values[--done]);
  PyMem_Free((void*)values);
  return value;
}

static sw_value* convert_container(sw_value_kind kind, PyObject* object, int depth) {
  if (depth >= MAX_DEPTH) {
    PyErr_Format(PyExc_ValueError, "it is nested more than %d levels deep, or contains itself",
                 MAX_DEPTH);
    return NULL;
  }
  PyObject* entries = PySequence_Tuple(object);
  if (entries == NULL) return NULL;
  sw_value* value = NULL;
  if (kind == SW_VALUE_DICT) {
    PyObject* list = PyDict_Values(object);
    PyObject* items = list == NULL ? NULL : PyList_AsTuple(list);
    if (items != NULL) value = convert_items(kind, items, entries, depth);
    Py_XDECREF(items);
    Py_XDECREF(list);
  } else {
    value = convert_items(kind, entries, NULL, depth);
  }
  Py_DECREF(entries);
  return value;
}

static sw_value* convert_by_hook(PyObject* object) {
  PyObject* handle = call_hook("leaf_to_value", "(O)", object);
  if (handle == NULL) return NULL;
  sw_value* value = NULL;
  raise_error(sw_value_share(((Handle*)handle)->pointer, &value));
  Py_DECREF(handle);
  return value;
}

/* Returns NULL, with no exception, for what is not a built-in leaf that a value can hold. */
static sw_value* convert_leaf(PyObject* object) {
  sw_value* value = NULL;
  sw_error* error = NULL;
  if (object == Py_None) {
    error = sw_value_create_none(&value);
  } else if (PyBool_Check(object)) {
    error = sw_value_create_bool(object == Py_True, &value);
  } else if (PyLong_CheckExact(object)) {
    int overflow = 0;
    const long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) error = sw_value_create_int(number, &value);
  } else if (PyFloat_CheckExact(object)) {
    error = sw_value_create_float(PyFloat_AsDouble(object), &value);
  } else if (PyBytes_CheckExact(object)) {
    error = sw_value_create_bytes(PyBytes_AsString(object), (size_t)PyBytes_Size(object), &value);
  } else if (PyUnicode_CheckExact(object)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text != NULL) error = sw_value_create_string(text, (size_t)size, &value);
    PyErr_Clear();
  } else if (is_plain_array(object)) {
    sw_tensor* tensor = tensor_from_object(object);
    if (tensor != NULL) error = sw_value_create_tensor(tensor, &value);
    sw_tensor_release(tensor);
    PyErr_Clear();
  }
  raise_error(error);
  return value;
}

static sw_value* convert(PyObject* object, int depth) {
  if (PyTuple_CheckExact(object)) return convert_container(SW_VALUE_TUPLE, object, depth);
  if (PyList_CheckExact(object)) return convert_container(SW_VALUE_LIST, object, depth);
  if (PyDict_CheckExact(object) && has_text_keys(object)) {
    return convert_container(SW_VALUE_DICT, object, depth);
  }
  sw_value* leaf = convert_leaf(object);
  return leaf != NULL || PyErr_Occurred() ? leaf : convert_by_hook(object);
}

sw_value* value_from_object(PyObject* object) { return convert(object, 0); }

static PyObject* decode(const char* text, size_t size) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "surrogateescape");
}

static PyObject* sequence_from_value(const sw_value* value, int is_list) {
  const Py_ssize_t count = (Py_ssize_t)sw_value_count(value);
  PyObject* sequence = is_list ? PyList_New(count) : PyTuple_New(count);
  for (Py_ssize_t i = 0; sequence != NULL && i < count; ++i) {
    PyObject* item = object_from_value(sw_value_item(value, (size_t)i));
    if (item == NULL || (is_list ? PyList_SetItem : PyTuple_SetItem)(sequence, i, item) < 0) {
      Py_CLEAR(sequence);
    }
  }
  return sequence;
}

static PyObject* dict_from_value(const sw_value* value) {
  PyObject* dict = PyDict_New();
  for (size_t i = 0; dict != NULL && i < sw_value_count(value); ++i) {
    size_t size = 0;
    const char* name = sw_value_key(value, i, &size);
    PyObject* key = decode(name, size);
    PyObject* item = key == NULL ? NULL : object_from_value(sw_value_item(value, i));
    if (item == NULL || PyDict_SetItem(dict, key, item) < 0) Py_CLEAR(dict);
    Py_XDECREF(item);
    Py_XDECREF(key);
  }
  return dict;
}

PyObject* object_from_value(const sw_value* value) {
  size_t size = 0;
  const char* data = sw_value_data(value, &size);
  const sw_value_kind kind = sw_value_get_kind(value);
  switch (kind) {
    case SW_VALUE_NONE:
      Py_RETURN_NONE;
    case SW_VALUE_BOOL:
      return PyBool_FromLong(sw_value_bool(value));
    case SW_VALUE_INT:
      return PyLong_FromLongLong(sw_value_int(value));
    case SW_VALUE_FLOAT:
      return PyFloat_FromDouble(sw_value_float(value));
    case SW_VALUE_STRING:
      return decode(data, size);
    case SW_VALUE_BYTES:
      return PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
    case SW_VALUE_TENSOR:
      if (!sw_value_is_ragged_row(value)) return array_from_borrowed(sw_value_tensor(value));
      return call_hook("as_ragged_row", "(N)", array_from_borrowed(sw_value_tensor(value)));
    case SW_VALUE_TUPLE:
    case SW_VALUE_LIST:
      return sequence_from_value(value, kind == SW_VALUE_LIST);
    case SW_VALUE_DICT:
      return dict_from_value(value);
    case SW_VALUE_OPAQUE:
      return call_hook("unpickle", "(y#)", data, (Py_ssize_t)size);
    case SW_VALUE_OBJECT:
      return call_hook("object_from_value", "(sl)", sw_value_object_type(value), (long)value);
    default:
      return call_hook("spec_from_value", "(l)", (long)value);
  }
}
