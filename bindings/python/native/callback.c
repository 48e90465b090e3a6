/* The library's calls into Python, from any thread. */

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "native.h"

typedef PyObject* (*Body)(PyObject* callable, const sw_value* args);

static sw_error* plain_error(sw_code code, const char* message) {
  return sw_error_create(code, message, strlen(message));
}

static sw_error* error_from_exception(void) {
  PyObject* described = call_hook("describe_exception", "(N)", take_exception());
  int code = 0;
  const char* message = NULL;
  Py_ssize_t size = 0;
  sw_error* error = described != NULL && PyArg_ParseTuple(described, "iy#", &code, &message, &size)
                        ? sw_error_create(code, message, (size_t)size)
                        : plain_error(SW_CODE_UNKNOWN, "a Python function failed");
  PyErr_Clear();
  Py_XDECREF(described);
  return error;
}

/* Before 3.14, an exiting interpreter ends any thread that asks for its lock, by unwinding it. That
 * must not reach the library's frames, so the thread rests here until the process ends. */
static void rest_forever(void* unused) {
  (void)unused;
  for (;;) pause();
}

static sw_error* run_with_lock(Body body, const Pin* pinned, const sw_value* args, sw_value** out) {
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject* result = body(pinned->object, args);
  *out = result == NULL ? NULL : value_from_object(result);
  sw_error* error = *out == NULL ? error_from_exception() : NULL;
  Py_XDECREF(result);
  PyGILState_Release(state);
  return error;
}

static sw_error* run(Body body, const Pin* pinned, const sw_value* args, sw_value** out) {
  if (is_exiting()) return plain_error(SW_CODE_CANCELLED, "Python is exiting");
  sw_error* volatile error = NULL;
  pthread_cleanup_push(rest_forever, NULL);
  error = run_with_lock(body, pinned, args, out);
  pthread_cleanup_pop(0);
  return error;
}

static PyObject* call(PyObject* callable, const sw_value* args) {
  PyObject* given = object_from_value(args);
  if (given == NULL) return NULL;
  PyObject* result = PyTuple_Check(given)
                         ? PyObject_Call(callable, given, NULL)
                         : PyObject_Call(callable, PyDict_GetItemString(given, "args"),
                                         PyDict_GetItemString(given, "kwargs"));
  Py_DECREF(given);
  return result;
}

static PyObject* serialize(PyObject* callable, const sw_value* args) {
  (void)args;
  return call_hook("serialize_function", "(O)", callable);
}

sw_error* call_python(void* pinned, const sw_scope* scope, const sw_value* args, sw_value** out) {
  (void)scope; /* It is the thread's own during the call. */
  return run(call, pinned, args, out);
}

sw_error* serialize_python(void* pinned, sw_value** out) {
  return run(serialize, pinned, NULL, out);
}
