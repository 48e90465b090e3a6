#include <stdarg.h>

#include "native.h"

static PyObject* hooks = NULL;

PyObject* call_hook(const char* name, const char* format, ...) {
  if (hooks == NULL) return PyErr_Format(PyExc_RuntimeError, "import shardwise first");
  va_list values;
  va_start(values, format);
  PyObject* args = Py_VaBuildValue(format, values);
  va_end(values);
  if (args == NULL) return NULL;
  PyObject* hook = PyObject_GetAttrString(hooks, name);
  PyObject* result = hook == NULL ? NULL : PyObject_CallObject(hook, args);
  Py_XDECREF(hook);
  Py_DECREF(args);
  return result;
}

int raise_error(sw_error* error) {
  if (error == NULL) return 0;
  Py_XDECREF(call_hook("raise_error", "(iy)", sw_error_code(error), sw_error_message(error)));
  sw_error_release(error);
  return -1;
}

PyObject* take_exception(void) {
  PyObject* type = NULL;
  PyObject* exception = NULL;
  PyObject* traceback = NULL;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  if (traceback != NULL) PyException_SetTraceback(exception, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return exception;
}

static PyObject* set_hooks(PyObject* self, PyObject* module) {
  (void)self;
  Py_XDECREF(hooks);
  hooks = Py_NewRef(module);
  Py_RETURN_NONE;
}

static PyObject* exit_library(PyObject* self, PyObject* unused) {
  (void)self;
  (void)unused;
  begin_exit();
  Py_RETURN_NONE;
}

static PyObject* read_value(PyObject* self, PyObject* address) {
  (void)self;
  const sw_value* value = PyLong_AsVoidPtr(address);
  return PyErr_Occurred() ? NULL : object_from_value(value);
}

static PyMethodDef methods[] = {
    {"array_from_dlpack", array_from_dlpack, METH_O, NULL},
    {"array_to_dlpack", array_to_dlpack, METH_VARARGS, NULL},
    {"begin_exit", exit_library, METH_NOARGS, NULL},
    {"blank_arrow_capsules", blank_arrow_capsules, METH_NOARGS, NULL},
    {"is_capsule", is_capsule, METH_VARARGS, NULL},
    {"read_value", read_value, METH_O, NULL},
    {"set_hooks", set_hooks, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                                        .m_name = "shardwise._native",
                                        .m_size = -1,
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject* module = PyModule_Create(&definition);
  if (module == NULL || init_arrays() < 0 || init_handles(module) < 0 || init_interrupts() < 0 ||
      init_calls(module) < 0) {
    Py_XDECREF(module);
    return NULL;
  }
  return module;
}
