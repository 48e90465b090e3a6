/* The modules `lib` and `raw`, whose functions run the generated wrappers. */

#include "call.h"

#include <string.h>

static int grow(Call* call) {
  Held* larger = PyMem_Calloc(2 * call->held_capacity, sizeof(Held));
  if (larger == NULL) return -1;
  memcpy(larger, call->held, call->held_count * sizeof(Held));
  if (call->held != call->few) PyMem_Free(call->held);
  call->held = larger;
  call->held_capacity *= 2;
  return 0;
}

void* hold(Call* call, void* pointer, ReleaseFn release) {
  if (pointer == NULL) return NULL;
  if (call->held_count == call->held_capacity && grow(call) < 0) {
    release(pointer);
    return PyErr_NoMemory();
  }
  call->held[call->held_count++] = (Held){pointer, release};
  return pointer;
}

void* allocate(Call* call, size_t count, size_t size) {
  void* memory = PyMem_Calloc(count, size);
  return memory == NULL ? PyErr_NoMemory() : hold(call, memory, PyMem_Free);
}

PyObject* raise_bad_argument(const char* name) {
  return call_hook("raise_bad_argument", "(sN)", name, take_exception());
}

/* One function of `lib` or `raw`. It lasts as long as the process. */
typedef struct Binding {
  PyMethodDef method;
  const AbiFunction* function;
  int raw;
} Binding;

static PyObject* run(PyObject* self, PyObject* const* args, Py_ssize_t count) {
  const Binding* binding = PyCapsule_GetPointer(self, NULL);
  const AbiFunction* function = binding->function;
  if (count != function->arity) {
    return PyErr_Format(PyExc_TypeError, "%s takes %zd arguments from Python, not %zd",
                        function->name, function->arity, count);
  }
  Call call = {.raw = binding->raw, .held_capacity = sizeof call.few / sizeof(Held)};
  call.held = call.few;
  enter_library();
  PyObject* result = function->wrapper(&call, args);
  while (call.held_count-- > 0) {
    call.held[call.held_count].release(call.held[call.held_count].pointer);
  }
  if (call.held != call.few) PyMem_Free(call.held);
  leave_library();
  return result;
}

static int add_function(PyObject* library, const AbiFunction* function, int raw) {
  Binding* binding = PyMem_Malloc(sizeof(Binding));
  if (binding == NULL) {
    PyErr_NoMemory();
    return -1;
  }
  /* METH_FASTCALL makes Python cast it back to the type of `run`. */
  const PyCFunction entry = (PyCFunction)(void (*)(void))run;
  *binding = (Binding){{function->name, entry, METH_FASTCALL, NULL}, function, raw};
  PyObject* capsule = PyCapsule_New(binding, NULL, NULL);
  PyObject* callable = capsule == NULL ? NULL : PyCFunction_NewEx(&binding->method, capsule, NULL);
  const int status = PyModule_AddObjectRef(library, function->name, callable);
  Py_XDECREF(callable);
  Py_XDECREF(capsule);
  return status;
}

static int add_library(PyObject* module, const char* name, int raw) {
  PyObject* library = PyModule_New(name);
  int status = PyModule_AddObjectRef(module, name, library);
  for (const AbiFunction* function = abi_functions; status == 0 && function->name; ++function) {
    if (!raw || function->has_raw_form) status = add_function(library, function, raw);
  }
  for (const AbiConstant* entry = abi_constants; status == 0 && !raw && entry->name; ++entry) {
    status = PyModule_AddIntConstant(library, entry->name, entry->value);
  }
  Py_XDECREF(library);
  return status;
}

int init_calls(PyObject* module) {
  return add_library(module, "lib", 0) < 0 ? -1 : add_library(module, "raw", 1);
}
