/* The compiled half of the Python binding. It knows tensors, values and handles, and call.h adds
 * the calls to the C ABI. Whatever is rare is left to the hooks that shardwise._core gives it.
 *
 * Everything here needs the interpreter's lock, and reports failure as a Python exception, unless
 * it says otherwise. */

#ifndef SHARDWISE_BINDINGS_PYTHON_NATIVE_NATIVE_H_
#define SHARDWISE_BINDINGS_PYTHON_NATIVE_NATIVE_H_

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "shardwise/base.h"
#include "shardwise/function.h"
#include "shardwise/tensor.h"
#include "shardwise/value.h"

/* module.c */

/* Calls the function `name` of the hooks module, with arguments as for Py_BuildValue. */
PyObject* call_hook(const char* name, const char* format, ...);
/* Returns 0 for NULL. Otherwise raises the error, frees it and returns -1. */
int raise_error(sw_error* error);
/* Returns the exception being raised, and clears it. */
PyObject* take_exception(void);

/* pin.c: references that the library holds, and may drop on any thread. */

typedef struct Pin {
  PyObject* object;
  struct Pin* next;
} Pin;

Pin* pin(PyObject* object);
/* An sw_release_fn. It needs no lock, and only queues the reference. */
void unpin(void* pinned);
/* Brackets a call into the library. Leaving drops what is queued. */
void enter_library(void);
void leave_library(void);
/* Whether the interpreter is shutting down. Needs no lock. */
int is_exiting(void);
void begin_exit(void);

/* handle.c */

typedef void (*ReleaseFn)(void*);

typedef struct Handle {
  PyObject_HEAD void* pointer;
  ReleaseFn release;    /* NULL if borrowed. */
  struct Handle* owner; /* What it is borrowed from. */
  Py_ssize_t users;     /* Calls and borrowers. Releasing waits for the last. */
  int closed;
} Handle;

/* A handle type of the C ABI. */
typedef struct HandleType {
  const char* name;
  ReleaseFn release;
  PyObject* cls;   /* Its Python class. NULL until find_class. */
  PyObject* adopt; /* Finishes a new handle, or is None. */
} HandleType;

extern HandleType raw_tensor_type;
extern HandleType raw_value_type;

int init_handles(PyObject* module);
/* Fills in `cls` and `adopt`, the first time. */
int find_class(HandleType* type);
/* Makes a `cls` around `pointer`, which it releases even on failure. */
PyObject* new_handle(PyObject* cls, void* pointer, ReleaseFn release, Handle* owner);
/* Keeps a handle open and referenced until end_use. */
int begin_use(Handle* handle);
void end_use(Handle* handle);

/* array.c */

int init_arrays(void);
int is_plain_array(PyObject* object);
sw_tensor* tensor_from_object(PyObject* object);
/* Takes over `tensor`, even on failure. */
PyObject* array_from_tensor(sw_tensor* tensor);
PyObject* array_from_borrowed(const sw_tensor* tensor);
PyObject* array_from_dlpack(PyObject* self, PyObject* capsule);
PyObject* array_to_dlpack(PyObject* self, PyObject* args);

/* arrow.c */

PyObject* blank_arrow_capsules(PyObject* self, PyObject* unused);
PyObject* is_capsule(PyObject* self, PyObject* args);

/* value.c */

sw_value* value_from_object(PyObject* object);
PyObject* object_from_value(const sw_value* value);

/* call.c */

int init_calls(PyObject* module);

/* interrupt.c */

int init_interrupts(void);

/* callback.c: an sw_call_fn and an sw_serialize_fn, whose user data is a pinned callable. They take
 * the lock themselves. */

sw_error* call_python(void* pinned, const sw_scope* scope, const sw_value* args, sw_value** out);
sw_error* serialize_python(void* pinned, sw_value** out);

#endif /* SHARDWISE_BINDINGS_PYTHON_NATIVE_NATIVE_H_ */
